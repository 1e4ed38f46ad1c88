//! The run directory, which is the whole interface to a job, and the settings that describe one.
//!
//! The supervisor writes [`Control`]; the job writes [`Status`], its logs and its checkpoints.
//! Nothing here needs the supervisor or libtorch, so every program can read a run.

pub mod alert;
pub mod capacity;
pub mod checkpoint;
mod control;
mod episode;
mod event;
pub mod files;
mod footprint;
mod group;
mod home;
mod inputs;
pub mod jsonl;
mod kind;
mod log_line;
mod metrics;
mod name;
pub mod problems;
mod reserve;
mod run_dir;
pub mod secrets;
pub mod settings;
mod status;
mod tensorboard;
mod watch;

pub use checkpoint::{Checkpoint, CheckpointId, CheckpointRef};
pub use control::{Control, NumberedRequest, Request, Wanted};
pub use episode::Episode;
pub use event::{Event, EventKind, Level};
pub use footprint::Footprint;
pub use group::{Group, Sweep, mean_and_error};
pub use home::Home;
pub use inputs::{InputError, Inputs, Role, resolve_inputs};
pub use kind::{Kind, Phase};
pub use log_line::LogParser;
pub use metrics::{MetricLine, Number};
pub use name::{BadName, JobName};
pub use reserve::SPARE_SUFFIX;
pub use run_dir::{Exit, RunDir, RunFile};
pub use settings::Settings;
pub use status::{Activity, Failure, LiveFrame, Status, WorkerState, WorkerStatus};
pub use tensorboard::TensorBoard;
pub use watch::FolderWatch;
