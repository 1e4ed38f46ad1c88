//! Giving a job another end: later, sooner or now. And telling several jobs at once.

use towerctl_run::EventKind;

use crate::support::{Sandbox, on_the_cpu};

#[test]
fn three_updates_and_three_more_are_six_bit_for_bit() {
    let sandbox = Sandbox::tiny();
    sandbox.copy_sample_data();
    for (kind, tag) in
        [("classifier", "classifier"), ("clone", "prior"), ("finetune", "low"), ("dqn", "q")]
    {
        let start = format!("start {} --wait", on_the_cpu(kind));
        sandbox.ok(&format!("{start} --name whole-{kind} --set stop.updates=6"));
        sandbox.ok(&format!("{start} --name {kind} --set stop.updates=3"));
        let halfway = sandbox.weights(&format!("{kind}:3"));

        sandbox.run(&format!("extend {kind}")).fails(2, "set a larger stop.updates");
        sandbox.ok(&format!("extend {kind} --set stop.updates=6 --wait"));

        let whole = sandbox.weights(&format!("whole-{kind}:6"));
        assert!(sandbox.weights(&format!("{kind}:6")) == whole && halfway != whole, "{kind}");
        assert_eq!(sandbox.curve(kind, "loss"), sandbox.curve(&format!("whole-{kind}"), "loss"));
        assert_eq!(sandbox.curve(kind, "loss").len(), 6);
        assert_eq!(sandbox.said(kind, EventKind::Warning), [""; 0]);
        sandbox.ok(&format!("checkpoints tag {kind}:6 {tag}"));
    }
    sandbox.run("extend clone --set network=fixup").fails(2, "can change stop.updates, ");
}

#[test]
fn a_falling_rate_never_jumps_when_the_end_moves() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start ppo --set rate=1e-3 --set final_rate=2e-4 --set stop.updates=400");
    sandbox.wait_for_step("ppo", 1);
    sandbox.ok("pause ppo");
    sandbox.ok("step ppo");
    let step = sandbox.job("ppo")["step"].as_u64().unwrap() as usize;
    let told = sandbox.ok(&format!("adjust ppo stop.updates={} stop.time=2h", step + 4));
    assert!(told.contains("updates or 2h") && told.contains("falls on from"), "{told}");
    sandbox.ok("resume ppo");
    sandbox.ok("wait ppo");

    let told = sandbox.ok(&format!("extend ppo --set stop.updates={} --wait", step + 6));
    assert!(told.contains("has fallen to 2.0e-4 and stays there"), "{told}");
    sandbox.ok(&format!("extend ppo --set stop.updates={} --set rate=5e-4 --wait", step + 7));

    let present = 1e-3 - 8e-4 * step as f64 / 400.0;
    let falling = (0..4).map(|update| present + (2e-4 - present) * f64::from(update) / 4.0);
    let rates = sandbox.curve("ppo", "rate");
    assert_eq!(rates.len(), step + 7);
    for (found, expected) in rates[step..].iter().zip(falling.chain([2e-4, 2e-4, 5e-4])) {
        assert!((found - expected).abs() < 1e-12, "{rates:?}");
    }
}

#[test]
fn a_job_that_would_learn_nothing_more_is_not_extended() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start ppo --set final_rate=0 --set stop.updates=1 --wait");
    sandbox.run("extend ppo --set stop.updates=2").fails(2, "has fallen to 0");

    sandbox.ok("start dqn --set max_steps=200 --set log_freq=100 --set device=cpu --wait");
    sandbox.run("extend dqn --set stop.updates=9").fails(2, "needs a max_steps above 200");
    sandbox.ok("extend dqn max_steps=400 --wait");
    assert_eq!(sandbox.curve("dqn", "frames"), [100.0, 200.0, 300.0, 400.0]);

    sandbox.ok("start eval --set player=random --set episodes=2000 --set stop.updates=none");
    sandbox.wait_for_step("eval", 1);
    sandbox.run("finish eval").fails(1, "part of an evaluation is no result");
    sandbox.ok("stop eval");

    sandbox.ok("exec --wait -- true");
    sandbox.run("extend exec --set stop.time=1h").fails(2, "cannot be extended");
}

#[test]
fn a_new_stop_rule_reaches_a_command_and_a_parked_job() {
    let sandbox = Sandbox::with_classifier();
    sandbox.sleeper("script");
    sandbox.ok("adjust script stop.time=1ms");
    sandbox.ok("wait script");

    sandbox.ok("start ppo");
    sandbox.wait_for_step("ppo", 1);
    sandbox.ok("park ppo");
    let step = sandbox.job("ppo")["step"].as_u64().unwrap();
    sandbox.run("adjust ppo stop.time=10").fails(2, "with its unit");
    sandbox.ok(&format!("adjust ppo stop.updates={}", step + 2));
    sandbox.ok("supervisor stop");
    sandbox.ok("resume ppo");
    sandbox.ok("wait ppo");
    assert_eq!(sandbox.job("ppo")["step"], step + 2);
}

#[test]
fn a_phase_that_is_finished_early_leaves_its_best_and_the_pipeline_goes_on() {
    let sandbox = Sandbox::tiny();
    let endless =
        "--set clone.stop.updates=none --set clone.stop.patience=none --set clone.test.every=2";
    sandbox.ok(&format!("pipeline {endless}"));
    crate::support::wait_until("cloning to begin", || sandbox.run("status clone").code == Some(0));
    sandbox.wait_for_step("clone", 3);

    sandbox.ok("finish clone");

    assert_eq!(sandbox.job("clone")["state"], "done");
    let best = sandbox.json("checkpoints show clone:best");
    assert!(best["tags"][0] == "prior" && best["score"].is_object(), "{best}");
    sandbox.ok("pipeline --wait");
    assert_eq!(sandbox.job("low")["inputs"]["prior"]["id"], best["id"]);
    assert_eq!(sandbox.json("status").as_array().unwrap().len(), 6);
}

#[test]
fn job_control_takes_several_jobs_and_patterns() {
    let sandbox = Sandbox::new();
    for job in ["try-1", "try-2", "other", "keep"] {
        sandbox.sleeper(job);
    }
    let states =
        || ["try-1", "try-2", "other", "keep"].map(|job| sandbox.job(job)["state"].clone());

    sandbox.run("pause try-* nothing-*").fails(1, "no job matches \"nothing-*\"");
    sandbox.run("pause try-1 tyr-2").fails(1, "no job is called tyr-2");
    assert_eq!(states(), ["running"; 4]);
    sandbox.ok("stop try-? other try-1");
    assert_eq!(states(), ["stopped", "stopped", "stopped", "running"]);

    sandbox.run("archive try-1 keep").fails(1, "keep is running");
    assert!(sandbox.run("delete *").stderr.contains("keep is still running"));
    assert_eq!(sandbox.json("status --all").as_array().unwrap().len(), 2);
    assert!(sandbox.ok("unarchive try*").contains("try-1 is listed again"));
}
