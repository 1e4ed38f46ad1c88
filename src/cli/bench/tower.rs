//! The built-in tower's speed on one core.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use towerctl_tower::{ScriptedPlayer, Tower, TowerOptions};

/// Replays whole scripted games, so that every kind of floor is drawn and the player costs nothing.
pub fn steps_per_second(at_least: Duration) -> f64 {
    let (mut steps, mut spent, mut seed) = (0, Duration::ZERO, 0);
    while steps == 0 || spent < at_least {
        let mut tower = Tower::new(seed, 0, TowerOptions::default());
        let (mut rehearsal, mut player) = (tower.clone(), ScriptedPlayer::new(0));
        let mut actions = Vec::new();
        while rehearsal.end().is_none() {
            let action = player.act(&rehearsal);
            rehearsal.advance(action);
            actions.push(action);
        }

        let started = Instant::now();
        for &action in &actions {
            black_box((tower.step(action), tower.labels()));
        }
        (steps, spent, seed) = (steps + actions.len(), spent + started.elapsed(), seed + 1);
    }
    steps as f64 / spent.as_secs_f64()
}
