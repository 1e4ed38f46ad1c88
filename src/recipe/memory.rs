//! The policy's memory of the last 50 steps.

use serde::{Deserialize, Serialize};
use towerctl_kinds::Footprint;
use towerctl_tower::{Action, Frame, Label};

/// What the memory keeps of one frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    pub holds_key: bool,
    /// The classifier's probabilities.
    pub labels: [f32; Label::COUNT],
}

/// Rows oldest first, and zero before the episode began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory(Vec<f32>);

impl Memory {
    pub const ROWS: usize = 50;
    /// The action one-hot, its reward, the key and the labels.
    const ROW: usize = Action::POLICY_COUNT + 2 + Label::COUNT;
    pub(crate) const SIZE: usize = Self::ROWS * Self::ROW;

    /// Adds a frame's row. `cause` is the action that led to the frame and its reward, which an
    /// episode's first frame lacks. An action that the policy cannot take leaves no mark.
    pub fn push(&mut self, cause: Option<(Action, f32)>, detection: &Detection) {
        let mut row = [0.0; Self::ROW];
        let (actions, rest) = row.split_at_mut(Action::POLICY_COUNT);
        if let Some((action, reward)) = cause {
            if let Some(output) = action.policy_index() {
                actions[output] = 1.0;
            }
            rest[0] = reward;
        }
        rest[1] = f32::from(detection.holds_key);
        rest[2..].copy_from_slice(&detection.labels);
        self.0.drain(..Self::ROW);
        self.0.extend(row);
    }

    pub(crate) fn numbers(&self) -> &[f32] {
        &self.0
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self(vec![0.0; Self::SIZE])
    }
}

// A job is refused or admitted by this figure, in a crate that knows nothing of the policy.
const _: () = assert!(Footprint::ROLLOUT_STEP_BYTES == 2 * Frame::BYTES + 4 * Memory::SIZE);
