//! The policy's memory of the last 50 steps.

use serde::{Deserialize, Serialize};
use tch::Tensor;
use towerctl_learn::Compute;
use towerctl_tower::{Action, Label, model_link::MEMORY_STEPS};

/// What the memory keeps of one frame: whether it shows a key, then the classifier's probabilities.
pub type Detection = [f32; 1 + Label::COUNT];

/// The action that led to a frame, and its reward. An episode's first frame has none.
pub type Cause = Option<(Action, f32)>;

/// Rows oldest first, and zero before the episode began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory(Vec<f32>);

impl Memory {
    pub const ROWS: usize = MEMORY_STEPS;
    /// The action one-hot, and its reward.
    const CAUSE: usize = Action::POLICY_COUNT + 1;
    /// A cause, and then a detection.
    pub(crate) const ROW: usize = Self::CAUSE + 1 + Label::COUNT;
    pub(crate) const SIZE: usize = Self::ROWS * Self::ROW;

    /// Adds a frame's row.
    pub fn push(&mut self, cause: Cause, detection: &Detection) {
        self.0.drain(..Self::ROW);
        self.0.extend(Self::encode(cause).iter().chain(detection));
    }

    /// Takes the newest row back. The row that it had pushed out is lost.
    pub(crate) fn pop(&mut self) {
        self.0.rotate_right(Self::ROW);
        self.0[..Self::ROW].fill(0.0);
    }

    /// [causes, 13], which a row begins with.
    pub(crate) fn upload_causes(causes: impl Iterator<Item = Cause>, compute: Compute) -> Tensor {
        let numbers: Vec<_> = causes.flat_map(Self::encode).collect();
        compute.upload(&numbers).view([-1, Self::CAUSE as i64])
    }

    /// An action that the policy cannot take leaves no mark.
    fn encode(cause: Cause) -> [f32; Self::CAUSE] {
        let mut numbers = [0.0; Self::CAUSE];
        if let Some((action, reward)) = cause {
            if let Some(output) = action.policy_index() {
                numbers[output] = 1.0;
            }
            numbers[Action::POLICY_COUNT] = reward;
        }
        numbers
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
