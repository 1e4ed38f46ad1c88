//! Logs of runs that were made elsewhere.

use std::{fs, io::Write, path::Path};

use serde_json::Value;
use towerctl_run::{MetricLine, TensorBoard};

use crate::support::{Ran, Sandbox, wait_until};

const LOGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/logs");

/// Adds an event file with `loss` at these steps, whose value is the step and `offset`.
fn write_events(folder: &Path, steps: impl Iterator<Item = u64>, offset: f64) {
    let mut file = TensorBoard::begin(folder, 0).unwrap();
    for step in steps {
        file.append(&MetricLine::now(step, vec![("loss".into(), step as f64 + offset)])).unwrap();
    }
}

#[test]
fn every_sort_of_log_gives_its_curves() {
    let sandbox = Sandbox::new();
    let cases: Value =
        fs::read_to_string(format!("{LOGS}/expected.json")).unwrap().parse().unwrap();
    for (index, (file, expected)) in cases.as_object().unwrap().iter().enumerate() {
        let imported = format!("imported{index}");
        sandbox.ok(&format!("import-log {LOGS}/{file} --name {imported}"));
        let mut jobs = vec![imported];
        let live = match file.rsplit('.').next() {
            Some("jsonl") => Some(">> $TOWERCTL_RUN_DIR/metrics.jsonl"),
            Some("log") => Some(""),
            _ => None,
        };
        if let Some(redirection) = live {
            jobs.push(format!("live{index}"));
            sandbox.shell(&jobs[1], &format!("cat {LOGS}/{file} {redirection}"));
            sandbox.ok(&format!("wait {}", jobs[1]));
        }
        for job in &jobs {
            let (curves, status) = (sandbox.curves(job), sandbox.job(job));
            for (name, points) in expected["points"].as_object().unwrap() {
                let points: Vec<(u64, f64)> = serde_json::from_value(points.clone()).unwrap();
                assert_eq!(
                    curves.get(name),
                    Some(&points),
                    "{file} as {job}: {name} in {curves:?}"
                );
                assert_eq!(status["metrics"][name], points.last().unwrap().1, "{file} as {job}");
            }
            for name in expected["absent"].as_array().into_iter().flatten() {
                assert!(!curves.contains_key(name.as_str().unwrap()), "{file} as {job}: {name}");
            }
        }
    }
}

#[test]
fn a_folder_gives_a_job_for_each_run_and_a_resumed_run_one_curve() {
    let sandbox = Sandbox::new();
    let runs = sandbox.path().join("runs");
    write_events(&runs.join("a"), 1..=4, 0.0);
    write_events(&runs.join("a"), 3..=5, 0.5);
    write_events(&runs.join("b/c"), 1..=2, 0.0);
    write_events(&runs.join("empty"), 0..0, 0.0);
    let cut = fs::read_dir(runs.join("b/c")).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&cut).unwrap();
    fs::write(&cut, &whole[..whole.len() - 3]).unwrap();

    sandbox.run("import-log runs").fails(0, "cannot import empty: it holds no curves");

    assert_eq!(sandbox.curve("a", "loss"), [1.0, 2.0, 3.5, 4.5, 5.5]);
    assert_eq!(sandbox.curve("b-c", "loss"), [1.0]);
    assert_eq!(sandbox.json("compare runs").as_array().unwrap().len(), 2);
    sandbox.ok("plot runs -o runs.png");
    sandbox.run("import-log runs --name a").fails(2, "already called a");
}

#[test]
fn a_followed_run_grows_also_when_its_table_is_written_anew_or_its_follower_restarts() {
    let sandbox = Sandbox::new();
    let run = sandbox.path().join("run");
    fs::create_dir(&run).unwrap();
    let table = run.join("progress.csv");
    fs::write(&table, "step,reward\n1,5\n2,6").unwrap();
    sandbox.ok("import-log run --follow");
    let await_curve =
        |name, expected: &[f64]| wait_until(name, || sandbox.curve("run", name) == expected);
    await_curve("reward", &[5.0]);

    fs::write(&table, "step,reward,kl\n1,5,\n2,60,\n3,7,0.5\n").unwrap();
    write_events(&run, 1..=2, 0.0);
    await_curve("reward", &[5.0, 60.0, 7.0]);
    await_curve("loss", &[1.0, 2.0]);

    sandbox.ok("park run");
    fs::File::options().append(true).open(&table).unwrap().write_all(b"4,8,0.25\n").unwrap();
    sandbox.ok("resume run");
    await_curve("reward", &[5.0, 60.0, 7.0, 8.0]);
    assert_eq!(sandbox.wait_for_step("run", 4)["headline"], "reward");
}

