//! Controlling a real trainer.

use rustix::process::Signal;
use towerctl_run::EventKind;

use crate::support::{Ran, Sandbox, kill, pid_of, signal};

fn step(sandbox: &Sandbox) -> u64 {
    sandbox.job("ppo")["step"].as_u64().unwrap()
}

/// With no file events at all, as on NFS.
#[test]
fn every_command_reaches_a_trainer_whose_file_watcher_never_fires() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("supervisor stop");
    Ran::of(sandbox.command("start ppo").env("TOWERCTL_POLL_ONLY", "1")).ok();
    sandbox.wait_for_step("ppo", 1);

    sandbox.ok("pause ppo");
    let held = step(&sandbox);
    sandbox.ok("save ppo");
    assert_eq!(sandbox.saved_steps("ppo"), [held]);
    sandbox.ok("step ppo");
    assert_eq!((step(&sandbox), &sandbox.job("ppo")["state"]), (held + 1, &"paused".into()));

    sandbox.run("adjust ppo gamma=0.5").fails(2, "can change rate, entropy_weight, ");
    sandbox.run("adjust ppo rate=-1").fails(2, "a number from 0");
    sandbox.run("restart-worker ppo 9").fails(1, "no worker 9");
    sandbox.ok("adjust ppo rate=0.002");
    assert_eq!(sandbox.said("ppo", EventKind::Adjusted).len(), 1);

    sandbox.ok("park ppo");
    assert_eq!(sandbox.saved_steps("ppo"), [held, held + 1]);
    sandbox.assert_only_the_supervisor_is_left();

    sandbox.ok("adjust ppo entropy_weight=0.5");
    sandbox.ok("resume ppo");
    sandbox.wait_for_step("ppo", held + 3);
    sandbox.ok("stop ppo");
    let job = sandbox.job("ppo");
    assert_eq!((&job["state"], &job["restarts"]), (&"stopped".into(), &0.into()));
    let settings = &sandbox.json("checkpoints show ppo:latest")["settings"];
    assert_eq!((&settings["rate"], &settings["entropy_weight"]), (&"0.002".into(), &"0.5".into()));
    assert_eq!(sandbox.said("ppo", EventKind::Adjusted).len(), 2);
}

#[test]
fn a_pause_takes_hold_within_a_rollout_and_between_minibatches() {
    let sandbox = Sandbox::with_classifier();
    for (job, endless) in [("playing", "steps=100000"), ("learning", "minibatches=100000")] {
        sandbox.ok(&format!("start ppo --name {job} --set {endless}"));
        let has_played = |job: &serde_json::Value| job["workers"][0]["seed"].as_u64() > Some(0);
        sandbox.wait_for_job(job, "a game", has_played);

        sandbox.ok(&format!("pause {job}"));

        let held = sandbox.job(job);
        assert_eq!((&held["state"], &held["step"]), (&"paused".into(), &0.into()));
    }
}

#[test]
fn sigterm_parks_a_crash_restarts_and_a_pause_outlasts_a_crash() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start ppo");
    signal(pid_of(&sandbox.wait_for_step("ppo", 1)), Signal::TERM);
    let parked = sandbox.wait_for_state("ppo", "parked");
    assert_eq!(parked["saved_step"], parked["step"]);
    assert!(parked["reason"].as_str().unwrap().contains("terminate"), "{parked}");

    sandbox.ok("resume ppo");
    sandbox.ok("pause ppo");
    kill(pid_of(&sandbox.job("ppo")));
    let is_back = |job: &serde_json::Value| job["restarts"] == 1 && job["state"] == "paused";
    assert_eq!(sandbox.wait_for_job("ppo", "a restart", is_back)["step"], parked["step"]);
    assert!(sandbox.said("ppo", EventKind::Crashed)[0].contains("SIGKILL"));

    // Resumed before it has finished parking.
    sandbox.ok("park ppo --no-wait");
    sandbox.ok("resume ppo");
    sandbox.wait_for_step("ppo", parked["step"].as_u64().unwrap() + 1);
}
