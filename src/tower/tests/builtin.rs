//! The built-in tower and its scripted player, as a trainer uses them.

use std::collections::HashSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use towerctl_tower::{
    Action, DEFAULT_FLOORS, Frame, Label, MAX_FLOORS, ScriptedPlayer, Tower, TowerOptions,
};

fn tower(seed: u32, start_floor: u32) -> Tower {
    Tower::new(seed, start_floor, TowerOptions::default())
}

fn mean_floor(seeds: u32, mut act: impl FnMut(&Tower) -> Action) -> f32 {
    let floor_reached = |seed| {
        let mut tower = tower(seed, 0);
        while tower.end().is_none() {
            tower.advance(act(&tower));
        }
        tower.floor()
    };
    (0..seeds).map(floor_reached).sum::<u32>() as f32 / seeds as f32
}

#[test]
fn blind_play_gets_nowhere() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let at_random =
        mean_floor(200, |_| Action::from_policy(random.random_range(0..Action::POLICY_COUNT)));
    let forward = mean_floor(200, |_| Action::FORWARD);
    assert!(at_random < 1.5 && forward < 1.5, "random {at_random}, always forward {forward}");
}

#[test]
fn the_scripted_player_climbs_high_with_policy_actions_and_sees_every_label() {
    let mut player = ScriptedPlayer::new(0);
    let mut frames = 0;
    let mut counts = [0; Label::COUNT];
    let mean = mean_floor(10, |tower| {
        frames += 1;
        tower.labels().present().for_each(|label| counts[label as usize] += 1);
        let action = player.act(tower);
        assert!(action.policy_index().is_some(), "{action}");
        action
    });
    assert!(mean >= 20.0, "mean floor {mean}");
    for (label, count) in Label::ALL.into_iter().zip(counts) {
        assert!(
            count > frames / 100 && count < frames * 3 / 4,
            "{label} is in {count} of {frames} frames"
        );
    }
}

#[test]
fn the_scripted_player_climbs_the_upper_floors_and_a_restored_tower_plays_them_alike() {
    let options = TowerOptions { total_floors: MAX_FLOORS, ..TowerOptions::default() };
    let starts = [25, 35, 45, 55, 65, 75, 85, 95];
    let cleared = starts.into_iter().filter(|&start| {
        let mut tower = Tower::new(start, start, options);
        let mut player = ScriptedPlayer::new(0);
        let mut restored = tower.clone();
        for step in 0.. {
            if step % 97 == 0 {
                restored =
                    serde_json::from_str(&serde_json::to_string(&restored).unwrap()).unwrap();
            }
            let action = player.act(&tower);
            assert_eq!(restored.step(action), tower.step(action));
            if tower.floor() > start || tower.end().is_some() {
                break;
            }
        }
        tower.floor() > start
    });
    assert!(cleared.count() >= 6);
}

/// The fixture has the actions of a recording that release 0.1.0 made of floors 0 to 24, and the
/// CRC-32C of its frames.
#[test]
fn the_lower_floors_are_those_of_the_first_release_in_a_tower_of_any_height() {
    #[derive(serde::Deserialize)]
    struct Recorded {
        seed: u32,
        checksum: u32,
        actions: Vec<Action>,
    }
    let text = include_str!("../../../tests/fixtures/lower-floors.json");
    let Recorded { seed, checksum, actions } = serde_json::from_str(text).unwrap();
    for total_floors in [DEFAULT_FLOORS, MAX_FLOORS] {
        let mut tower =
            Tower::new(seed, 0, TowerOptions { total_floors, ..TowerOptions::default() });
        // Each frame before its action, since the last is already of floor 25 in the taller tower.
        let played = actions.iter().fold(0, |earlier, &action| {
            let frame = tower.observe().frame;
            tower.advance(action);
            frame.checksum_after(earlier)
        });
        assert_eq!((played, tower.floor()), (checksum, DEFAULT_FLOORS));
    }
}

#[test]
fn a_tower_restored_at_every_step_plays_on_bit_for_bit() {
    let mut player = ScriptedPlayer::new(1);
    let (mut original, mut restored) = (tower(5, 19), tower(5, 19));
    while original.floor() < 21 && original.end().is_none() {
        let saved = serde_json::to_string(&restored).unwrap();
        assert!(saved.len() < 8000, "{} bytes", saved.len());
        restored = serde_json::from_str(&saved).unwrap();
        let action = player.act(&original);
        assert_eq!(restored.step(action), original.step(action));
        assert_eq!((&restored, restored.labels()), (&original, original.labels()));
    }
    assert_eq!(original.floor(), 21);
}

#[test]
fn a_floor_is_the_same_however_it_is_reached() {
    let mut climbed = tower(3, 4);
    let mut player = ScriptedPlayer::new(2);
    while climbed.floor() == 4 && climbed.end().is_none() {
        climbed.advance(player.act(&climbed));
    }
    let scene =
        |tower: &Tower| tower.observe().frame.bytes()[Frame::BAR_ROWS * Frame::SIDE * 3..].to_vec();
    assert!(scene(&climbed) == scene(&tower(3, 5)));
}

#[test]
fn seeds_and_floors_look_different() {
    let starts = (0..8)
        .flat_map(|seed| (0..DEFAULT_FLOORS).map(move |floor| tower(seed, floor).observe().frame));
    assert_eq!(starts.collect::<HashSet<_>>().len(), 8 * DEFAULT_FLOORS as usize);
}

#[test]
fn sparse_rewards_pay_for_floors_alone() {
    let mut tower = Tower::new(
        2,
        10,
        TowerOptions { total_floors: 12, dense_reward: false, ..TowerOptions::default() },
    );
    let mut player = ScriptedPlayer::new(3);
    let rewards =
        std::iter::from_fn(|| tower.end().is_none().then(|| tower.advance(player.act(&tower))));
    assert_eq!(rewards.filter(|&reward| reward != 0.0).collect::<Vec<_>>(), [1.0, 1.0]);
}

#[test]
fn a_start_above_the_top_is_the_top_floor() {
    assert_eq!(tower(u32::MAX, u32::MAX).floor(), DEFAULT_FLOORS - 1);
    assert_eq!(
        Tower::new(
            0,
            3,
            TowerOptions { total_floors: 0, dense_reward: true, ..TowerOptions::default() }
        )
        .floor(),
        0
    );
}

/// Stray moves press the body and the camera into every corner, on top of blocks and into pits.
#[test]
fn any_play_can_be_drawn_and_saved() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for seed in 0..40 {
        let mut tower = tower(seed, 5 + seed / 2);
        let mut player = ScriptedPlayer::new(seed.into());
        let mut stray = None;
        while tower.end().is_none() && tower.floor() == 5 + seed / 2 {
            if random.random_bool(0.15) {
                stray = Action::new(random.random_range(0..108));
            }
            let scripted = player.act(&tower);
            let frame = tower.step(stray.unwrap_or(scripted)).observation.frame;
            assert!(
                frame.bytes()[Frame::BYTES / 2..].iter().any(|&byte| byte > 0)
                    || tower.end().is_some()
            );
        }
        let saved = serde_json::to_string(&tower).unwrap();
        assert_eq!(serde_json::from_str::<Tower>(&saved).unwrap(), tower);
    }
}
