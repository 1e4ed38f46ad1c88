//! Figures over episodes show no learning where there is none, and count each episode once.

use std::collections::BTreeSet;

use crate::support::{Sandbox, kill, pid_of, wait_until};

/// On these floors random play often dies soon, and otherwise lasts until its time is up.
const DEADLY: &str = "--set env.start_floor.min=20 --set env.start_floor.max=24";

#[test]
fn a_frozen_policy_draws_nothing_at_first_and_then_what_its_evaluation_gives() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok(&format!(
        "start eval --wait --set player=random --set episodes=100 --set stop.updates=none {DEADLY}"
    ));
    let played = sandbox.episodes("eval");
    let length = played.iter().map(|episode| episode.steps as f64).sum::<f64>() / 100.0;
    assert!(played.iter().filter(|episode| episode.steps < 300).count() >= 10, "{played:?}");
    // Its actor is all zeros, so it plays at random.
    let frozen = format!("--set rate=0 --set env.workers=16 --set steps=100 {DEADLY}");

    sandbox.ok(&format!("start ppo --name young --wait --set stop.updates=3 {frozen}"));
    sandbox.ok(&format!("start ppo --wait --set stop.updates=8 {frozen}"));

    assert!(!sandbox.episodes("young").is_empty() && sandbox.curve("young", "floor").is_empty());
    assert!(sandbox.ok("wait young").contains("floors_per_1k"));
    let lengths = sandbox.curve("ppo", "episode_steps");
    assert!(
        !lengths.is_empty() && lengths.iter().all(|drawn| (drawn / length - 1.0).abs() < 0.2),
        "{lengths:?} against {length}"
    );
    assert!(sandbox.ok("wait ppo").contains(" episodes)"));
}

#[test]
fn episodes_that_are_played_again_after_a_crash_count_once() {
    let sandbox = Sandbox::tiny();
    let saving = "--set checkpoint.updates=none --set checkpoint.time=none";
    sandbox.ok(&format!(
        "start eval --set player=random --set episodes=20 --set stop.updates=none {saving}"
    ));
    sandbox.ok("pause eval");
    let play_more = || {
        let before = sandbox.episodes("eval").len();
        wait_until("an episode", || {
            sandbox.ok("step eval");
            sandbox.episodes("eval").len() > before
        });
    };
    play_more();
    sandbox.ok("save eval");
    play_more();

    kill(pid_of(&sandbox.job("eval")));
    sandbox.ok("resume eval");
    sandbox.ok("wait eval");

    let seeds: Vec<_> = sandbox.episodes("eval").iter().map(|episode| episode.seed).collect();
    assert_eq!(sandbox.job("eval")["restarts"], 1);
    assert_eq!((seeds.len(), BTreeSet::from_iter(seeds).len()), (20, 20));
}
