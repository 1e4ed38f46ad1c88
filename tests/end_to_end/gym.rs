//! Deep Q-learning on Gymnasium's environments, and on those of tests/python/own_envs.py.

use std::fs;

use towerctl_run::EventKind;

use crate::support::{Ran, Sandbox, wait_until};

const FAULTY: &str = "start dqn --set problem=gym:own_envs:Faulty --set max_episode_length=7 \
                      --set train_start=64 --set log_freq=10 --set num_ep_eval=1";

fn with_faults(faults: &str) -> Sandbox {
    let sandbox = Sandbox::new().with_python();
    fs::write(sandbox.path().join("faults"), faults).unwrap();
    sandbox
}

fn mean(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}

#[test]
fn cartpole_is_learnt_scored_and_exported() {
    let sandbox = Sandbox::new().with_python();
    sandbox.ok("start dqn --wait --set problem=gym:CartPole-v1 --set max_steps=10000 --set train_start=1000");

    sandbox.ok("start eval --from dqn:best --wait --set episodes=10");
    sandbox.ok("checkpoints export dqn:best agent.pt");

    // Random play gets 22.
    let scored = sandbox.curve("eval", "mean_reward")[0];
    let played: Vec<f64> = sandbox.run_export(&["agent.pt", "play", "CartPole-v1", "10"]);
    assert!(scored > 100.0 && mean(&played) > 100.0, "{scored} {played:?}");
    wait_until("the workers to end", || sandbox.processes().len() <= 1);
}

#[test]
fn a_truncated_step_bootstraps_and_a_terminal_one_does_not() {
    let sandbox = Sandbox::new().with_python();
    sandbox.ok("start dqn --wait --set problem=gym:own_envs:Ends --set max_steps=3000 --set train_start=100 \
                --set discount=0.5 --set target_update_freq=100");
    sandbox.ok("checkpoints export dqn:latest agent.pt");

    let [[[terminated, truncated]]]: [[[f64; 2]; 1]; 1] =
        sandbox.run_export(&["agent.pt", "values", "[[[1]]]"]);

    // 1, and 1 + 1/2 + 1/4 + ...
    assert!((terminated - 1.0).abs() < 0.01, "{terminated}");
    assert!((truncated - 2.0).abs() < 0.01, "{truncated}");
    assert_eq!(sandbox.curve("dqn", "eval_steps"), [1.0]);
    assert_eq!(sandbox.said("dqn", EventKind::WorkerRestarted), [""; 0]);
}

#[test]
fn images_are_learnt_from_a_module_that_registers_its_id() {
    let sandbox = Sandbox::new().with_python();
    sandbox.ok("start dqn --wait --set problem=gym:own_envs:Halves-v0 --set max_steps=1000 \
                --set train_start=100 --set start_hold=1 --set multi_step=1 --set precision=fp32");
    sandbox.ok("checkpoints export dqn:best agent.pt");

    let played: Vec<f64> = sandbox.run_export(&["agent.pt", "play", "own_envs:Halves-v0", "10"]);

    assert_eq!((sandbox.curve("dqn", "eval_reward"), played), (vec![4.0], vec![4.0; 10]));
}

#[test]
fn the_tower_needs_only_its_id() {
    let sandbox = Sandbox::new().with_python();
    let start = r#"start dqn --wait --set problem=gym:towerctl/Tower-v0 --set max_steps=4
                   --set train_start=64 --set num_ep_eval=1 --set gym_kwargs={"max_episode_steps":9}"#;
    let ran = sandbox.run(start);
    assert!(ran.stderr.contains("only with --set input=84x84x3"), "{ran:?}");
    ran.ok();
    assert_eq!(sandbox.curve("dqn", "eval_steps"), [9.0]);
}

#[test]
fn a_pipelines_phase_finds_its_module_beside_the_file_whatever_the_supervisor_was_started_with() {
    let sandbox = Sandbox::new();
    sandbox.sleeper("earlier");
    let sandbox = sandbox.with_python();
    let phase = "[[phase]]\nname = 'learn'\nkind = 'dqn'\n\
                 set = { problem = 'gym:local:Ends', max_steps = 10, train_start = 64 }";
    let project = sandbox.path().join("project");
    fs::create_dir(&project).unwrap();
    fs::write(project.join("plan.toml"), phase).unwrap();
    sandbox.run("pipeline --file project/plan.toml").fails(2, "No module named 'local'");
    fs::write(project.join("local.py"), "from own_envs import Ends").unwrap();

    sandbox.ok("pipeline --file project/plan.toml --wait");

    assert_eq!(sandbox.curve("learn", "eval_reward"), [1.0]);
}

