//! The settings that every kind of job takes. config/full.toml says what each one means.

use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::reader::{Read, Reader, bytes, choice, duration, real, switch, verbatim, whole};
use super::{Slurm, Unity};
use crate::Home;

/// `None` stands for `auto` or `none` throughout.
#[derive(Clone, Debug, PartialEq)]
pub struct Shared {
    pub seed: u64,
    pub device: Option<Device>,
    pub precision: Option<Precision>,
    pub threads: Option<usize>,
    pub from: Option<String>,
    pub classifier: Option<String>,
    pub prior: Option<String>,
    pub stop: Stop,
    pub saving: Saving,
    pub tensorboard: bool,
    pub data: Data,
    pub env: Env,
    pub restart: Restart,
    pub gpu_memory_bytes: u64,
    pub guards: Guards,
    /// Set for `launcher=slurm`.
    pub slurm: Option<Slurm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    Cuda(usize),
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    Fp32,
    Bf16,
}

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
pub struct Stop {
    pub updates: Option<u64>,
    pub time: Option<Duration>,
    pub patience: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Saving {
    pub every_updates: Option<u64>,
    pub every_time: Option<Duration>,
    pub keep: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    pub recordings: Option<PathBuf>,
    pub labels: Option<PathBuf>,
    pub cache_bytes: u64,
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

#[derive(Clone, Debug, PartialEq)]
pub struct Restart {
    pub limit: u32,
    pub backoff: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Guards {
    pub entropy: Option<f64>,
    pub kl: Option<f64>,
    pub stall: Option<Duration>,
    pub plateau: Option<Duration>,
    pub disk_bytes: Option<u64>,
    pub command: Option<String>,
}

impl Shared {
    pub(super) fn read(reader: &Reader) -> Read<Self> {
        Ok(Self {
            seed: reader.get("seed", whole(0..=u64::MAX))?,
            device: reader.optional("device", device)?,
            precision: reader.optional("precision", choice)?,
            threads: reader.optional("threads", whole(1..=1024))?,
            from: reader.optional("from", verbatim)?,
            classifier: reader.optional("classifier", verbatim)?,
            prior: reader.optional("prior", verbatim)?,
            stop: Stop {
                updates: reader.optional("stop.updates", whole(1..=u64::MAX))?,
                time: reader.optional("stop.time", duration)?,
                patience: reader.optional("stop.patience", whole(1..=u64::MAX))?,
            },
            saving: Saving {
                every_updates: reader.optional("checkpoint.updates", whole(1..=u64::MAX))?,
                every_time: reader.optional("checkpoint.time", duration)?,
                // Two, so that a damaged newest checkpoint has one to fall back to.
                keep: reader.get("checkpoint.keep", whole(2..=1_000_000))?,
            },
            tensorboard: reader.get("tensorboard", switch)?,
            data: Data {
                recordings: reader.optional("data.recordings", verbatim)?,
                labels: reader.optional("data.labels", verbatim)?,
                cache_bytes: reader.get("data.cache", bytes)?,
            },
            env: Env::read(reader)?,
            restart: Restart {
                limit: reader.get("restart.limit", whole(0..=1_000_000))?,
                backoff: reader.get("restart.backoff", duration)?,
            },
            gpu_memory_bytes: reader.get("gpu.memory", bytes)?,
            slurm: Slurm::read(reader)?,
            guards: Guards {
                entropy: reader.optional("guard.entropy", real(0.0..=100.0))?,
                kl: reader.optional("guard.kl", real(0.0..=100.0))?,
                stall: reader.optional("guard.stall", duration)?,
                plateau: reader.optional("guard.plateau", duration)?,
                disk_bytes: reader.optional("guard.disk", bytes)?,
                command: reader.optional("guard.command", verbatim)?,
            },
        })
    }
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

    fn read(reader: &Reader) -> Read<Self> {
        let path: Option<PathBuf> = reader.optional("env.path", verbatim)?;
        let implied = if path.is_some() { Game::Unity } else { Game::Builtin };
        let game = reader.optional("env.kind", choice)?.unwrap_or(implied);
        let playable = game == Game::Builtin || path.is_some();
        reader.require(
            playable,
            "env.kind",
            "set env.path or OBS_TOWER_PATH to the game's binary",
        )?;
        let floors = if game == Game::Builtin { 25 } else { 100 };
        let total_floors = reader.get("env.total_floors", whole(1..=floors))?;
        Ok(Self {
            game,
            path,
            workers: reader.get("env.workers", whole(1..=1024))?,
            timeout: reader.get("env.timeout", duration)?,
            start_floors: span(reader, "env.start_floor", total_floors - 1)?,
            seeds: span(reader, "env.seed", Self::MAX_SEED)?,
            total_floors,
            dense_reward: reader.get("env.dense_reward", switch)?,
            memory_bytes: reader.optional("env.memory", bytes)?,
            unity: Unity::read(reader, total_floors)?,
        })
    }
}

/// The pair of keys `<name>.min` and `<name>.max`.
fn span(reader: &Reader, name: &str, limit: u32) -> Read<RangeInclusive<u32>> {
    let (min_key, max_key) = (format!("{name}.min"), format!("{name}.max"));
    let (min, max) =
        (reader.get(&min_key, whole(0..=limit))?, reader.get(&max_key, whole(0..=limit))?);
    reader.require(min <= max, &min_key, &format!("it is above {max_key}, which is {max}"))?;
    Ok(min..=max)
}

fn device(text: &str) -> Result<Device, String> {
    match text {
        "cpu" => Ok(Device::Cpu),
        "cuda" => Ok(Device::Cuda(0)),
        _ => (text.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Device::Cuda))
            .ok_or_else(|| "auto, cpu or cuda:N".to_owned()),
    }
}
