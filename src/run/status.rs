//! `status.json` and `live.json`: what a job says it is doing.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Number, settings::Elapsed};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// When this was written: about once a second, while paused too.
    pub heartbeat: DateTime<Utc>,
    pub pid: u32,
    pub activity: Activity,
    pub failure: Option<Failure>,
    /// Why it parked unasked, or what went wrong as it left.
    pub farewell: Option<String>,
    /// What a job that is done has found, where its metrics cannot say that.
    pub conclusion: Option<String>,
    /// Finished updates.
    pub step: u64,
    /// Number of the last request that was met.
    pub met: u64,
    /// As in `cuda:0`. Empty for a job that runs no network.
    pub device: String,
    /// Time spent training over all launches, pauses left out.
    pub active_seconds: f64,
    /// What `stop.patience` counts.
    pub tests_since_best: u64,
    /// From 0 to 1, toward the nearest stop rule.
    pub progress: Option<f64>,
    pub seconds_left: Option<f64>,
    /// The latest value of every metric.
    pub metrics: BTreeMap<String, Number>,
    /// For the metrics that are means over episodes, how many stand behind the latest value.
    pub sample_sizes: BTreeMap<String, usize>,
    /// The metrics that best tell whether the job is learning, the headline first.
    pub featured: Vec<String>,
    /// Share of recent time, from 0 to 1, by what it was spent on.
    pub time_shares: BTreeMap<String, f64>,
    pub workers: Vec<WorkerStatus>,
}

impl Status {
    pub fn elapsed(&self) -> Elapsed {
        Elapsed {
            updates: self.step,
            time: Duration::try_from_secs_f64(self.active_seconds).unwrap_or_default(),
            tests_since_best: self.tests_since_best,
        }
    }
}

/// The last four are written just before the process exits. Any other exit is a crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    #[default]
    Starting,
    Running,
    Paused,
    /// Asked to, or on SIGTERM, or short of disk.
    Parked,
    Stopped,
    Done,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// Whether starting again from the last checkpoint could help.
    pub retry: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerStatus {
    pub id: usize,
    /// `None` for the built-in tower, which runs inside the trainer.
    pub pid: Option<u32>,
    pub state: WorkerState,
    pub restarts: u64,
    pub seed: u32,
    pub start_floor: u32,
    pub floor: u32,
    pub steps_per_second: f64,
    pub seconds_since_step: f64,
    pub memory_bytes: Option<u64>,
}

/// Worst first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkerState {
    Restarting,
    #[default]
    Starting,
    Running,
}

/// What one worker's agent sees and thinks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveFrame {
    pub time: DateTime<Utc>,
    pub worker: usize,
    /// RGB, row by row.
    pub pixels: Vec<u8>,
    /// Width and height.
    #[serde(default = "size_when_unstated")]
    pub size: (u16, u16),
    /// The classifier's probability of each label.
    pub labels: Vec<f32>,
    /// The policy's probability of each of its actions.
    pub actions: Vec<f32>,
    pub value: f32,
    #[serde(default)]
    pub label_names: Vec<String>,
    #[serde(default)]
    pub action_names: Vec<String>,
}

/// A trainer that is older than the field may still be running.
fn size_when_unstated() -> (u16, u16) {
    (84, 84)
}
