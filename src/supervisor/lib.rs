//! The supervisor, which queues and watches one home's jobs, and the [`Client`] that talks to it.
//!
//! Curves, logs, events, live frames and manifests never pass through it: read them from the
//! job's [`RunDir`](towerctl_run::RunDir).

#[macro_use]
mod log;

mod catalog;
mod client;
mod daemon;
mod error;
mod keeper;
mod launch;
mod machine;
mod process;
mod programs;
mod protocol;
mod shutdown;
mod slurm;
mod socket;

pub use client::{Client, GroupOrder, Overview, PipelineStarted, WhichPipeline};
pub use daemon::{Mode, supervise};
pub use error::Error;
pub use keeper::{StartedBy, keep};
pub use programs::trainer_command;
pub use protocol::{
    CheckpointView, DiskView, GpuView, JobAction, JobState, JobView, MachineView, PROTOCOL,
    PhaseState, PhaseView, Phases, PipelineView, Pruning, Receipt, Schedule, SlurmView, Started,
    SupervisorView, Usage,
};
