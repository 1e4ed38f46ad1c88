//! A checkpoint as the catalog lists it.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use towerctl_kinds::{Checkpoint, Kind, Model};
use towerctl_run::{
    CheckpointRef, Home, Inputs, JobName,
    checkpoint::{Evaluation, Score},
};

/// Small enough to list by the thousand. [`CheckpointView::open`] reads the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointView {
    pub reference: CheckpointRef,
    pub kind: Kind,
    pub created: DateTime<Utc>,
    pub bytes: u64,
    pub model: Option<Model>,
    pub score: Option<Score>,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evaluations: Vec<Evaluation>,
    pub can_resume: bool,
    /// Where a user's program has saved it.
    pub external: Option<PathBuf>,
    /// `Previous` is the job's nearest earlier checkpoint that is still kept.
    pub parents: Inputs,
    /// Whether `JOB:best` names it.
    pub best: bool,
    pub tags: Vec<String>,
    pub pinned: bool,
    /// The jobs that need it, to run or to load their checkpoints. They keep it from removal.
    pub dependants: Vec<JobName>,
}

impl CheckpointView {
    /// Larger for the better of a job's checkpoints, and least for one without a score.
    pub(crate) fn merit(&self) -> f64 {
        self.score.as_ref().map_or(f64::MIN, Score::merit)
    }

    /// The manifest, with the settings and the list of files.
    pub fn open(&self, home: &Home) -> anyhow::Result<Checkpoint> {
        Checkpoint::open(home, &self.reference)
    }
}

impl From<&Checkpoint> for CheckpointView {
    /// What a checkpoint says about itself, without what only the catalog knows.
    fn from(checkpoint: &Checkpoint) -> Self {
        let manifest = &checkpoint.manifest;
        Self {
            reference: checkpoint.reference(),
            kind: manifest.contents.kind,
            created: manifest.created,
            bytes: manifest.bytes(),
            model: manifest.contents.model,
            score: manifest.score.clone(),
            evaluations: Vec::from_iter(manifest.evaluation.clone()),
            can_resume: manifest.can_resume(),
            external: manifest.external.as_ref().map(|external| external.path.clone()),
            parents: manifest.parents.clone(),
            best: false,
            tags: Vec::new(),
            pinned: false,
            dependants: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pruning {
    /// Only say what would go.
    Preview,
    Remove,
}
