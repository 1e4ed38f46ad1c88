//! Figures over episodes show no learning where there is none, and count each episode once.

use std::collections::BTreeSet;

use crate::support::{Sandbox, kill, pid_of, wait_until};

#[test]
fn a_frozen_policy_draws_nothing_at_first_and_then_what_its_evaluation_gives() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start eval --set player=random --set episodes=200 --set stop.updates=none");
    // Its actor is all zeros, so it plays at random. Whoever clears no floor is out after 600 steps.
    sandbox.ok("start ppo --set rate=0 --set env.workers=16 --set steps=100 --set stop.updates=16");
    sandbox.ok("pause ppo");
    while sandbox.job("ppo")["step"].as_u64() < Some(7) {
        sandbox.ok("step ppo");
    }

    assert!(sandbox.episodes("ppo").len() >= 4 && sandbox.curve("ppo", "floor").is_empty());
    assert!(sandbox.ok("status").contains("floors_per_1k"));

    sandbox.ok("resume ppo");
    assert!(sandbox.ok("wait ppo").contains(" episodes)"));
    sandbox.ok("wait eval");
    let truth = sandbox.job("eval")["metrics"]["mean_floor"].as_f64().unwrap();
    for (job, name) in [("ppo", "floor"), ("eval", "mean_floor")] {
        let points: Vec<_> =
            sandbox.curve(job, name).into_iter().zip(sandbox.curve(job, "floor_margin")).collect();
        let is_near = |&(floor, margin): &(f64, f64)| (floor - truth).abs() <= 1.5 * margin;
        assert!(
            points.len() > 3 && points.iter().all(is_near),
            "{job}: {points:?} against {truth}"
        );
    }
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
