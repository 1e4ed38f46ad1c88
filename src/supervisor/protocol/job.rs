//! A job as clients see it, and what they can do to it.

use std::{fmt, path::PathBuf};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use strum::Display;
use towerctl_kinds::{Kind, PhaseName};
use towerctl_run::{Group, Inputs, JobName, Status, settings::Assignment};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    /// Waiting for GPU memory, disk space, its turn or Slurm, or to restart after a crash.
    #[default]
    Queued,
    Running,
    /// Asked to pause, park or stop, and not there yet.
    Pausing,
    /// Holding, with its processes and its memory.
    Paused,
    /// Saved and without processes, until it is resumed.
    Parked,
    Done,
    Stopped,
    Failed,
}

impl JobState {
    /// Whether the job has processes.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Running | Self::Pausing | Self::Paused)
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Stopped | Self::Failed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobView {
    pub name: JobName,
    pub kind: Kind,
    pub state: JobState,
    /// Why it waits, parked or failed, or what it has found, as a sentence.
    pub reason: Option<String>,
    /// When it entered this state.
    pub since: DateTime<Utc>,
    pub created: DateTime<Utc>,
    pub step: u64,
    /// The trainer's or the command's, while it lives on the supervisor's machine.
    pub pid: Option<u32>,
    pub slurm: Option<SlurmView>,
    pub dir: PathBuf,
    /// How its last process ended. A signal shows as 128 plus its number, as in a shell.
    pub exit_code: Option<i32>,
    /// Restarts after crashes, over its whole life.
    pub restarts: u64,
    pub archived: bool,
    pub phase: Option<PhaseName>,
    pub schedule: Schedule,
    pub group: Option<Group>,
    pub inputs: Inputs,
    /// The program and arguments of an `exec` job.
    pub command: Vec<String>,
    /// As in `after 50 updates or 2h`.
    pub stop_rule: String,
    /// The keys that [`JobAction::Adjust`] and [`JobAction::Extend`] take, with their present values.
    pub adjustable: Vec<Assignment>,
    /// Step and time of its newest checkpoint.
    pub saved_step: Option<u64>,
    pub saved_at: Option<DateTime<Utc>>,
    /// What the job last said. It outlives the process, so mind its `heartbeat`.
    pub status: Status,
    /// Of its whole process tree, while it lives.
    pub usage: Option<Usage>,
}

impl JobView {
    /// Whether `name` is the job's own or its group's.
    pub fn answers_to(&self, name: &JobName) -> bool {
        self.name == *name || self.group.as_ref().is_some_and(|group| group.name == *name)
    }

    /// A queued job about which nothing else is known.
    pub fn new(name: JobName, kind: Kind) -> Self {
        Self {
            name,
            kind,
            state: JobState::default(),
            reason: None,
            since: DateTime::default(),
            created: DateTime::default(),
            step: 0,
            pid: None,
            slurm: None,
            dir: PathBuf::new(),
            exit_code: None,
            restarts: 0,
            archived: false,
            phase: None,
            schedule: Schedule::default(),
            group: None,
            inputs: Inputs::new(),
            command: Vec::new(),
            stop_rule: String::new(),
            adjustable: Vec::new(),
            saved_step: None,
            saved_at: None,
            status: Status::default(),
            usage: None,
        }
    }
}

/// Which jobs a job waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// They must be done. A group stands for the jobs that it has when this one is queued.
    pub after: Vec<JobName>,
    /// The jobs of one queue run one at a time, oldest first.
    pub queue: Option<JobName>,
}

/// The job's present or last submission.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlurmView {
    pub id: u64,
    pub cluster: Option<String>,
    pub node: Option<String>,
}

impl fmt::Display for SlurmView {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "job {}", self.id)?;
        self.cluster.iter().try_for_each(|cluster| write!(formatter, " of cluster {cluster}"))?;
        self.node.iter().try_for_each(|node| write!(formatter, " on {node}"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// 100 is one core.
    pub cpu_percent: f64,
    /// Resident.
    pub memory_bytes: u64,
    /// `None` without a GPU, or where the driver does not tell.
    pub gpu_memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobAction {
    /// Hold, keeping all memory. An `exec` job's processes are frozen.
    Pause,
    /// Save, exit and free the GPU.
    Park,
    /// Go on from any state but done.
    Resume,
    /// Finish one more update, then hold.
    Step,
    Save,
    /// Save and finish.
    Stop,
    /// End its processes at once. Work since the last checkpoint is lost.
    Kill,
    /// Save, and count as done, so that its best checkpoint is its result.
    Finish,
    /// Change some of [`JobView::adjustable`].
    Adjust(Vec<Assignment>),
    /// Train a finished job on, with some of [`Kind::extendable`] changed.
    Extend(Vec<Assignment>),
    /// Show this metric for the job in listings.
    Headline {
        metric: String,
    },
    RestartWorker {
        id: usize,
    },
    /// Have the job write this worker's frames to its run directory. Ask again within
    /// [`FRAMES_LAST`](towerctl_run::Request::FRAMES_LAST) to keep them coming.
    Frames {
        worker: usize,
    },
    /// Mark a parked or finished job as one that listings leave out. Its files stay.
    Archive,
    Unarchive,
    /// Remove its run directory. Refused while it lives, and while one of its checkpoints is
    /// tagged, pinned or needed by another job.
    Delete,
}

/// The supervisor has passed an action on. The job may take a moment to follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// What is happening, as a sentence to show.
    pub message: String,
    /// The job has done it once its [`Status::met`] reaches this number.
    pub request: Option<u64>,
}

/// A job or a group was queued.
#[derive(Clone, Debug, PartialEq)]
pub struct Started {
    pub name: JobName,
    /// Flaws in its data that do not stop it.
    pub warnings: Vec<String>,
}

impl fmt::Display for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
