//! What a worker notes of its episode, so that the episode can be shown again.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use towerctl_run::{
    Episode,
    replays::{Ending, Replay},
};

use super::Start;
use crate::{Action, Frame, Observation};

/// Ten seconds of play.
const ENDING_FRAMES: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Trail {
    pub start: Start,
    pub floor: u32,
    pub actions: Vec<Action>,
    /// Of the frames so far, on the built-in tower.
    checksum: Option<u32>,
    /// Of Unity's game, each with its reward.
    #[serde(skip)]
    latest: VecDeque<(Observation, f32)>,
}

impl Trail {
    pub fn new(start: Start, is_deterministic: bool) -> Self {
        let checksum = is_deterministic.then_some(0);
        Self { start, floor: start.floor, checksum, ..Self::default() }
    }

    pub fn see(&mut self, observation: &Observation) {
        self.floor = observation.floor;
        self.checksum = self.checksum.map(|earlier| observation.frame.checksum_after(earlier));
    }

    /// For a game whose actions may not lead to the same frames again.
    pub fn keep(&mut self, observation: &Observation, reward: f32) {
        if self.latest.len() == ENDING_FRAMES {
            self.latest.pop_front();
        }
        self.latest.push_back((observation.clone(), reward));
    }

    pub fn replay(&self, episode: &Episode) -> Replay {
        let observations = || self.latest.iter().map(|(observation, _)| observation);
        let ending = (!self.latest.is_empty()).then(|| Ending {
            rewards: self.latest.iter().map(|&(_, reward)| reward).collect(),
            floors: observations().map(|observation| observation.floor).collect(),
            png: Frame::strip_to_png(observations().map(|observation| &observation.frame)),
        });
        let actions = self.actions.iter().map(|action| action.index()).collect();
        Replay { episode: episode.clone(), actions, checksum: self.checksum, ending }
    }
}
