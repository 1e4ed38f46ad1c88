//! The Python package. Most of its tests are in tests/python.

use serde_json::{Value, json};
use towerctl_tower::{ScriptedPlayer, Tower, TowerOptions};

use crate::support::{Ran, Sandbox};

fn pytest(file: &str) {
    let sandbox = Sandbox::new().with_python();
    Ran::of(&mut sandbox.python("-m pytest -p no:cacheprovider", file)).ok();
}

#[test]
fn the_single_environment() {
    pytest("test_env.py");
}

#[test]
fn the_vector_environment() {
    pytest("test_vector_env.py");
}

#[test]
fn stable_baselines3_trains_on_it() {
    pytest("test_stable_baselines3.py");
}

#[test]
fn python_sees_the_frames_and_rewards_of_the_game_in_this_process() {
    let mut tower = Tower::new(1001, 23, TowerOptions::default());
    let mut player = ScriptedPlayer::new(0);
    let mut frames = tower.observe().frame.bytes().to_vec();
    let mut actions = Vec::new();
    let mut expected = Vec::new();
    while tower.end().is_none() {
        let action = player.act(&tower);
        let step = tower.step(action);
        let seen = step.observation;
        actions.push(action.index().to_string());
        frames.extend(seen.frame.bytes());
        expected.push(json!([step.reward, seen.floor, seen.keys, seen.time_left, step.end]));
    }
    assert!(tower.floor() > 23 && expected.iter().any(|step| step[2] == 1));

    let sandbox = Sandbox::new().with_python();
    let mut play = sandbox.python("", "play.py");
    let printed = Ran::of(play.args(["1001", "23", "frames"]).args(actions)).ok();

    let played: Vec<Value> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(played, expected);
    assert!(std::fs::read(sandbox.path().join("frames")).unwrap() == frames, "the frames differ");
}
