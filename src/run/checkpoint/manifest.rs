//! What a checkpoint says about itself, and how others refer to it.

use std::{
    collections::BTreeMap,
    fmt,
    fs::File,
    io,
    path::{Path, PathBuf},
    str::FromStr,
};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Evaluation, External, REPLAY_FILE, TRAINER_STATE_FILE, WEIGHTS_FILE};
use crate::{Home, Inputs, JobName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest<C> {
    pub job: JobName,
    pub step: u64,
    pub created: DateTime<Utc>,
    /// What it holds, as its kind of job describes that.
    #[serde(flatten)]
    pub contents: C,
    pub score: Option<Score>,
    /// Made by its own job, before it was saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evaluation: Option<Evaluation>,
    pub parents: Inputs,
    /// The values in force, changes made while running included.
    pub settings: BTreeMap<String, String>,
    pub files: BTreeMap<String, Digest>,
    /// What a user's program has saved, in place of `files`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external: Option<External>,
}

impl<C> Manifest<C> {
    /// `false` for imported weights.
    pub fn can_resume(&self) -> bool {
        self.files.contains_key(TRAINER_STATE_FILE) || self.external.is_some()
    }

    /// `false` for a job that trains nothing, and saves only its place.
    pub fn has_weights(&self) -> bool {
        self.files.contains_key(WEIGHTS_FILE)
    }

    /// Whether it has settings and weights to start another job from.
    pub fn can_fork(&self) -> bool {
        self.has_weights() && self.can_resume()
    }

    /// Without a replay buffer, which does not last.
    pub fn bytes(&self) -> u64 {
        let lasting = self.files.iter().filter(|(name, _)| *name != REPLAY_FILE);
        let external = self.external.iter().map(|external| external.bytes);
        lasting.map(|(_, digest)| digest.bytes).chain(external).sum()
    }
}

/// Always finite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub metric: String,
    pub value: f64,
    pub higher_is_better: bool,
}

impl Score {
    /// Larger for the better of two scores of one job.
    pub fn merit(&self) -> f64 {
        if self.higher_is_better { self.value } else { -self.value }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:.3}", self.metric, self.value)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub bytes: u64,
    pub blake3: String,
}

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        Self { bytes: content.len() as u64, blake3: blake3::hash(content).to_string() }
    }

    pub(super) fn of_file(path: &Path) -> io::Result<Self> {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(File::open(path)?)?;
        Ok(Self { bytes: hasher.count(), blake3: hasher.finalize().to_string() })
    }
}

/// The first 16 hex digits of the manifest's BLAKE3 hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CheckpointId(String);

impl CheckpointId {
    const DIGITS: usize = 16;

    pub(super) fn of(manifest: &[u8]) -> Self {
        Self(blake3::hash(manifest).to_hex()[..Self::DIGITS].to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Enough to tell checkpoints apart on a screen, and accepted wherever an id is.
    pub fn short(&self) -> &str {
        &self.0[..8]
    }
}

impl TryFrom<String> for CheckpointId {
    type Error = anyhow::Error;

    fn try_from(id: String) -> anyhow::Result<Self> {
        let valid = id.len() == Self::DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        anyhow::ensure!(valid, "{id:?} is not a checkpoint id");
        Ok(Self(id))
    }
}

impl FromStr for CheckpointId {
    type Err = anyhow::Error;

    fn from_str(id: &str) -> anyhow::Result<Self> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// Enough to find a checkpoint without the catalog, and after the home has moved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointRef {
    pub id: CheckpointId,
    pub job: JobName,
    pub step: u64,
}

impl CheckpointRef {
    pub fn path(&self, home: &Home) -> PathBuf {
        home.run(&self.job).checkpoints_dir().join(format!("{}-{}", self.step, self.id))
    }

    /// Itself, or the same checkpoint under the name that its job has been given since.
    pub fn located(&self, home: &Home) -> Self {
        if self.path(home).exists() {
            return self.clone();
        }
        let folders = home.runs_dir().read_dir().into_iter().flatten().flatten();
        let jobs = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok());
        let holders =
            jobs.map(|job| Self { job, ..self.clone() }).filter(|other| other.path(home).exists());
        holders.min_by(|left, right| left.job.cmp(&right.job)).unwrap_or_else(|| self.clone())
    }
}

impl fmt::Display for CheckpointRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{} ({})", self.job, self.step, self.id.short())
    }
}
