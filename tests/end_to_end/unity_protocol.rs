//! Both sides of the ML-Agents protocol, against Unity's own Python.

use std::{fs, path::Path};

use serde_json::{Value, json};
use towerctl_kinds::{Env, Layers};
use towerctl_run::settings::Assignment;
use towerctl_tower::{
    Action, End, Frame, ScriptedPlayer, SingleGame, Start, Step, Tower, TowerOptions,
};

use crate::support::{Ran, Sandbox};

/// A floor with a key, which the scripted player clears to finish the game.
const START: Start = Start { seed: 7, floor: 5 };

fn options() -> TowerOptions {
    TowerOptions { total_floors: 6, ..TowerOptions::default() }
}

fn env(game: &Path, changes: &str) -> Env {
    let mut assignments = vec![Assignment::new("env.path", game.display())];
    assignments.extend(changes.split_whitespace().map(|change| change.parse().unwrap()));
    Layers::preset("quick").unwrap().with(&assignments).read().unwrap()
}

/// The opening, as a step without reward, and then every action with its result.
fn scripted_episode() -> (Step, Vec<(Action, Step)>) {
    let (mut tower, mut player) =
        (Tower::new(START.seed, START.floor, options()), ScriptedPlayer::new(0));
    let opening = Step { observation: tower.observe(), reward: 0.0, end: None };
    let mut steps = Vec::new();
    while tower.end().is_none() {
        let action = player.act(&tower);
        steps.push((action, tower.step(action)));
    }
    assert_eq!(tower.end(), Some(End::Finished));
    assert!(steps.iter().any(|(_, step)| step.observation.keys > 0));
    (opening, steps)
}

#[test]
fn a_trainer_gets_the_same_frames_through_serve_tower_as_in_process() {
    let sandbox = Sandbox::new();
    let env = env(&sandbox.served_tower(""), "env.total_floors=6");
    let mut game = SingleGame::launch(&env, Default::default()).unwrap();
    let (opening, steps) = scripted_episode();

    assert_eq!(game.unity_version(), Some("4.1"));
    assert_eq!(game.reset(START).unwrap(), opening.observation);
    for (action, step) in steps {
        assert_eq!(game.step(action).unwrap(), step);
    }
    assert_eq!(game.reset(START).unwrap(), opening.observation);
}

#[test]
fn unitys_client_plays_serve_tower() {
    let sandbox = Sandbox::new();
    let (opening, steps) = scripted_episode();
    let parameters = json!({"tower-seed": 7, "starting-floor": 5, "total-floors": 6});
    let actions = Value::from_iter(steps.iter().map(|(action, _)| json!(action.branches())));
    let mut client = sandbox.peer("unity_client.py");
    client.arg(sandbox.served_tower("")).args([parameters.to_string(), actions.to_string()]);

    let printed = Ran::of(&mut client).ok();

    let entry = |Step { observation: seen, reward, end }: &Step| {
        let weighted = seen.frame.bytes().iter().zip(1..).map(|(&byte, n)| u64::from(byte) * n);
        json!({
            "checksum": weighted.sum::<u64>(), "keys": seen.keys, "time_left": seen.time_left,
            "floor": seen.floor, "reward": reward, "done": end.is_some(),
        })
    };
    // After the end the game starts again by itself.
    let expected =
        [&opening].into_iter().chain(steps.iter().map(|(_, step)| step)).chain([&opening]);
    let received: Vec<Value> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(received, expected.map(entry).collect::<Vec<_>>());
}

