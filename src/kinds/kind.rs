//! The list of kinds, and what each has to say about itself.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};
use towerctl_run::{
    Home,
    settings::{Field, KeyGroup, Read, Reader, Shared, Stop},
};

use crate::{
    ClassifierTask, CloneTask, Data, DecisionTask, DemosTask, DqnTask, DynamicsTask, Env, EvalTask,
    ExecTask, Footprint, Game, ModelRole, PpoTask, Rate, decision, dqn, dynamics, exec,
    inputs::Reads, recipe,
};

#[rustfmt::skip]
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Demos,
    Classifier,
    Clone,
    Finetune,
    Ppo,
    Gail,
    Eval,
    Dqn,
    DecisionFocused,
    Dynamics,
    /// A command of the user's.
    Exec,
    /// Weights or a log brought from elsewhere. It never runs.
    Import,
}

/// A job's own settings.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Demos(DemosTask),
    Classifier(ClassifierTask),
    Clone(CloneTask),
    /// Also a fine-tune, and GAIL.
    Ppo(PpoTask),
    Eval(EvalTask),
    Dqn(DqnTask),
    DecisionFocused(DecisionTask),
    Dynamics(DynamicsTask),
    Exec(ExecTask),
    Import,
}

impl Kind {
    pub(crate) fn spec(self) -> &'static Spec {
        match self {
            Self::Demos => &recipe::DEMOS,
            Self::Classifier => &recipe::CLASSIFIER,
            Self::Clone => &recipe::CLONE,
            Self::Finetune => &recipe::FINETUNE,
            Self::Ppo => &recipe::PPO,
            Self::Gail => &recipe::GAIL,
            Self::Eval => &recipe::EVAL,
            Self::Dqn => &dqn::SPEC,
            Self::DecisionFocused => &decision::SPEC,
            Self::Dynamics => &dynamics::SPEC,
            Self::Exec => &exec::EXEC,
            Self::Import => &exec::IMPORT,
        }
    }
}

impl Task {
    pub(crate) fn workload(&self) -> &dyn Workload {
        match self {
            Self::Demos(task) => task,
            Self::Classifier(task) => task,
            Self::Clone(task) => task,
            Self::Ppo(task) => task,
            Self::Eval(task) => task,
            Self::Dqn(task) => task,
            Self::DecisionFocused(task) => task,
            Self::Dynamics(task) => task,
            Self::Exec(_) | Self::Import => &exec::External,
        }
    }

    pub fn needs(&self) -> Needs<'_> {
        self.workload().needs()
    }

    /// Refuses a job whose data, game or files are missing or broken. Otherwise returns warnings.
    pub fn check(&self, home: &Home) -> Result<Vec<String>> {
        self.workload().check(home)
    }
}

/// What holds for every job of a kind. Lists of keys take a prefix such as `stop.` for all below it.
pub(crate) struct Spec {
    pub summary: &'static str,
    pub fields: fn() -> Vec<Field>,
    /// Those of `fields` that this kind has no use for.
    pub omitted: &'static [&'static str],
    /// The keys of [`Shared`] that it uses beside [`SUPERVISED`].
    pub shared: &'static [&'static [&'static str]],
    /// The keys that people change most, beside [`COMMON`]. A form opens on them.
    pub common: &'static [&'static str],
    /// The keys that can be changed while it runs, beside the stop rule.
    pub adjustable: &'static [&'static str],
    /// The key that says when it has nothing left to do, if one does.
    pub length: Option<&'static str>,
    /// The key that says what the job works on, and the values that presets can have a table for.
    pub subject: Option<Subject>,
    /// Which of the recipe's networks its checkpoints hold.
    pub trains: Option<ModelRole>,
    pub read: fn(&Reader) -> Read<Task>,
}

type Subject = (&'static str, fn() -> Vec<&'static str>);

/// What people change on a job of any kind that has it.
const COMMON: &[&str] = &["stop.updates", "stop.time", "device", "seed"];
/// What the supervisor does for any job.
const SUPERVISED: &[&str] = &[
    "stop.updates",
    "stop.time",
    "tensorboard",
    "restart.",
    "launcher",
    "slurm.",
    "guard.disk",
    "guard.command",
];
/// What the training loop does for any algorithm.
pub(crate) const LOOP: &[&str] = &["seed", "threads", "checkpoint.", "guard.stall"];
pub(crate) const GPU: &[&str] = &["device", "precision", "gpu.memory"];
/// For an algorithm that has weights to start from, and a score on a test.
pub(crate) const TESTED: &[&str] = &["from", "stop.patience", "guard.plateau"];

