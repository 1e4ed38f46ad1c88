//! A pipeline's phases as clients see them.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use strum::Display;
use towerctl_kinds::{Choices, Phase, PhaseName};
use towerctl_run::{CheckpointRef, Inputs, JobName};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PipelineView {
    /// The user's file. `None` for the recipe.
    pub file: Option<PathBuf>,
    pub phases: Vec<PhaseView>,
    /// The preset that it was last run with.
    pub preset: Option<String>,
    /// What each phase's next job is made with. Empty until the pipeline has been run.
    pub choices: BTreeMap<PhaseName, Choices>,
    /// The same for the pipelines that were run before this one, by file. The recipe's is empty.
    pub shelved: BTreeMap<PathBuf, BTreeMap<PhaseName, Choices>>,
    /// `pipeline.json` cannot be read, so the choices are not known.
    pub is_lost: bool,
    /// Why the last run ended before its last phase.
    pub halted: Option<String>,
}

impl PipelineView {
    /// Whether a phase is running or is yet to start by itself.
    pub fn is_active(&self) -> bool {
        self.phases.iter().any(|phase| phase.pending || phase.state == PhaseState::Running)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseView {
    pub phase: PhaseName,
    pub definition: Phase,
    pub state: PhaseState,
    /// Why it is blocked or stale, or what else there is to know.
    pub reason: Option<String>,
    /// It starts by itself once the phases before it are done, unless it is done by then.
    pub pending: bool,
    /// Its newest job, or else the job that made its result.
    pub job: Option<JobName>,
    /// What that job reads. Without a job, what one would read now.
    pub inputs: Inputs,
    /// The checkpoint that holds its tag.
    pub result: Option<CheckpointRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PhaseState {
    Ready,
    /// Its job is not finished. That job may be queued, paused or parked.
    Running,
    Done,
    Blocked,
    /// Done, but an input has changed since.
    Stale,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phases {
    /// Every phase that is not done, each as soon as it can start.
    Remaining,
    /// This phase now, even if it is done.
    Only(PhaseName),
}

impl Phases {
    pub fn covers(&self, phase: &PhaseName) -> bool {
        match self {
            Self::Remaining => true,
            Self::Only(only) => only == phase,
        }
    }
}
