//! The whole recipe, made tiny.

use std::{fs, process::Stdio};

use serde_json::Value;

use crate::support::{Ran, SAMPLE_DATA, Sandbox, kill, wait_for, wait_until};

fn states(sandbox: &Sandbox) -> String {
    let view = sandbox.json("pipeline --status");
    let state = |phase: &Value| phase["state"].as_str().unwrap().to_owned();
    view["phases"].as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_pipeline_outlives_its_supervisor_and_knows_what_has_gone_stale() {
    let sandbox = Sandbox::tiny();
    assert_eq!(states(&sandbox), "ready blocked blocked blocked blocked blocked");
    let mut command = sandbox.command("pipeline --wait --set finetune.threads=auto");
    let waiting = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    for job in ["demos", "clone", "tail"] {
        wait_until(job, || sandbox.run_dir(job).path().exists());
        // Only the waiting client can have started this one.
        kill(wait_for("a supervisor", || sandbox.supervisor_pid()));
    }
    let waited = waiting.wait_with_output().unwrap();
    assert!(waited.status.success(), "{waited:?}");
    assert_eq!(states(&sandbox), "done done done done done done");
    assert_eq!(sandbox.json("status").as_array().unwrap().len(), 6);
    let id = |tag: &str| sandbox.json(&format!("checkpoints show {tag}"))["id"].clone();
    let lineage = &sandbox.json("checkpoints show tail")["lineage"];
    assert_eq!(
        (&lineage["prior"]["id"], &lineage["classifier"]["id"]),
        (&id("prior"), &id("classifier"))
    );
    assert_eq!(sandbox.job("eval")["inputs"]["from"]["id"], id("low"));
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(sandbox.run_dir("tail").read_run_file().unwrap().threads, Some((cores / 2).max(1)));

    assert!(sandbox.ok("pipeline --wait").contains("Nothing starts, since every phase is done"));
    assert_eq!(sandbox.json("status").as_array().unwrap().len(), 6, "nothing remained");

    sandbox.ok("start classifier --wait --set seed=1");
    assert!(sandbox.ok("status classifier-2").contains("the tag classifier stays with"));
    sandbox.ok("checkpoints tag classifier-2:best classifier");
    assert_eq!(states(&sandbox), "done done stale done done done");

    // A fork keeps the classifier that its policy was trained with, wherever the tag has gone.
    sandbox.ok("checkpoints fork low --set kl_weight=0.5 --wait");
    let fork = sandbox.json("checkpoints show low-fork:latest");
    assert_eq!(fork["lineage"]["classifier"]["job"], "classifier");
    assert_eq!(
        (&fork["lineage"]["from"]["id"], &fork["settings"]["kl_weight"]),
        (&id("low"), &"0.5".into())
    );
    sandbox.ok("checkpoints evaluate low-fork:best --name score");
    assert_eq!(sandbox.job("score")["inputs"]["from"]["id"], fork["id"]);

    let recording = fs::read_dir(format!("{SAMPLE_DATA}/recordings")).unwrap().next().unwrap();
    let predicted = Ran::of(sandbox.command("predict --json low").arg(recording.unwrap().path()));
    let steps: Value = serde_json::from_str(&predicted.ok()).unwrap();
    assert!(steps[0]["value"].is_f64() && steps[0]["logits"].is_array(), "{steps}");
}

#[test]
fn own_data_is_only_checked_and_a_failed_phase_halts_what_builds_on_it() {
    let sandbox = Sandbox::tiny();
    let mut command = sandbox.command("pipeline --wait --set clone.rate=1e30");
    command.args(["--set", "clone.stop.updates=50"]);
    command.env("OBS_TOWER_RECORDINGS", format!("{SAMPLE_DATA}/recordings"));
    command.env("OBS_TOWER_IMAGE_LABELS", format!("{SAMPLE_DATA}/labels"));

    Ran::of(&mut command).fails(1, "clone failed");

    assert_eq!(states(&sandbox), "done done ready blocked blocked blocked");
    assert!(!sandbox.home().recordings_dir().exists() && !sandbox.run_dir("demos").path().exists());
}

#[test]
fn doctor_computes_on_the_device_and_fails_on_a_bad_config() {
    let sandbox = Sandbox::tiny();
    assert!(sandbox.ok("doctor").contains("ok    device"));
    fs::write(sandbox.home().config_path(), "sede = 1").unwrap();
    let ran = sandbox.run("doctor");
    assert!(ran.stdout.contains("nearest valid key is seed"));
    ran.fails(1, "these checks failed: settings");
}

#[test]
fn the_pipeline_keeps_its_settings_until_they_are_changed_and_says_what_a_change_does() {
    let sandbox = Sandbox::new();
    let planned_for = |phase: &str, key: &str| {
        let plan: Value =
            serde_json::from_slice(&fs::read(sandbox.home().path().join("pipeline.json")).unwrap())
                .unwrap();
        plan["pending"][phase]["settings"][key].clone()
    };
    let planned = |key: &str| planned_for("low", key);
    let mut first = sandbox.command(
        "pipeline --preset full --set finetune.stop.time=14d --set demos.guard.disk=1000PB",
    );
    first.env("OBS_TOWER_RECORDINGS", format!("{SAMPLE_DATA}/recordings"));
    first.env("OBS_TOWER_IMAGE_LABELS", format!("{SAMPLE_DATA}/labels"));
    Ran::of(first.args(["--set", "guard.disk=1000PB"])).ok();
    wait_until("the first phase", || sandbox.run("status classifier").code == Some(0));
    // This drops the phases that were waiting for it.
    sandbox.ok("stop classifier");

    assert!(sandbox.ok("pipeline").contains("goes on with preset full"));
    assert_eq!(
        [planned("stop.time"), planned("stop.updates"), planned("rate")],
        ["14d", "none", "1e-5"]
    );
    assert_eq!(planned_for("clone", "data.labels"), format!("{SAMPLE_DATA}/labels"));

    assert!(sandbox.ok("pipeline --set low.rate=2e-5").contains("low: rate 1e-5 → 2e-5."));
    assert_eq!([planned("stop.time"), planned("rate")], ["14d", "2e-5"]);

    let said = sandbox.ok("pipeline --preset quick");
    assert!(said.contains(" low.rate=2e-5 "), "{said}");
    assert!(
        said.contains("low: stop.time 14d → none") && said.contains("No longer set: guard.disk"),
        "{said}"
    );

    sandbox.ok("supervisor stop");
    fs::write(sandbox.home().path().join("pipeline.json"), "{").unwrap();
    sandbox.run("pipeline").fails(2, "give --preset and your --set values again");
}

#[test]
fn a_plan_of_format_1_keeps_its_settings_too() {
    let sandbox = Sandbox::new();
    sandbox.ok("pipeline --preset full --set finetune.stop.time=14d --set demos.guard.disk=1000PB");
    sandbox.ok("supervisor stop");
    let path = sandbox.home().path().join("pipeline.json");
    let read = || serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap();
    let mut plan = read();
    plan.as_object_mut().unwrap().retain(|key, _| !["choices", "place"].contains(&key.as_str()));
    fs::write(&path, plan.to_string()).unwrap();

    sandbox.ok("pipeline");

    assert_eq!(read()["pending"]["low"], plan["pending"]["low"]);
}