/// What depends on a job's own settings.
pub(crate) trait Workload {
    fn needs(&self) -> Needs<'_>;

    /// As [`Task::check`].
    fn check(&self, home: &Home) -> Result<Vec<String>>;

    /// `None` for a job with no buffer or rollout. `problem` is the user's file, or the job's copy.
    fn footprint(&self, problem: Option<&Path>) -> Result<Option<Footprint>>;
}

pub struct Needs<'a> {
    /// Whether it could use a GPU.
    pub gpu: bool,
    /// `None` for a job that learns nothing, or has a schedule of its own.
    pub rate: Option<Rate>,
    pub(crate) checkpoints: Reads<'a>,
    /// The tower that it plays, or whose frames it learns from.
    pub game: Option<Game>,
    /// How it plays that tower, if it does.
    pub env: Option<&'a Env>,
    pub data: DataUse<'a>,
    /// A file of the user's, of which the job keeps a copy.
    pub problem_file: Option<&'a Path>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DataUse<'a> {
    None,
    Reads(&'a Data, &'static [DataSet]),
    Writes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DataSet {
    Labels,
    Recordings,
}

impl DataSet {
    /// The folder that is read, and the one that new jobs prefer once it holds anything.
    pub fn folders(self, data: &Data, home: &Home) -> (PathBuf, Option<PathBuf>) {
        match self {
            Self::Labels => {
                (data.labels_dir(home), data.labels.is_none().then(|| home.own_labels_dir()))
            }
            Self::Recordings => (
                data.recordings_dir(home),
                data.recordings.is_none().then(|| home.own_recordings_dir()),
            ),
        }
    }
}

impl Kind {
    /// The kinds that `towerctl-train` runs, which are the ones that `start` offers.
    pub fn startable() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|kind| !matches!(kind, Self::Exec | Self::Import))
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn summary(self) -> &'static str {
        self.spec().summary
    }

    /// The setting that says what the job works on. Presets have a table for each of its values.
    pub fn subject_key(self) -> Option<&'static str> {
        self.spec().subject.map(|(key, _)| key)
    }

    pub fn trains(self) -> Option<ModelRole> {
        self.spec().trains
    }

    /// The settings that people change most.
    pub fn common(self) -> Vec<&'static str> {
        self.taken_of(self.spec().common.iter().chain(COMMON))
    }

    /// The settings that can be changed while it runs.
    pub fn adjustable(self) -> Vec<&'static str> {
        self.taken_of(self.spec().adjustable.iter().chain(&Stop::KEYS))
    }

    /// The setting that says when it has nothing left to do, if one does.
    pub fn length_key(self) -> Option<&'static str> {
        self.spec().length
    }

    /// The settings that `extend` can change. None, for a kind that cannot be extended.
    pub fn extendable(self) -> Vec<&'static str> {
        if matches!(self, Self::Eval | Self::Exec | Self::Import) {
            return Vec::new();
        }
        let lengths = self.spec().length.iter().chain(&Stop::KEYS);
        self.taken_of(lengths.chain(self.spec().adjustable))
    }

    /// Whether its checkpoints hold a model, and not only its place in its work.
    pub fn saves_models(self) -> bool {
        !matches!(self, Self::Demos | Self::Eval | Self::Dynamics)
    }

    fn taken_of<'a>(self, keys: impl Iterator<Item = &'a &'static str>) -> Vec<&'static str> {
        let fields = self.fields();
        keys.copied().filter(|&key| fields.iter().any(|field| field.key == key)).collect()
    }

    /// Every setting that a job of this kind can take: its own, then the shared ones.
    pub fn fields(self) -> Vec<Field> {
        let spec = self.spec();
        let lists = |keys: &[&str], field: &Field| {
            keys.iter()
                .any(|&key| key == field.key || (key.ends_with('.') && field.key.starts_with(key)))
        };
        let own = (spec.fields)().into_iter().filter(|field| !lists(spec.omitted, field));
        let is_used = |field: &Field| {
            lists(SUPERVISED, field) || spec.shared.iter().any(|keys| lists(keys, field))
        };
        own.chain(Shared::fields().into_iter().filter(is_used)).collect()
    }
}
