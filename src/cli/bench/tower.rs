//! The built-in tower's speed on one core.

use std::{
    hint::black_box,
    ops::Range,
    time::{Duration, Instant},
};

use towerctl_tower::{ScriptedPlayer, Tower, TowerOptions};

/// Replays scripted games, so that every kind of room is drawn and the player costs nothing.
pub fn steps_per_second(floors: Range<u32>, at_least: Duration) -> f64 {
    let options = TowerOptions { total_floors: floors.end, ..TowerOptions::default() };
    let mut steps = 0;
    let mut spent = Duration::ZERO;
    let mut seed = 0;
    // By a stride that reaches every floor, and all heights early on.
    let mut starts = floors.clone().cycle().step_by(7);
    while steps == 0 || spent < at_least {
        let mut tower = Tower::new(seed, starts.next().unwrap_or_default(), options);
        let mut rehearsal = tower.clone();
        let mut player = ScriptedPlayer::new(0);
        let mut actions = Vec::new();
        while rehearsal.end().is_none() && rehearsal.floor() == tower.floor() {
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
