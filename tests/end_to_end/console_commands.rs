//! The commands that print what the console draws: `plot` and `checkpoints diff`.

use std::fs;

use crate::support::Sandbox;

#[test]
fn plot_draws_jobs_with_their_gaps_and_keeps_names_as_text() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --name first --wait -- printf loss=3\\nloss=nan\\nloss=2\\nloss=1\\n");
    sandbox.ok("exec --name second --wait -- true");
    sandbox.run("plot second -o none.png").fails(1, "no metric has been reported");
    let lines = r#"{"step":1,"loss":2,"<b>&":1} {"step":2,"loss":1,"<b>&":2} "#;
    fs::write(sandbox.run_dir("second").metrics_path(), lines.replace(' ', "\n")).unwrap();

    sandbox.ok("plot first second -o curves.svg -m loss -m <b>&");
    sandbox.ok("plot first --log -o curves.PNG");

    let svg = fs::read_to_string(sandbox.path().join("curves.svg")).unwrap();
    for text in ["first", "second", "loss (1 NaN)", "&lt;b&gt;&amp;", "updates"] {
        assert!(svg.contains(text), "no {text:?} in {svg}");
    }
    assert!(fs::read(sandbox.path().join("curves.PNG")).unwrap().starts_with(b"\x89PNG"));
    sandbox.run("plot first -o curves.png -m los").fails(1, "there are loss");
    sandbox.run("plot first -o curves.pdf").fails(2, ".png or .svg");
}

#[test]
fn a_diff_names_the_changed_setting_and_how_far_each_tensor_moved() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("checkpoints fork classifier --name fork --set rate=0.01 --wait");
    let distances = |second: &str| {
        let diff = sandbox.json(&format!("checkpoints diff classifier {second}"));
        let tensors = diff["tensors"].as_array().unwrap().iter();
        tensors.map(|tensor| tensor["distance"].as_f64().unwrap()).collect::<Vec<_>>()
    };

    assert_eq!(distances("classifier").into_iter().reduce(f64::max), Some(0.0));
    assert!(distances("fork:latest").iter().any(|&distance| distance > 0.0));
    let printed = sandbox.ok("checkpoints diff classifier fork:latest");
    assert!(printed.lines().any(|row| row.starts_with("rate ") && row.ends_with("0.01")));
}