#[test]
fn every_generation_of_the_game_is_read_alike() {
    // The mock's green and blue are a pixel's row and column, and the older games render double.
    for (version, corner) in [("4.1", 83), ("3.1", 167), ("2.2", 167)] {
        let sandbox = Sandbox::new();
        let env = env(&sandbox.mock_game(version), "");
        let mut game = SingleGame::launch(&env, Default::default()).unwrap();
        assert_eq!(game.unity_version(), Some(version));
        assert_eq!(game.caveats().concat().contains("env.seed.max"), version == "2.2");

        for (seed, end) in [(2, End::TimeOut), (3, End::Unknown)] {
            assert_eq!(game.reset(Start { seed, floor: 4 }).unwrap().floor, 4);
            let actions = [53, 0, 18, 21, 30, 1].map(|index| Action::new(index).unwrap());
            let steps = actions.map(|action| game.step(action).unwrap());

            let first = &steps[0].observation;
            assert_eq!(first.frame.bytes()[Frame::BYTES - 3..], [53, corner, corner]);
            assert!(first.keys == 1 && first.frame.shows_key());
            assert_eq!(steps.each_ref().map(|step| step.reward), [0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
            assert_eq!(steps.each_ref().map(|step| step.observation.floor), [4, 4, 5, 5, 5, 5]);
            assert_eq!(steps.map(|step| step.end), [None, None, None, None, None, Some(end)]);
        }
    }
}

#[test]
fn the_trainer_sends_each_game_the_settings_that_it_takes() {
    let all = json!({
        "train-mode": 1.0, "total-floors": 25.0, "dense-reward": 0.0, "lighting-type": 2.0,
        "visual-theme": 1.0, "default-theme": 3.0, "agent-perspective": 1.0, "allowed-rooms": 2.0,
        "allowed-floors": 2.0, "allowed-modules": 2.0, "use-ancient": 1.0, "use-moorish": 1.0,
        "use-industrial": 1.0, "use-modern": 1.0, "use-future": 1.0, "tower-seed": 1002.0,
        "starting-floor": 0.0,
    });
    let listed = json!({
        "total-floors": 25.0, "dense-reward": 0.0, "lighting-type": 2.0, "tower-seed": 1002.0,
        "starting-floor": 0.0,
    });
    for (version, expected) in [("4.1", all), ("3.1", listed)] {
        let sandbox = Sandbox::new();
        let mut start = sandbox.command(
            "start eval --wait --set player=random --set episodes=2 --set env.workers=1 \
             --set env.dense_reward=false --set env.unity.lighting_type=extreme \
             --set env.unity.default_theme=3",
        );
        // A proxy would swallow the game's connection.
        start
            .env("OBS_TOWER_PATH", sandbox.mock_game(version))
            .env("http_proxy", "http://127.0.0.1:0");

        Ran::of(&mut start).ok();

        assert_eq!(sandbox.job("eval")["metrics"]["mean_floor"], 1.0);
        let log = fs::read_to_string(sandbox.run_dir("eval").workers_dir().join("0.log")).unwrap();
        let last_reset = log.lines().rfind(|line| line.starts_with('{')).unwrap();
        assert_eq!(last_reset.parse::<Value>().unwrap(), expected);
        let warned = sandbox.events("eval").iter().any(|it| it.text.contains("no default-theme"));
        assert_eq!(warned, version == "3.1");
    }
}

#[test]
fn serve_tower_finds_its_port_among_unitys_flags() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("serve-tower -batchmode -logFile x --mlagents-port 0");
    ran.fails(1, "no trainer listens on port 0");
    sandbox.run("serve-tower").fails(2, "--mlagents-port");
}

#[test]
fn a_setting_that_the_game_will_not_follow_is_warned_of() {
    let sparse = "env.dense_reward=false";
    let watched = "env.unity.train_mode=false";
    let linear = "env.unity.allowed_floors=linear";
    for (version, changes, expected) in [
        ("4.1", format!("{sparse} {watched} {linear} env.unity.time_scale=5"), &[][..]),
        ("4.0", format!("{sparse} {watched}"), &["no train-mode", "doors still pay"]),
        (
            "3.1",
            format!("{sparse} {watched} env.unity.time_scale=5"),
            &["time_scale does nothing", "doors still pay"],
        ),
        (
            "4.1",
            format!("{linear} env.unity.allowed_rooms=keys env.unity.use_future=false"),
            &[
                "only with env.unity.allowed_rooms=puzzles",
                "only with env.unity.visual_theme=random",
            ],
        ),
    ] {
        let sandbox = Sandbox::new();
        let env = env(&sandbox.mock_game(version), &changes);
        let caveats = SingleGame::launch(&env, Default::default()).unwrap().caveats();
        assert_eq!(caveats.len(), expected.len(), "{caveats:?}");
        assert!(caveats.iter().zip(expected).all(|(it, part)| it.contains(part)), "{caveats:?}");
    }
}

#[test]
fn the_official_protocol_plays_a_tower_of_100_floors() {
    let sandbox = Sandbox::new();
    sandbox.mock_game("4.1");

    sandbox.ok("start eval --wait --set protocol=official --set player=random --set env.path=game");

    let log = fs::read_to_string(sandbox.run_dir("eval").workers_dir().join("0.log")).unwrap();
    let last_reset = log.lines().rfind(|line| line.starts_with('{')).unwrap();
    assert_eq!(last_reset.parse::<Value>().unwrap()["total-floors"], 100.0);
}