#[test]
fn a_table_from_a_spreadsheet_reads_the_same_or_says_what_is_unclear() {
    let sandbox = Sandbox::new();
    let write = |file: &str, text: &str| fs::write(sandbox.path().join(file), text).unwrap();
    write("saved.csv", "\u{feff}My run;\r\n;\r\n Step ; loss\r\n1;0,5\r\n2;0,25\r\n;\r\n");
    write("grouped.csv", "step,loss\n900,3\n\"1,000\",2\n");
    write("opened.jsonl", "{\"lr\": 0.1}\n{\"iter\": 5, \"loss\": 2}\n");

    sandbox.ok("import-log saved.csv");
    sandbox.run("import-log grouped.csv").fails(0, "write a number unusually");
    sandbox.ok("import-log opened.jsonl");

    assert_eq!(sandbox.curves("saved")["loss"], [(1, 0.5), (2, 0.25)]);
    assert_eq!(sandbox.curves("grouped")["loss"], [(900, 3.0)]);
    assert_eq!(Vec::from_iter(sandbox.curves("opened")), [("loss".to_owned(), vec![(5, 2.0)])]);
}

#[test]
fn a_table_gives_no_tallies_and_says_where_it_goes_back() {
    let sandbox = Sandbox::new();
    let table = "reward,timesteps_total,episodes_total,node_ip,time_since_restore\n\
                 1,40,2,172.17.0.9,0.5\n2,80,4,172.17.0.9,1.5\n3,60,3,172.17.0.9,0.5\n";
    fs::write(sandbox.path().join("ray.csv"), table).unwrap();

    let ran = sandbox.run("import-log ray.csv");

    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    ran.fails(0, "goes back from step 80 to 60");
    let expected = [("reward".to_owned(), vec![(40, 1.0), (60, 3.0)])];
    assert_eq!(Vec::from_iter(sandbox.curves("ray")), expected);
}

#[test]
fn a_pattern_and_a_headline_can_be_given() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path().join("odd.log"), "1 -> 0.5 | 7\n2 -> 0.25 | 9\n").unwrap();
    let pattern = r"--set=pattern=(?<step>\d+) -> (?<loss>\S+) . (?<gems>\d+)";
    Ran::of(sandbox.command("import-log odd.log --set headline=gems").arg(pattern)).ok();
    assert_eq!(sandbox.curves("odd")["loss"], [(1, 0.5), (2, 0.25)]);
    assert_eq!(sandbox.job("odd")["headline"], "gems");

    sandbox.ok("adjust odd headline=loss");
    assert_eq!(sandbox.job("odd")["headline"], "loss");
    sandbox.run("adjust odd headline=lost").fails(2, "there are gems, loss");
    sandbox.run("import-log odd.log --set pattern=(a").fails(2, "unclosed group");
}

#[test]
fn a_log_with_restarts_becomes_curves_on_one_axis() {
    let sandbox = Sandbox::new();
    let log = "start=10 floor=3\nstep 0: clipped=0.1 entropy=1.2 explained=0.8 kl=0.1\n\
               step 1: clipped=0.1 entropy=1.1 explained=0.8 kl=0.2\nTraceback\n\
               step 0: clipped=0.1 entropy=1.0 explained=0.8 kl=0.3";
    fs::write(sandbox.path().join("tail.log"), log).unwrap();
    let windows = format!("\u{feff}{}\r\n", log.replace('\n', "\r\n"));
    fs::write(sandbox.path().join("my log.txt"), windows).unwrap();

    sandbox.ok("import-log tail.log");
    Ran::of(sandbox.command("import-log --name windows").arg("my log.txt")).ok();

    let curves = sandbox.ok("metrics tail --name entropy --name floor");
    let expected =
        "step,time,name,value\n0,,floor,13.0\n0,,entropy,1.2\n1,,entropy,1.1\n2,,entropy,1.0\n";
    assert_eq!(curves, expected);
    assert_eq!(sandbox.ok("metrics windows"), sandbox.ok("metrics tail"));
    let job = sandbox.job("tail");
    assert_eq!((&job["state"], &job["step"]), (&"done".into(), &2.into()));
    assert_eq!(job["metrics"]["frames"], 3.0 * 4096.0);
    assert!(sandbox.ok("logs tail").contains("Traceback"));
}

#[test]
fn a_file_without_numbers_makes_no_job() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path().join("notes.txt"), "nothing to plot\n").unwrap();
    sandbox.run("import-log notes.txt").fails(1, "reads TensorBoard event files");
    fs::write(sandbox.path().join("save.pkl"), b"\x80\0a=1\n").unwrap();
    sandbox.run("import-log save.pkl").fails(1, "neither UTF-8 text nor");
    sandbox.run("import-log absent.log").fails(1, "absent.log");
    assert_eq!(sandbox.json("status"), serde_json::json!([]));
}
