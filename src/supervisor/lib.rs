//! The supervisor, which queues and watches one home's jobs, and the [`Client`] that talks to it.
//!
//! Curves, logs, events, live frames and manifests never pass through it: read them from the
//! job's [`RunDir`](towerctl_run::RunDir).

mod client;
mod error;
mod programs;
mod protocol;
mod socket;

pub use client::{Client, Overview};
pub use error::Error;
pub use programs::trainer_program;
pub use protocol::{
    CheckpointView, DiskView, GpuView, JobAction, JobState, JobView, MachineView, PROTOCOL,
    PhaseState, PhaseView, Phases, PipelineView, Pruning, Receipt, Started, SupervisorView, Usage,
};
