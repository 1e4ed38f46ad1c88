//! `events.jsonl`: what happened to a job, in sentences to read in the morning.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: DateTime<Utc>,
    pub step: u64,
    pub kind: EventKind,
    pub text: String,
    /// Facts for programs, such as a restarted worker's seed, floor and actions.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub details: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Started,
    /// Started again from a checkpoint.
    Resumed,
    Paused,
    Unpaused,
    Parked,
    Stopped,
    Done,
    Failed,
    Crashed,
    Checkpoint,
    /// A checkpoint with the job's best score so far.
    Best,
    Adjusted,
    WorkerRestarted,
    Note,
    Warning,
    /// A guard tripped. `details.rule` names it.
    Alert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Info,
    Warning,
    Alert,
}

impl Event {
    pub fn new(kind: EventKind, step: u64, text: impl Into<String>) -> Self {
        Self { time: Utc::now(), step, kind, text: text.into(), details: Map::new() }
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.details.insert(name.to_owned(), value.into());
        self
    }

    pub fn level(&self) -> Level {
        match self.kind {
            EventKind::Alert | EventKind::Failed | EventKind::Crashed => Level::Alert,
            EventKind::Warning | EventKind::WorkerRestarted => Level::Warning,
            _ => Level::Info,
        }
    }
}
