//! What travels over the socket: one JSON line for a request, and one for its reply.

mod caller;
mod checkpoint;
mod job;
mod machine;
mod pipeline;
mod request;

pub(crate) use caller::Caller;
pub use checkpoint::{CheckpointView, Pruning};
pub use job::{JobAction, JobState, JobView, Receipt, Schedule, SlurmView, Started, Usage};
pub use machine::{DiskView, GpuView, MachineView, SupervisorView};
pub use pipeline::{PhaseState, PhaseView, Phases, PipelineView};
pub(crate) use request::{
    Changes, Envelope, Member, Naming, PipelineOrder, Refusal, Request, Revision, Submission,
    SweepOrder,
};

/// Raised whenever a request or a reply changes shape.
pub const PROTOCOL: u32 = 4;

/// Room for the largest environment that a shell can pass on.
pub(crate) const MAX_REQUEST_BYTES: usize = 8 << 20;
