//! `control.json`: what the supervisor asks of a job.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub wanted: Wanted,
    /// Oldest first. The job reports the last one that it met in [`Status::met`](crate::Status).
    pub requests: Vec<NumberedRequest>,
    last_number: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wanted {
    #[default]
    Running,
    /// Hold at the next game step or minibatch, keeping all memory.
    Paused,
    /// Save and exit, to be resumed.
    Parked,
    /// Save and exit for good.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NumberedRequest {
    pub number: u64,
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Finish one update while paused.
    Step,
    /// Write a checkpoint of the last finished update.
    Save,
    RestartWorker {
        id: usize,
    },
    /// Change one of the adjustable settings from the next update on.
    Adjust {
        key: String,
        value: SettingValue,
    },
    /// Publish this worker's [`LiveFrame`](crate::LiveFrame) for [`Request::FRAMES_LAST`].
    Frames {
        worker: usize,
    },
}

/// The new value of a setting. It is stored as a number where it is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SettingValue {
    Number(f64),
    Text(String),
}

impl From<&str> for SettingValue {
    fn from(text: &str) -> Self {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.map_or_else(|| Self::Text(text.to_owned()), Self::Number)
    }
}

impl fmt::Display for SettingValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

impl Request {
    /// Short, so that a viewer who goes away stops costing anything.
    pub const FRAMES_LAST: std::time::Duration = std::time::Duration::from_secs(5);
}

impl Control {
    /// Adds a request and returns its number. Drops those up to `met`, which the job has done.
    pub fn ask(&mut self, request: Request, met: u64) -> u64 {
        self.requests.retain(|earlier| earlier.number > met);
        self.last_number = self.last_number.max(met) + 1;
        self.requests.push(NumberedRequest { number: self.last_number, request });
        self.last_number
    }
}
