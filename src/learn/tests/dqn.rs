//! The learning tests of DeepQLearning.jl, with its networks, settings and thresholds.

use towerctl_learn::dqn::{
    Environment, Evaluation, Options, QPolicy, Solver, Trial, greedy_rollouts,
    problems::{Tabular, TestMdp, Tiger},
};
use towerctl_run::{MetricLine, jsonl::Follower};

fn plain(layers: &str) -> Options {
    tch::set_num_threads(1);
    Options {
        qnetwork: layers.parse().unwrap(),
        max_steps: 10_000,
        learning_rate: 0.005,
        eval_freq: 2000,
        double_q: false,
        dueling: false,
        prioritized_replay: false,
        verbose: false,
        ..Options::default()
    }
}

fn recurrent(layers: &str) -> Options {
    Options { double_q: true, recurrence: true, ..plain(layers) }
}

/// The mean discounted return of 100 greedy episodes, after training.
fn score(options: Options, mut environment: impl Environment + Clone, seed: u64) -> f64 {
    let mut trial = Trial::new(&options, &environment, 99);
    let mut policy = Solver::new(options).seed(seed).solve(environment.clone()).unwrap();
    let evaluation = greedy_rollouts(&mut policy, &mut environment, &mut trial).unwrap();
    evaluation.extras[Evaluation::DISCOUNTED]
}

fn assert_solves_the_test_mdp(double_q: bool, dueling: bool, prioritized_replay: bool) {
    let options =
        Options { double_q, dueling, prioritized_replay, ..plain("flatten dense:8:tanh dense:4") };
    for seed in [0, 1] {
        let score = score(options.clone(), TestMdp::new(5, 4, 6), seed);
        assert!(score >= 1.5, "{score} with seed {seed}");
    }
}

#[test]
fn plain_q_learning_solves_the_test_mdp() {
    assert_solves_the_test_mdp(false, false, false);
}

#[test]
fn double_q_solves_the_test_mdp() {
    assert_solves_the_test_mdp(true, false, false);
}

#[test]
fn dueling_solves_the_test_mdp() {
    assert_solves_the_test_mdp(false, true, false);
}

#[test]
fn all_three_with_priorities_solve_the_test_mdp() {
    assert_solves_the_test_mdp(true, true, true);
}

#[test]
fn a_recurrent_network_learns_the_test_mdp() {
    let score = score(recurrent("flatten lstm:8 dense:4"), TestMdp::new(5, 1, 6), 0);
    // Upstream asks for 0, which standing still earns.
    assert!(score >= 1.5, "{score}");
}

#[test]
fn a_recurrent_network_learns_the_grid_world() {
    let options = Options {
        learning_rate: 0.001,
        trace_length: 10,
        dueling: true,
        ..recurrent("lstm:32 dense:4")
    };
    let score = score(options, Tabular::gridworld(), 0);
    assert!(score >= 0.0, "{score}");
}

#[test]
fn a_recurrent_agent_listens_twice_and_beats_every_policy_without_a_memory() {
    let mut tiger = Tiger::new([-1.0, -100.0, 10.0], 0.85);
    // The preset, at half its length.
    let options = Options {
        max_steps: 60_000,
        learning_rate: 0.02,
        final_rate_share: 0.0,
        batch_size: 128,
        train_freq: 48,
        target_update_freq: 600,
        buffer_size: 10_000,
        train_start: 2000,
        max_episode_length: 12,
        trace_length: 12,
        eps_fraction: 0.1,
        eps_end: 0.1,
        eval_freq: 60_000,
        eval_episode_length: Some(100),
        num_ep_eval: 500,
        reward_scale: 0.01,
        dueling: true,
        ..recurrent("gru:6 dense:16:relu dense:actions")
    };
    let mut trial = Trial::new(&options, &tiger, 99);
    let mut policy =
        Solver::new(Options { num_ep_eval: 1, ..options }).solve(tiger.clone()).unwrap();

    // It hears the tiger on the right every time, which tells nothing just after an opening.
    policy.reset();
    policy.action(&[1.0].into()).unwrap();
    policy.took(1);
    let actions = [(); 4].map(|()| policy.action(&[1.0].into()).unwrap());
    // Listening a third time costs only 0.7, which rounding on another processor can hide.
    let listens = actions.iter().take_while(|&&action| action == Tiger::LISTEN).count();
    assert!((2..=3).contains(&listens) && actions[listens] == 1, "{actions:?}");
    // Without a memory, an opening loses 6.5 at best, so listening for ever earns most: -19.9.
    let played = greedy_rollouts(&mut policy, &mut tiger, &mut trial).unwrap();
    assert!(played.extras[Evaluation::DISCOUNTED] > 12.0, "{played:?}");
}

#[test]
fn the_tigers_episodes_never_end_and_still_train_a_policy_that_is_logged_and_loaded() {
    let options = Options {
        learning_rate: 1e-4,
        trace_length: 10,
        target_update_freq: 1000,
        dueling: true,
        num_ep_eval: 10,
        ..recurrent("lstm:4 dense:3")
    };
    let folder = tempfile::tempdir().unwrap();
    let with_extra = |policy: &mut QPolicy, tiger: &mut Tiger, trial: &mut Trial| {
        let extras = [("first_value".to_owned(), policy.value(&[0.0].into())?.into())].into();
        Ok(Evaluation { extras, ..greedy_rollouts(policy, tiger, trial)? })
    };
    let solver = Solver::new(options).logdir(folder.path()).evaluation(with_extra);
    let mut trained = solver.solve(Tiger::new([0.01, -1.0, 0.1], 0.8)).unwrap();

    let mut loaded = QPolicy::load(folder.path().join("qnetwork.safetensors")).unwrap();
    let first = loaded.action_values(&[1.0].into()).unwrap();
    assert_eq!((first.len(), &first), (3, &trained.action_values(&[1.0].into()).unwrap()));
    assert_ne!(loaded.action_values(&[1.0].into()).unwrap(), first);
    loaded.reset();
    assert_eq!(loaded.action_values(&[1.0].into()).unwrap(), first);
    let error = loaded.action(&[1.0, 0.0].into()).unwrap_err().to_string();
    assert!(error.contains("has 2 values"), "{error}");

    let mut extras = 0;
    let count = |line: &[u8]| {
        extras += usize::from(MetricLine::parse(line).unwrap().get("first_value").is_some());
        std::ops::ControlFlow::Continue(())
    };
    Follower::new(folder.path().join("metrics.jsonl")).read_lines(count).unwrap();
    assert_eq!(extras, 5);
}
