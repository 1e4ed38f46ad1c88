//! The built-in tower's speed on one core.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use towerctl_tower::{ScriptedPlayer, Tower, TowerOptions};

/// Replays whole scripted games, so that every kind of floor is drawn and the player costs nothing.
pub fn steps_per_second(at_least: Duration) -> f64 {
    let mut steps = 0;
    let mut spent = Duration::ZERO;
    let mut seed = 0;
    while steps == 0 || spent < at_least {
        let mut tower = Tower::new(seed, 0, TowerOptions::default());
        let mut rehearsal = tower.clone();
        let mut player = ScriptedPlayer::new(0);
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
        spent += started.elapsed();
        steps += actions.len();
        seed += 1;
    }
    steps as f64 / spent.as_secs_f64()
}
