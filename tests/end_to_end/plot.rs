//! What `plot` writes beside its curves, and its chart of clear rates.

use std::fs;

use serde_json::json;

use crate::support::{Ran, Sandbox};

/// The picture's texts, a line each.
fn texts(sandbox: &Sandbox, file: &str) -> String {
    let svg = fs::read_to_string(sandbox.path().join(file)).unwrap();
    svg.lines().filter(|line| !line.starts_with('<')).map(|line| format!("{line}\n")).collect()
}

fn with_two_settings_of_three_seeds() -> Sandbox {
    let sandbox = Sandbox::new();
    let sweep = "--sweep seed=1..3 --sweep rule=sga,lola --set start=random --set stop.updates=3";
    sandbox.ok(&format!("start dynamics --name grid --wait {sweep}"));
    sandbox
}

#[test]
fn a_picture_takes_its_size_title_labels_and_legend_as_text() {
    let sandbox = with_two_settings_of_three_seeds();
    let mut command = sandbox.command("plot grid -m x1 -m x2 --size 1000x400 -o paper.svg");
    command.args(["--title", "Two\n<rules>\x1b[31m", "--x-label", "Steps taken"]);
    command.args(["--y-label", "First", "--y-label", "Second", "--legend", "A&B", "--legend", "C"]);
    Ran::of(&mut command).ok();

    let shown = texts(&sandbox, "paper.svg");
    for text in ["Two &lt;rules&gt;\n", "Steps taken\n", "First\n", "Second\n", "A&amp;B\n"] {
        assert!(shown.contains(text), "no {text:?} in {shown}");
    }
    assert!(!shown.contains("rule=") && !shown.contains("x1"), "{shown}");
    sandbox.ok("plot grid -m x1 --size 900x500 --no-legend -o paper.png");
    let png = fs::read(sandbox.path().join("paper.png")).unwrap();
    assert_eq!(png[16..24], [900_u32, 500].map(u32::to_be_bytes).concat());

    let refused = |options: &str| sandbox.run(&format!("plot grid -m x1 -o no.png {options}"));
    refused("--legend one").fails(1, "rule=sga (3 seeds), rule=lola (3 seeds)");
    refused("--y-label a --y-label b").fails(1, "once for each chart, in this order: x1");
    refused("--size 900x100 --no-legend").fails(1, "at least --size 900x252");
    refused("--size 9000x900").fails(2, "at most 8000");
    refused("--clear-rates").fails(1, "no episode");
    assert!(!sandbox.path().join("no.png").exists());
}

#[test]
fn each_chart_says_what_its_band_is_and_over_how_many_seeds() {
    let sandbox = with_two_settings_of_three_seeds();
    let note = |arguments: &str| {
        sandbox.ok(&format!("plot {arguments} -m x1 --size 1600x500 -o band.svg"));
        texts(&sandbox, "band.svg")
    };
    assert!(note("grid").contains("Mean of 3 seeds. Band: ± 1 standard error. Smoothing: light."));
    assert!(note("grid --no-band --smoothing off").contains("Mean of 3 seeds.\n"));
    assert!(note("grid-1").contains("One run per line. Band: min to max of the raw values."));

    fs::write(sandbox.run_dir("grid-1").metrics_path(), "").unwrap();
    fs::write(sandbox.run_dir("grid-2").metrics_path(), "{\"step\":1,\"x1\":0}\n").unwrap();
    assert!(note("grid").contains("Mean of 2 to 3 seeds, or of those with a value there."));
}

#[test]
fn clear_rates_are_drawn_at_their_heights() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --name agent --wait -- true");
    let episode = |floor: u32| {
        let episode = json!({
            "time": "2026-01-01T00:00:00Z", "step": 1, "worker": 0, "seed": 1, "start_floor": 0,
            "floor": floor, "reward": 0, "steps": 9, "end": "time out",
        });
        format!("{episode}\n")
    };
    let episodes = [1, 1, 1, 2].map(episode).concat();
    fs::write(sandbox.run_dir("agent").episodes_path(), episodes).unwrap();

    assert!(sandbox.ok("plot agent --clear-rates -o rates.svg").contains("wrote clear rate"));

    assert!(texts(&sandbox, "rates.svg").contains("Band: the 95% Wilson interval."));
    let svg = fs::read_to_string(sandbox.path().join("rates.svg")).unwrap();
    let height = |rest: &str| rest.split('"').next().unwrap().parse::<f64>().unwrap();
    let dots: Vec<_> = svg.split(" cy=\"").skip(1).map(height).collect();
    let [always, a_quarter, never] = dots[..] else { panic!("{dots:?}") };
    assert!(((never - a_quarter) / (never - always) - 0.25).abs() < 0.01, "{dots:?}");
}