#[test]
fn what_cannot_be_trained_on_is_refused_before_the_job_starts() {
    let sandbox = Sandbox::new().with_python();
    fs::write(sandbox.path().join("broken.py"), "1 / 0").unwrap();
    for (settings, expected) in [
        ("", "gym:ID, or one of gridworld"),
        ("CartPol-v1", "Did you mean: `CartPole`?"),
        ("absent:Maze-v0", "lacks a package: No module named 'absent'"),
        ("LunarLander-v3", "lacks a package: Box2D is not installed"),
        ("broken:Maze-v0", "it raised ZeroDivisionError: division by zero\nTraceback"),
        ("Pendulum-v1", "and deep Q-learning needs Discrete ones"),
        ("Blackjack-v1", "its observations are Tuple("),
        ("json:JSONDecoder", "it is a JSONDecoder, and not a gymnasium.Env"),
        ("CartPole-v1 --set gym_kwargs=[1]", "expected a JSON object"),
        (r#"CartPole-v1 --set gym_kwargs={"size":1}"#, "unexpected keyword argument 'size'"),
        ("CartPole-v1 --set input=5", "this problem's input is 4"),
        (
            r#"own_envs:Faulty --set gym_kwargs={"size":1000000} --set max_steps=4e6
               --set buffer_size=4e6"#,
            "of memory for its replay buffer",
        ),
    ] {
        sandbox.run(&format!("start dqn --set problem=gym:{settings}")).fails(2, expected);
    }
    let start = || sandbox.command("start dqn --set problem=gym:CartPole-v1");
    Ran::of(start().env("PATH", sandbox.path())).fails(2, "there is no python or python3 on PATH");
    fs::write(sandbox.path().join("gymnasium.py"), "raise ImportError('absent')").unwrap();
    Ran::of(&mut start()).fails(2, "cannot import gymnasium: absent. Run `pip install gymnasium`");
    assert_eq!(sandbox.ok("status --json").trim(), "[]");
}

#[test]
fn an_environment_that_fails_is_reported_with_its_traceback_and_replaced() {
    // A whole episode lies between any two.
    let faults = ["raise", "hang", "crash", "exit", "nan", "shape"];
    let sandbox = with_faults(&faults.join(&format!(" {}", "none ".repeat(7))));

    sandbox.ok(&format!("{FAULTY} --wait --set max_steps=10 --set gym_timeout=5s"));

    let events = sandbox.events("dqn").into_iter();
    let restarts: Vec<_> = events.filter(|it| it.kind == EventKind::WorkerRestarted).collect();
    let expected = [
        ("it raised ValueError: the  [31mrobot fell over", "own_envs.py"),
        ("it gave no answer for 5s", "own_envs.py"),
        ("its Python was killed by signal 11", "own_envs.py"),
        ("its Python exited with status 3", "a new episode"),
        ("it gave the reward NaN", ""),
        ("an observation has the shape (2,), and its space (1,)", ""),
    ];
    assert_eq!(restarts.len(), expected.len(), "{restarts:?}");
    for (event, (reason, traced)) in restarts.iter().zip(expected) {
        assert_eq!(event.text, format!("worker 0 is restarted: {reason}"));
        assert!(event.details["log"].as_str().unwrap().contains(traced), "{event:?}");
    }
    assert!(sandbox.output("dqn").contains("Traceback (most recent call last)"));
}

#[test]
fn a_job_fails_if_its_environment_never_finishes_an_episode() {
    let sandbox = with_faults(&"none raise ".repeat(20));
    sandbox.ok(FAULTY);
    let failed = sandbox.wait_for_state("dqn", "failed");
    assert!(failed.to_string().contains("failed in 5 episodes in a row"), "{failed}");
}

#[test]
fn a_job_parks_while_its_environment_hangs_and_leaves_no_process() {
    let sandbox = with_faults("hang");
    sandbox.ok(&format!("{FAULTY} --set gym_timeout=1h"));
    let log = sandbox.run_dir("dqn").workers_dir().join("0.log");
    wait_until("it to hang", || fs::read_to_string(&log).is_ok_and(|it| it.contains("hanging")));

    sandbox.ok("park dqn");

    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn an_episode_that_does_not_repeat_begins_anew_and_other_spaces_are_refused() {
    let sandbox = with_faults("");
    sandbox.ok(&format!("{FAULTY} --set max_steps=1e9"));
    sandbox.wait_for_step("dqn", 1);
    for order in ["park", "resume", "step", "park"] {
        sandbox.ok(&format!("{order} dqn"));
    }
    assert!(sandbox.said("dqn", EventKind::Note)[0].contains("did not repeat its episode"));

    let mut eval = sandbox.command("start eval --from dqn:latest");
    Ran::of(eval.env("SIZE", "2")).ok();

    let failed = sandbox.wait_for_state("eval", "failed");
    assert!(failed.to_string().contains("its spaces have changed"), "{failed}");
}
