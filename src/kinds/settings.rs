//! One job's settings, resolved into typed values that nothing checks again.

use std::collections::BTreeMap;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use towerctl_run::{
    RunDir, files,
    settings::{Assignment, Device, KeyGroup, Reader, SettingsError, Shared, Slurm, Stored},
};

use crate::{DataUse, Kind, Layers, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Settings {
    kind: Kind,
    values: BTreeMap<String, String>,
    pub shared: Shared,
    pub task: Task,
}

impl Settings {
    pub(crate) fn read(kind: Kind, reader: &Reader) -> Result<Self, SettingsError> {
        let shared = Shared::read(reader)?;
        let task = (kind.spec().read)(reader)?;
        let mut values = reader.values();
        // Some kinds play the tower only as one of their problems.
        if task.needs().game.is_none() {
            values.retain(|key, _| !key.starts_with("env."));
        }
        Ok(Self { kind, values, shared, task })
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Every key with its text, as `--set` would take it.
    pub fn values(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    /// Each key that `other` has another text for, with this text and that one.
    pub fn differences<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
        self.values.iter().filter_map(|(key, text)| {
            let theirs = other.values.get(key).filter(|&theirs| theirs != text)?;
            Some((key.as_str(), text.as_str(), theirs.as_str()))
        })
    }

    /// A copy with some values changed, checked like any other settings.
    pub fn with(&self, changes: &[Assignment]) -> Result<Self, SettingsError> {
        Layers::stored(&self.values).with(changes).job(self.kind)
    }

    /// Whether the job may start again unasked, after an end that was no fault of its own. A command
    /// may start from nothing and overwrite its results, so only its user can allow that.
    pub fn may_run_again(&self) -> bool {
        let Task::Exec(task) = &self.task else { return true };
        self.shared.restart.limit > 0 || task.resume_arguments.is_some()
    }

    /// The number of cards that a command has asked for, if it has.
    pub fn gpu_count(&self) -> Option<usize> {
        let Task::Exec(task) = &self.task else { return None };
        task.gpu_count
    }

    /// Whether the job queues for a GPU, here or in Slurm. A trainer opens CUDA only if so.
    pub fn wants_gpu(&self) -> bool {
        let Shared { device, slurm, gpu_memory_bytes, .. } = &self.shared;
        let asks_slurm = slurm.as_ref().and_then(Slurm::asks_for_gpus);
        match (&self.task, device) {
            (_, Some(Device::Cpu)) => false,
            _ if let Some(count) = self.gpu_count() => count > 0,
            (Task::Exec(_), _) => *gpu_memory_bytes > 0 || asks_slurm == Some(true),
            (task, Some(Device::Cuda(_))) => task.needs().gpu,
            (Task::Dqn(dqn), None) if dqn.is_tiny() => asks_slurm == Some(true),
            (task, None) => task.needs().gpu && asks_slurm != Some(false),
        }
    }

    /// On the fullest of the disks that the job writes to.
    pub fn free_bytes(&self, run: &RunDir) -> Option<u64> {
        let mut folders = vec![run.path().to_owned()];
        if self.task.needs().data == DataUse::Writes {
            folders.extend([run.home().recordings_dir(), run.home().labels_dir()]);
        }
        folders.iter().filter_map(|folder| files::free_bytes(folder).ok()).min()
    }
}

impl AsRef<Shared> for Settings {
    fn as_ref(&self) -> &Shared {
        &self.shared
    }
}

impl From<Settings> for Stored {
    fn from(settings: Settings) -> Self {
        Self { kind: settings.kind.to_string(), settings: settings.values }
    }
}

impl TryFrom<Stored> for Settings {
    type Error = anyhow::Error;

    fn try_from(Stored { kind, settings }: Stored) -> anyhow::Result<Self> {
        let kind =
            kind.parse().ok().with_context(|| format!("this release has no kind {kind:?}"))?;
        Ok(Layers::stored(&settings).job(kind)?)
    }
}
