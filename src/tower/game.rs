//! What a game reports after a reset or a step, be it the built-in tower or Unity's.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::Frame;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// With the bars drawn.
    pub frame: Frame,
    pub keys: u8,
    /// In ticks, of which a step takes 5.
    pub time_left: i32,
    /// Counted from 0.
    pub floor: u32,
}

impl Observation {
    /// Stands in for a game that has shown nothing.
    pub fn blank(floor: u32) -> Self {
        Self { frame: Frame::black(), keys: 0, time_left: 0, floor }
    }
}

/// Why an episode ended.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum End {
    TimeOut,
    /// Into a pit.
    Fell,
    Hazard,
    /// A robot, or its shot.
    Robot,
    /// The last floor is cleared.
    Finished,
    /// The Unity game does not say how an agent died.
    Unknown,
}

/// The outcome of one action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub observation: Observation,
    pub reward: f32,
    pub end: Option<End>,
}
