//! `episodes.jsonl`: one line for each episode played.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub time: DateTime<Utc>,
    /// The update in which it ended.
    pub step: u64,
    pub worker: usize,
    pub seed: u32,
    pub start_floor: u32,
    /// The floor reached.
    pub floor: u32,
    /// The game's own reward, without bonuses.
    pub reward: f32,
    pub steps: u64,
    /// Why it ended, as in `time_out`, or [`Episode::CUT`].
    pub end: String,
}

impl Episode {
    /// The episode was broken off, so it says nothing about the agent and joins no statistic.
    pub const CUT: &str = "cut";

    /// One that has had no step yet.
    pub fn beginning(worker: usize, seed: u32, floor: u32) -> Self {
        let (time, end) = (Utc::now(), String::new());
        Self { time, step: 0, worker, seed, start_floor: floor, floor, reward: 0.0, steps: 0, end }
    }

    pub fn is_cut(&self) -> bool {
        self.end == Self::CUT
    }
}

impl fmt::Display for Episode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { worker, seed, start_floor, floor, reward, steps, end, .. } = self;
        write!(
            formatter,
            "worker {worker}  seed {seed}  floor {start_floor} -> {floor}  \
             reward {reward:.1}  {steps} steps  {end}"
        )
    }
}
