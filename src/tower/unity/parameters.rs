//! From settings to the reset orders of each version of the game.

use std::collections::BTreeMap;

use crate::settings::{Env, ResetParameter};

use super::side_channel;
use super::wire::{Order, Parameters};
use crate::Start;

pub const SEED: &str = "tower-seed";
pub const START_FLOOR: &str = "starting-floor";
pub const TOTAL_FLOORS: &str = "total-floors";
pub const DENSE_REWARD: &str = "dense-reward";
const TRAIN_MODE: &str = "train-mode";
/// That of Unity's wrapper, and of every preset.
const USUAL_TIME_SCALE: f32 = 20.0;
/// v2 draws a random tower for this seed and any higher one.
const V2_SEEDS: u32 = 100;

/// What Unity's own wrapper sends before a v4 game's first episode.
pub fn opening_reset(train_mode: bool, time_scale: f32) -> Order {
    let mode = side_channel::parameter(TRAIN_MODE, train_mode.into());
    Order::reset([mode, side_channel::time_scale(time_scale)].concat())
}

/// `listed` is what a v2 or v3 game named in its greeting, as it must be sent nothing else.
pub fn reset(env: &Env, listed: Option<&Parameters>, start: Start) -> Order {
    let values = (fixed(env).map(|parameter| (parameter.name, parameter.value)))
        .chain([(SEED, start.seed as f32), (START_FLOOR, start.floor as f32)]);
    match listed {
        None => Order::reset(
            values.flat_map(|(name, value)| side_channel::parameter(name, value)).collect(),
        ),
        Some(listed) => {
            let taken = values.filter(|(name, _)| listed.values.contains_key(*name));
            let values = BTreeMap::from_iter(taken.map(|(name, value)| (name.to_owned(), value)));
            let parameters = Some(Parameters { values });
            Order { parameters, is_training: env.unity.train_mode, ..Order::reset(Vec::new()) }
        }
    }
}

/// A sentence for each setting that this version of the game will not follow.
pub fn caveats(env: &Env, listed: Option<&Parameters>, version: &str) -> Vec<String> {
    let takes = |name: &str| match listed {
        Some(listed) => listed.values.contains_key(name),
        None => version != "4.0" || !(name.starts_with("use-") || name == TRAIN_MODE),
    };
    let changed = fixed(env).filter(|parameter| parameter.value != parameter.game_default);
    let needed = (changed.map(|parameter| parameter.name).chain([SEED]))
        .chain((*env.start_floors.end() > 0).then_some(START_FLOOR))
        // Older games are told the mode in a field of the reset.
        .chain((!env.unity.train_mode && listed.is_none()).then_some(TRAIN_MODE));
    let mut caveats: Vec<_> = (needed.filter(|name| !takes(name)))
        .map(|name| {
            format!("Obstacle Tower v{version} has no {name}, so that setting does nothing")
        })
        .collect();
    if listed.is_some() && env.unity.time_scale != USUAL_TIME_SCALE {
        caveats.push(format!(
            "Obstacle Tower v{version} has its own time scale, so env.unity.time_scale does nothing"
        ));
    }
    if !env.dense_reward && takes(DENSE_REWARD) && (listed.is_some() || version == "4.0") {
        caveats.push(format!(
            "In Obstacle Tower v{version} doors still pay with env.dense_reward=false, \
             as in every version before v4.1"
        ));
    }
    caveats.extend(unmet_conditions(env));
    if version == "2.0" {
        caveats.push("Obstacle Tower v2.0 ignores seeds, so no tower can be played twice".into());
    } else if version.starts_with("2.") && *env.seeds.end() >= V2_SEEDS {
        caveats.push(format!(
            "Obstacle Tower v{version} draws a random tower for seeds from {V2_SEEDS} on: keep \
             env.seed.max and first_seed below that"
        ));
    }
    caveats
}

/// A sentence for each changed parameter that the game reads only if another has some value.
fn unmet_conditions(env: &Env) -> impl Iterator<Item = String> {
    let parameters = &env.unity.parameters;
    let changed = parameters.iter().filter(|parameter| parameter.value != parameter.game_default);
    changed.filter_map(|parameter| {
        let (other, value, word) = match parameter.name {
            "allowed-floors" => ("allowed-rooms", 2.0, "puzzles"),
            "default-theme" => ("visual-theme", 0.0, "fixed"),
            name if name.starts_with("use-") => ("visual-theme", 2.0, "random"),
            _ => return None,
        };
        let is_met = parameters.iter().any(|it| it.name == other && it.value == value);
        let [key, other] = [parameter.name, other].map(|name| name.replace('-', "_"));
        (!is_met).then(|| {
            format!("env.unity.{key} does nothing, as it acts only with env.unity.{other}={word}")
        })
    })
}

/// The parameters that every episode of a job shares.
fn fixed(env: &Env) -> impl Iterator<Item = ResetParameter> {
    let both_games = [
        ResetParameter { name: TOTAL_FLOORS, value: env.total_floors as f32, game_default: 100.0 },
        ResetParameter { name: DENSE_REWARD, value: env.dense_reward.into(), game_default: 1.0 },
    ];
    both_games.into_iter().chain(env.unity.parameters.iter().copied())
}
