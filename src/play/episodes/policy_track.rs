//! What a policy makes of each frame of a replay, worked out as the frames are looked at.

use std::collections::HashMap;

use anyhow::Result;
use towerctl_tower::{
    Frame,
    model_link::{MEMORY_STEPS, ModelLink, PolicyChoice, PolicyReply, PolicyRequest},
};

use super::Playback;

pub struct PolicyTrack {
    model: ModelLink,
    /// The names of the low policy, and of the tail with the floor from which it acts.
    low: String,
    tail: Option<(String, u32)>,
    is_blind: bool,
    replies: HashMap<usize, PolicyReply>,
    /// The steps that the model has seen in a row.
    seen: std::ops::Range<usize>,
}

impl PolicyTrack {
    /// A blind policy is shown black frames, as it was when it played.
    pub fn new(model: ModelLink, low: String, tail: Option<(String, u32)>, is_blind: bool) -> Self {
        Self { model, low, tail, is_blind, replies: HashMap::new(), seen: 0..0 }
    }

    /// For another episode.
    pub(super) fn forget(&mut self) {
        self.replies.clear();
        self.seen = 0..0;
    }

    pub(super) fn reply(&self, step: usize) -> Option<&PolicyReply> {
        self.replies.get(&step)
    }

    pub(super) fn name_on(&self, floor: u32) -> &str {
        self.tail_on(floor).unwrap_or(&self.low)
    }

    /// Whether [`Self::advance`] leads to a reply for `step` that it lacks. Early in the frames kept
    /// of Unity's game, too little is known of what the policy remembered.
    pub(super) fn owes(&self, playback: &Playback, step: usize) -> bool {
        !self.replies.contains_key(&step) && warm_up_from(step) >= playback.first_step()
    }

    /// Shows the model one more frame on the way to `step`.
    pub(super) fn advance(&mut self, playback: &Playback, step: usize) -> Result<()> {
        let needed = warm_up_from(step);
        // From further back, so that stepping backward finds its replies ready.
        let start = needed.saturating_sub(MEMORY_STEPS / 2).max(playback.first_step());
        if self.seen.start > needed || !(start..=step).contains(&self.seen.end) {
            self.seen = start..start;
        }
        let next = self.seen.end;
        let moment = playback.moment(next);
        let action = self.seen.clone().last().and_then(|before| playback.action(before));
        let reply = self.model.decide(PolicyRequest {
            frame: if self.is_blind { Frame::black() } else { playback.frame(next) },
            after: action.map(|action| (action, moment.reward)),
            policy: self.tail_on(moment.floor).map_or(PolicyChoice::Low, |_| PolicyChoice::Tail),
        })?;
        if self.seen.start <= warm_up_from(next) {
            self.replies.insert(next, reply);
        }
        self.seen.end += 1;
        Ok(())
    }

    fn tail_on(&self, floor: u32) -> Option<&str> {
        self.tail.as_ref().filter(|(_, lowest)| floor >= *lowest).map(|(name, _)| name.as_str())
    }
}

/// The model takes the first frame that it is shown for an episode's first. From this step, that
/// frame has left its memory by `step`.
fn warm_up_from(step: usize) -> usize {
    step.saturating_sub(MEMORY_STEPS)
}
