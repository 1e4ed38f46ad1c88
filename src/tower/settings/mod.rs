//! The settings of the game, and of where its data sets lie.

mod unity;

use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use towerctl_run::{
    Home,
    settings::{Derived, Read, Reader, parsers::*},
};
pub use unity::{ResetParameter, Unity};

use crate::{MAX_FLOORS, TowerOptions, Visuals};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Game {
    Builtin,
    Unity,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Env {
    pub game: Game,
    /// Always set for [`Game::Unity`].
    pub path: Option<PathBuf>,
    pub workers: usize,
    pub timeout: Duration,
    pub start_floors: RangeInclusive<u32>,
    pub seeds: RangeInclusive<u32>,
    pub total_floors: u32,
    pub dense_reward: bool,
    pub memory_bytes: Option<u64>,
    pub unity: Unity,
}

towerctl_run::settings! {
    pub struct Data {
        /// Folder of recordings. auto is OBS_TOWER_RECORDINGS, else the home's.
        pub recordings as "data.recordings": Option<PathBuf> = "auto", optional(verbatim);
        /// Folder of labelled frames. auto is OBS_TOWER_IMAGE_LABELS, else the home's.
        pub labels as "data.labels": Option<PathBuf> = "auto", optional(verbatim);
        /// Most memory to spend on decoded frames and their labels.
        pub cache_bytes as "data.cache": u64 = "1500MB", bytes;
    };

    pub struct GameKeys {
        /// builtin or unity. auto is unity when env.path is set.
        kind as "env.kind": Option<Game> = "auto", optional(choice);
        /// The Unity game's binary. auto is OBS_TOWER_PATH.
        path as "env.path": Option<PathBuf> = "auto", optional(verbatim);
    };

    pub struct EnvKeys {
        game: GameKeys;
        /// Games played side by side. On Unity, a preset's number is cut to what the machine can
        /// hold.
        workers as "env.workers": usize = "8", whole(1..=1024);
        /// A game that stays silent for this long is replaced.
        timeout as "env.timeout": Duration = "60s", duration;
        /// A Unity game whose resident memory outgrows this is replaced, or none.
        memory_bytes as "env.memory": Option<u64> = "4GB", optional(bytes);
        /// Lowest floor that an episode starts on.
        lowest_start as "env.start_floor.min": u32 = "0", whole(0..=MAX_FLOORS - 1);
        /// Highest floor that an episode starts on.
        highest_start as "env.start_floor.max": u32 = "0", whole(0..=MAX_FLOORS - 1);
        /// Lowest tower seed to train on. Seeds below 2000 are left for evaluation.
        lowest_seed as "env.seed.min": u32 = "2000", whole(0..=Env::MAX_SEED);
        /// Highest tower seed to train on.
        highest_seed as "env.seed.max": u32 = "99998", whole(0..=Env::MAX_SEED);
        /// Floors in the tower. On Unity, protocol=official raises a preset's number to 100.
        total_floors as "env.total_floors": u32 = "25", whole(1..=MAX_FLOORS);
        /// Whether keys and doors pay 0.1.
        dense_reward as "env.dense_reward": bool = "true", switch;
        unity: Unity;
    };
}

impl Data {
    pub fn recordings_dir(&self, home: &Home) -> PathBuf {
        self.recordings.clone().unwrap_or_else(|| home.recordings_dir())
    }

    pub fn labels_dir(&self, home: &Home) -> PathBuf {
        self.labels.clone().unwrap_or_else(|| home.labels_dir())
    }
}

impl Env {
    /// The Unity game draws a random tower for any higher seed.
    pub const MAX_SEED: u32 = 99_998;

    pub fn tower_options(&self) -> TowerOptions {
        let parameters = &self.unity.parameters;
        let value_of = |name: &str| Some(parameters.iter().find(|it| it.name == name)?.value);
        let visuals = Visuals::from_parameters(value_of);
        TowerOptions { total_floors: self.total_floors, dense_reward: self.dense_reward, visuals }
    }
}

impl Derived for Game {
    type Keys = GameKeys;

    fn derive(GameKeys { kind, path }: GameKeys, reader: &Reader) -> Read<Self> {
        let game = kind.unwrap_or(if path.is_some() { Self::Unity } else { Self::Builtin });
        let advice = "set env.path or OBS_TOWER_PATH to the game's binary";
        reader.require(game == Self::Builtin || path.is_some(), "env.kind", advice)?;
        Ok(game)
    }
}

impl Derived for Env {
    type Keys = EnvKeys;

    fn derive(keys: EnvKeys, reader: &Reader) -> Read<Self> {
        let EnvKeys { workers, timeout, memory_bytes, total_floors, dense_reward, unity, .. } =
            keys;
        let path = keys.game.path.clone();
        let game = Game::derive(keys.game, reader)?;
        let rule = format!("it must be below env.total_floors, which is {total_floors}");
        reader.require(keys.highest_start < total_floors, "env.start_floor.max", &rule)?;
        unity.check(total_floors, reader)?;

        let span = |name: &str, min: u32, max: u32| {
            let rule = format!("it is above {name}.max, which is {max}");
            reader.require(min <= max, &format!("{name}.min"), &rule).map(|()| min..=max)
        };
        let start_floors = span("env.start_floor", keys.lowest_start, keys.highest_start)?;
        let seeds = span("env.seed", keys.lowest_seed, keys.highest_seed)?;
        Ok(Self {
            game,
            path,
            workers,
            timeout,
            start_floors,
            seeds,
            total_floors,
            dense_reward,
            memory_bytes,
            unity,
        })
    }
}
