//! Measures the built-in tower: rendered steps per second on one core, and the floors that the
//! scripted player and two baselines reach.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use towerctl_tower::{Action, ScriptedPlayer, Tower, TowerOptions};

const SEEDS: u32 = 100;
const TIMED_SEEDS: usize = 10;

fn main() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut player = ScriptedPlayer::new(0);
    let games = play("scripted", |tower| player.act(tower));
    play("random", |_| Action::from_policy(random.random_range(0..Action::POLICY_COUNT)));
    play("always forward", |_| Action::FORWARD);
    time_replays(&games[..TIMED_SEEDS]);
}

/// Plays every seed, prints the outcome, and returns each game's actions.
fn play(name: &str, mut act: impl FnMut(&Tower) -> Action) -> Vec<Vec<Action>> {
    let (mut games, mut floors, mut ends) = (Vec::new(), 0, BTreeMap::new());
    for seed in 0..SEEDS {
        let mut tower = Tower::new(seed, 0, TowerOptions::default());
        let mut actions = Vec::new();
        let end = loop {
            let action = act(&tower);
            tower.advance(action);
            actions.push(action);
            if let Some(end) = tower.end() {
                break end;
            }
        };
        floors += tower.floor();
        *ends.entry(end).or_insert(0) += 1;
        games.push(actions);
    }
    let steps = games.iter().map(Vec::len).sum::<usize>() / games.len();
    let mean_floor = f64::from(floors) / f64::from(SEEDS);
    println!(
        "{name}: mean floor {mean_floor:.2} on {SEEDS} seeds, {steps} steps a game, ends {ends:?}"
    );
    games
}

/// Replays whole games, so that every kind of floor is drawn and the player costs nothing.
fn time_replays(games: &[Vec<Action>]) {
    let (started, cpu_at_start) = (Instant::now(), cpu_seconds());
    for (seed, actions) in (0..).zip(games) {
        let mut tower = Tower::new(seed, 0, TowerOptions::default());
        for &action in actions {
            black_box((tower.step(action), tower.labels()));
        }
    }
    let steps = games.iter().map(Vec::len).sum::<usize>() as f64;
    let (by_cpu, by_wall) =
        (steps / (cpu_seconds() - cpu_at_start), steps / started.elapsed().as_secs_f64());
    println!(
        "{steps} rendered steps on one core: {by_cpu:.0}/s of CPU time, {by_wall:.0}/s of wall time"
    );
}

/// The benchmark has one thread, so this is that thread's time.
fn cpu_seconds() -> f64 {
    let stat = procfs::process::Process::myself()
        .and_then(|process| process.stat())
        .expect("/proc is readable");
    (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64
}
