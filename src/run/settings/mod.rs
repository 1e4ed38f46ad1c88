//! Settings, resolved once from preset, config.toml, environment and `--set` into a typed value.
//!
//! Every layer is a list of keys and their text. The text is parsed by the type that the key is
//! read as, so `1e3` is a count for `stop.updates` and the start of an id for `prior`.

mod choices;
mod decision;
mod document;
mod dqn;
mod dynamics;
mod exec;
mod layers;
mod reader;
mod schema;
mod shared;
mod slurm;
mod tasks;
mod unity;
mod unity_defaults;

use std::collections::BTreeMap;

pub use choices::Choices;
pub use decision::{Backprop, DecisionTask, DeepSolving, Domain, Hessian, Optimality, Patients};
pub use document::{Assignment, Origin};
pub use dqn::{DqnOptions, DqnTask, Misfit, Problem};
pub use dynamics::{DynamicsTask, Formula, GameChoice, Opening, Rule};
pub use exec::ExecTask;
pub use layers::{DEFAULT_PRESET, Layers, preset_names};
pub use schema::{Field, fields};
use serde::{Deserialize, Serialize};
pub use shared::{Data, Device, Env, Game, Guards, Precision, Restart, Saving, Shared, Stop};
pub use slurm::Slurm;
pub use tasks::{
    ClassifierTask, CloneTask, DemosTask, EvalTask, Gail, MixMatch, Network, Player, PpoTask,
    Protocol, Rate, Regularizer, Task, Testing, training_seeds,
};
pub use unity::{ResetParameter, Unity};

use self::reader::Reader;
use crate::{Kind, problems::Mdp};

pub const GUARD_COMMAND: &str = "guard.command";

/// A mistake in the user's settings. Programs exit with status 2 on it.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct SettingsError {
    pub origin: Origin,
    /// The setting at fault, where there is one, so that a form can point at it.
    pub key: Option<String>,
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Settings {
    kind: Kind,
    values: BTreeMap<String, String>,
    pub shared: Shared,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    kind: Kind,
    settings: BTreeMap<String, String>,
}

impl Settings {
    fn read(kind: Kind, reader: Reader) -> Result<Self, SettingsError> {
        let shared = Shared::read(&reader)?;
        let task = Task::read(kind, &reader, &shared)?;
        Ok(Self { kind, values: reader.into_values(), shared, task })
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
        Layers::stored(self.kind, &self.values).with(changes).job(self.kind)
    }

    /// Without `guard.command`, which is one of the job's [secrets](crate::secrets).
    pub fn shareable(&self) -> Self {
        let mut settings = self.clone();
        settings.values.remove(GUARD_COMMAND);
        settings.shared.guards.command = None;
        settings
    }

    pub(crate) fn set_guard_command(&mut self, command: String) {
        self.values.insert(GUARD_COMMAND.to_owned(), command.clone());
        self.shared.guards.command = Some(command);
    }

    /// Whether the job may start again unasked, after an end that was no fault of its own. A command
    /// starts from nothing and may overwrite its results, so only its user can allow that.
    pub fn may_run_again(&self) -> bool {
        self.kind != Kind::Exec || self.shared.restart.limit > 0
    }

    /// Whether the job queues for a GPU, here or in Slurm. A trainer opens CUDA only if so.
    pub fn wants_gpu(&self) -> bool {
        let Shared { device, slurm, gpu_memory_bytes, .. } = &self.shared;
        let asks_slurm = slurm.as_ref().and_then(Slurm::asks_for_gpus);
        match (&self.task, device) {
            (_, Some(Device::Cpu)) => false,
            (Task::Exec(_) | Task::Import, _) => *gpu_memory_bytes > 0 || asks_slurm == Some(true),
            (task, Some(Device::Cuda(_))) => task.runs_on_gpu(),
            (task, None) => task.runs_on_gpu() && asks_slurm != Some(false),
        }
    }

    /// Refuses a file of the user's that is missing, or does not go with the other settings.
    pub fn check_files(&self) -> anyhow::Result<()> {
        match &self.task {
            Task::Dqn(DqnTask { problem: Problem::File(path), options }) => {
                options.fit(Mdp::read(path)?.spaces())?;
            }
            Task::Dynamics(task) => task.check_game()?,
            task => drop(task.read_habits()?),
        }
        Ok(())
    }

    /// The keys that can be changed while the job runs.
    pub fn adjustable(&self) -> impl Iterator<Item = &'static str> {
        ["rate", "learning_rate", "kl_weight", "entropy_weight"]
            .into_iter()
            .filter(|&key| self.values.contains_key(key))
    }
}

impl From<Settings> for Stored {
    fn from(settings: Settings) -> Self {
        Self { kind: settings.kind, settings: settings.values }
    }
}

impl TryFrom<Stored> for Settings {
    type Error = SettingsError;

    fn try_from(stored: Stored) -> Result<Self, SettingsError> {
        Layers::stored(stored.kind, &stored.settings).job(stored.kind)
    }
}
