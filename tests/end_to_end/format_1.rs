//! A home of format 1, which every release must open. tests/fixtures/make-format-1.sh made it.

use crate::support::{Ran, Sandbox};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

#[test]
fn a_home_of_format_1_is_listed_verified_and_resumed() {
    let sandbox = Sandbox::new();
    Ran::of(sandbox.program("cp").args(["-r", FIXTURE]).arg(sandbox.home().path())).ok();
    sandbox.copy_sample_data();

    let jobs = sandbox.json("status --all");
    let states: Vec<_> = jobs.as_array().unwrap().iter().map(|job| &job["state"]).collect();
    assert_eq!(states, ["done", "parked", "done", "done", "failed"]);
    assert_eq!((&jobs[4]["archived"], &jobs[4]["exit_code"]), (&true.into(), &1.into()));
    let tagged = sandbox.json("checkpoints show classifier");
    assert_eq!((&tagged["pinned"], &tagged["dependants"][0]), (&true.into(), &"parked".into()));
    assert_eq!(
        sandbox.json("checkpoints show parked:latest")["lineage"]["from"]["id"],
        tagged["id"]
    );
    assert_eq!(sandbox.json("pipeline --status")["phases"][1]["state"], "done");
    assert_eq!(sandbox.json("metrics script")[0]["value"], 0.25);
    assert!(sandbox.ok("logs eval --episodes").contains("seed 1001"));
    assert!(sandbox.ok("logs parked --events").contains("parked"));
    sandbox.ok("checkpoints verify");

    sandbox.ok("resume parked");
    sandbox.wait_for_step("parked", jobs[1]["step"].as_u64().unwrap() + 1);
    assert!(sandbox.output("parked").contains("resumed from"));
    // It runs with the fixture's variables, so the sandbox would not find it.
    sandbox.ok("kill parked");
}
