//! Deep Q-learning as a job. src/learn/tests/dqn.rs has the learning tests of its variants.

use std::{collections::BTreeMap, fs};

use towerctl_run::{EventKind, checkpoint::REPLAY_FILE};

use crate::support::{Ran, Sandbox};

const MACHINE: &str = include_str!("../../data/problems/machine.toml");

#[test]
fn a_users_mdp_is_learnt_scored_forked_and_exported_without_its_file() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path().join("machine.toml"), MACHINE).unwrap();
    sandbox.ok("start dqn --wait --set problem=machine.toml --set max_steps=3000");
    fs::remove_file(sandbox.path().join("machine.toml")).unwrap();
    sandbox.ok("checkpoints fork dqn:best --wait --set max_steps=100 --set learning_rate=0");
    assert!(sandbox.weights("dqn-fork:latest") == sandbox.weights("dqn:best"));

    sandbox.ok("start eval --from dqn:best --wait --set episodes=200");

    // Run while good, and mend when worn: (1 - 0.18) / (1 - 0.72 - 0.162).
    let (optimal, metrics) = (0.82 / 0.118, &sandbox.job("eval")["metrics"]);
    let near = |name: &str, margin| (metrics[name].as_f64().unwrap() - optimal).abs() < margin;
    assert!(near("optimal_value", 1e-6) && near("greedy_value", 1e-6), "{metrics}");
    assert!(near("mean_discounted", 0.4), "{metrics}");
    sandbox.run("watch dqn:best --gif a.gif").fails(1, "cannot play a Q-network");
    sandbox.ok("checkpoints export dqn:best machine.safetensors");
    let exported = fs::read(sandbox.path().join("machine.safetensors")).unwrap();
    assert!(String::from_utf8_lossy(&exported).contains("towerctl.qnetwork"));
}

#[test]
fn a_recurrent_network_sees_its_last_action_unless_its_stored_weights_do_without() {
    let sandbox = Sandbox::new();
    let tiger =
        "--wait --set problem=tiger --set max_steps=500 --set train_start=128 --set num_ep_eval=1";
    sandbox.ok(&format!("start dqn --name new {tiger}"));
    sandbox.ok(&format!("start dqn --name old {tiger} --set last_action=false"));
    // Format 1 has no such key.
    let stored = sandbox.home().path().join("runs/old/run.toml");
    let text = fs::read_to_string(&stored).unwrap();
    let kept: Vec<_> = text.lines().filter(|line| !line.starts_with("last_action")).collect();
    assert_eq!(kept.len() + 1, text.lines().count());
    fs::write(stored, kept.join("\n")).unwrap();

    sandbox.ok("extend old --wait --set max_steps=1000");
    sandbox.ok(&format!("start dqn --name fork --from old:latest {tiger}"));

    for (job, expected) in [("new", true), ("old", false), ("fork", false)] {
        let weights = sandbox.weights(&format!("{job}:latest"));
        assert_eq!(String::from_utf8_lossy(&weights).contains("lastaction"), expected, "{job}");
    }
    assert_eq!(sandbox.job("old")["step"], 2);
}

#[test]
fn mistakes_are_refused_before_the_job_starts() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path().join("machine.toml"), MACHINE).unwrap();
    fs::write(sandbox.path().join("leaky.toml"), MACHINE.replace("0.6", "0.5")).unwrap();
    for (settings, expected) in [
        ("problem=tiger --set recurrence=false", "so set recurrence=true"),
        ("input=3", "this problem's input is 2"),
        ("problem=machine.toml --set input=2", "this problem's input is 3"),
        ("buffer_size=10", "fewer steps than one batch takes"),
        ("problem=leaky.toml", r#""worn": action "run": the probabilities sum to 0.9, not 1"#),
        ("problem=absent.toml", "cannot read"),
        ("problem=maze", "one of gridworld, tiger, test-mdp, tower, or the path"),
    ] {
        sandbox.run(&format!("start dqn --set {settings}")).fails(2, expected);
    }
    assert_eq!(sandbox.ok("status --json").trim(), "[]");
}

