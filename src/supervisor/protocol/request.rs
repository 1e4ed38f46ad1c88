//! The requests, each with the type of its reply.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use towerctl_kinds::{Choices, PhaseName, Pipeline, Settings};
use towerctl_run::{Group, JobName, settings::Assignment};

use super::{
    Caller, JobAction, JobView, MachineView, Phases, PipelineView, Pruning, Schedule,
    SupervisorView,
};

/// This shape, [`Request::Shutdown`] and [`Refusal`] are the same in every version.
#[derive(Serialize, Deserialize)]
pub struct Envelope<T> {
    pub protocol: u32,
    pub request: T,
}

/// The reply is `{"Ok": value}` or `{"Err": refusal}`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// [`SupervisorView`].
    Identify,
    /// No reply: the connection ends with the process. Jobs go on.
    Shutdown,
    /// [`Changes`].
    Changes {
        since: Option<Revision>,
    },
    /// [`JobView`].
    Job {
        job: JobName,
    },
    /// The job's name.
    Submit(Box<Submission>),
    /// The group's name.
    Sweep(Box<SweepOrder>),
    /// Nothing.
    FinishImport {
        job: JobName,
    },
    /// Nothing.
    Pipeline(Box<PipelineOrder>),
    /// A receipt.
    Act {
        job: JobName,
        action: JobAction,
        /// With a resume or an extension, for a job whose own environment this home does not have.
        caller: Option<Box<Caller>>,
    },
    /// A list of checkpoints.
    Checkpoints {
        job: Option<JobName>,
    },
    /// A checkpoint, as for the next four.
    Find {
        reference: String,
    },
    Tag {
        reference: String,
        tag: String,
    },
    Untag {
        tag: String,
    },
    Pin {
        reference: String,
        pinned: bool,
    },
    Remove {
        reference: String,
    },
    /// A list of checkpoints.
    Prune {
        job: Option<JobName>,
        pruning: Pruning,
    },
}

impl Request {
    /// Whether it can be sent again when nobody knows if it arrived.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::Act { action, .. } => {
                matches!(action, JobAction::Pause | JobAction::Resume | JobAction::Frames { .. })
            }
            Self::Submit(_) | Self::Pipeline(_) | Self::Untag { .. } | Self::Remove { .. } => false,
            Self::Sweep(_) | Self::Shutdown => false,
            _ => true,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    Invalid(String),
    Failed(String),
}

/// Numbers of two supervisors cannot be compared, so a revision names its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub supervisor: SupervisorView,
    pub number: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Changes {
    pub revision: Revision,
    /// Whether `jobs` holds every job, and not only those that changed.
    pub complete: bool,
    pub jobs: Vec<JobView>,
    pub pipeline: PipelineView,
    pub machine: MachineView,
    pub checkpoints_revision: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Submission {
    pub naming: Naming,
    pub settings: Settings,
    pub command: Vec<String>,
    pub caller: Caller,
    pub schedule: Schedule,
    pub group: Option<Group>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SweepOrder {
    pub naming: Naming,
    pub members: Vec<Member>,
    pub parallel: Option<usize>,
    pub caller: Caller,
    pub schedule: Schedule,
}

/// One job of a sweep: its swept values, and what results from them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Member {
    pub values: Vec<Assignment>,
    pub settings: Settings,
    pub command: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    /// Refused if it is taken.
    Exact(JobName),
    /// This text, with a number after it if it is taken.
    Like(String),
}

impl Naming {
    pub fn chosen_or(chosen: Option<JobName>, stem: impl Into<String>) -> Self {
        chosen.map_or_else(|| Self::Like(stem.into()), Self::Exact)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipelineOrder {
    pub pipeline: Pipeline,
    pub phases: Phases,
    pub choices: BTreeMap<PhaseName, Choices>,
    pub settings: BTreeMap<PhaseName, Settings>,
    /// The data set is the user's, and has passed its check.
    pub own_data: bool,
    pub caller: Caller,
}
