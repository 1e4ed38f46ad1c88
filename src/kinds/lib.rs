//! The kinds of job. Each is a module with its settings, its checks and what it needs to run.
//!
//! Nothing here loads libtorch, so a job is checked before it starts, and by any program.

mod adjustment;
mod choices;
mod decision;
mod dqn;
mod dynamics;
mod exec;
mod footprint;
mod inputs;
mod kind;
mod layers;
mod model;
mod pipeline;
pub mod problems;
mod rate;
mod recipe;
mod settings;

pub use adjustment::adjust;
pub use choices::Choices;
pub use decision::{
    AuthorsWay, Backprop, DecisionTask, Domain, Hessian, Optimality, Patients, Solving,
    TabularMethod,
};
pub use dqn::{DqnOptions, DqnTask, Misfit, Problem};
pub use dynamics::{DynamicsTask, Formula, GameChoice, Opening, Rule};
pub use exec::{CurveSettings, ExecTask, Logdir};
pub use footprint::Footprint;
pub use inputs::{InputError, resolve_inputs};
pub use kind::{DataSet, DataUse, Kind, Needs, Task};
pub use layers::{DEFAULT_PRESET, LARGE_GPU_BYTES, Layers, preset_names};
pub use model::{Contents, ImportedWeights, Layer, Model, ModelRole, Network, export};
pub use pipeline::{Phase, PhaseName, Pipeline};
pub use rate::Rate;
pub use recipe::{
    ClassifierTask, CloneTask, DemosTask, EvalTask, Gail, HeldOut, MixMatch, Play, Player, PpoTask,
    Protocol, Regularizer, Testing, training_seeds, unusual_rules,
};
pub use settings::Settings;
pub use towerctl_tower::settings::{Data, Env, Game};

pub type RunFile = towerctl_run::RunFile<Settings>;
pub type Checkpoint = towerctl_run::Checkpoint<Contents>;
pub type Manifest = towerctl_run::checkpoint::Manifest<Contents>;