#[test]
fn only_the_newest_two_checkpoints_keep_a_buffer_and_an_older_one_still_resumes() {
    let sandbox = Sandbox::new();
    sandbox
        .ok("start dqn --set checkpoint.keep=100 --set max_steps=1e9 --set checkpoint.updates=2");
    sandbox.wait_for_step("dqn", 9);
    sandbox.ok("stop dqn");
    let listed = sandbox.json("checkpoints list dqn");
    let paths =
        listed.as_array().unwrap().iter().rev().map(|entry| entry["path"].as_str().unwrap());
    let kept: Vec<_> =
        paths.map(|path| fs::exists(format!("{path}/{REPLAY_FILE}")).unwrap()).collect();
    assert_eq!(kept.iter().rposition(|&kept| kept), Some(1), "{kept:?}");
    assert!(kept[0] && kept.len() > 3);
    sandbox.ok("checkpoints verify");

    sandbox.ok("checkpoints remove dqn:latest");
    sandbox.ok("checkpoints remove dqn:latest");
    sandbox.ok("resume dqn");

    sandbox.wait_for_output("dqn", "fills anew");
    sandbox.ok("step dqn");
    assert_eq!(sandbox.said("dqn", EventKind::Warning).len(), 1);
}

#[test]
fn it_plays_and_is_scored_on_the_unity_link() {
    let sandbox = Sandbox::new();
    let game = sandbox.served_tower("");
    let start = "start dqn --wait --set problem=tower --set max_steps=40 --set train_start=32 \
                 --set max_episode_length=10 --set num_ep_eval=1 --set threads=1";
    Ran::of(sandbox.command(start).env("OBS_TOWER_PATH", game)).ok();
    let episodes = sandbox.episodes("dqn");
    assert!(episodes.iter().any(|played| (played.steps, &*played.end) == (40, "step_limit")));

    sandbox.ok("checkpoints evaluate dqn:best --wait --set episodes=1 --set env.workers=1");
    assert_eq!(sandbox.episodes("eval-dqn-1").len(), 1);
}

/// Lines of `step,...,name,value`, with the values as TensorBoard keeps them.
fn points(csv: &str) -> BTreeMap<(String, u64), f32> {
    let point = |line: &str| match line.split(',').collect::<Vec<_>>()[..] {
        [step, .., name, value] => {
            Some(((name.to_owned(), step.parse().ok()?), value.parse::<f64>().unwrap() as f32))
        }
        _ => panic!("{line}"),
    };
    csv.lines().filter_map(point).collect()
}

#[test]
fn tensorboard_reads_the_same_points_after_a_roll_back_and_for_any_kind() {
    let sandbox = Sandbox::new();
    sandbox.ok(
        "start dqn --set max_steps=1e9 --set eval_freq=200 --set save_freq=1e9 --set num_ep_eval=1",
    );
    sandbox.wait_for_step("dqn", 1);
    sandbox.ok("save dqn");
    sandbox.wait_for_step("dqn", sandbox.saved_steps("dqn")[0] + 50);
    for order in ["kill", "resume", "step", "step", "stop"] {
        sandbox.ok(&format!("{order} dqn"));
    }
    sandbox.ok("exec --name mine --wait --set tensorboard=true -- echo step 7: zero=0 half=0.5");

    for (job, tag) in [("dqn", "grad_val"), ("mine", "zero")] {
        let mut reader = sandbox.peer("read_tensorboard.py");
        let theirs = Ran::of(reader.arg(sandbox.run_dir(job).tensorboard_dir())).ok();
        let ours = points(&sandbox.ok(&format!("metrics {job}")));
        assert!(ours.keys().any(|(name, _)| name == tag));
        assert_eq!((theirs.lines().count(), points(&theirs)), (ours.len(), ours));
    }
}
