//! The run directory, which is the whole interface to a job, its checkpoints, and the
//! settings engine. It names no kind of job and no game.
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
mod group;
mod home;
pub mod jsonl;
mod metrics;
mod name;
pub mod process;
pub mod python_json;
pub mod replays;
mod reserve;
mod run_dir;
mod run_file;
pub mod secrets;
pub mod settings;
mod statistics;
mod status;
mod tensorboard;
mod watch;

pub use checkpoint::{Checkpoint, CheckpointId, CheckpointRef, Inputs, Role};
pub use control::{Control, NumberedRequest, Request, SettingValue, Wanted};
pub use episode::Episode;
pub use event::{Event, EventKind, Level};
pub use group::{Group, Sweep};
pub use home::Home;
pub use metrics::{Marker, MetricLine, Number, Source, whole_number};
pub use name::{BadName, JobName};
pub use reserve::SPARE_SUFFIX;
pub use run_dir::{Exit, RunDir};
pub use run_file::RunFile;
pub use statistics::{mean_and_error, mean_and_margin, student_95};
pub use status::{Activity, Failure, LiveFrame, Status, WorkerState, WorkerStatus};
pub use tensorboard::{TensorBoard, record_checksum};
pub use watch::FolderWatch;
