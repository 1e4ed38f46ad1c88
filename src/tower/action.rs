//! The game's 54 actions, and the 12 of them that a policy chooses from.

use std::fmt;

use anyhow::Context;
use serde::{Deserialize, Serialize};

/// The choices in each branch: move, camera, jump and strafe.
const BRANCH_SIZES: [u8; 4] = [3, 3, 2, 3];
const BRANCH_STRIDES: [u8; 4] = [18, 6, 3, 1];
const CHOICE_NAMES: [[&str; 2]; 4] =
    [["forward", "back"], ["left", "right"], ["jump", ""], ["strafe-right", "strafe-left"]];

/// One game action, numbered 18 × move + 6 × camera + 3 × jump + strafe. The default does nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub struct Action(u8);

impl Action {
    pub const COUNT: usize = 54;
    /// A policy never walks backward or strafes.
    pub const POLICY_COUNT: usize = 12;
    pub const WAIT: Self = Self(0);
    pub const FORWARD: Self = Self(18);

    pub fn new(index: u8) -> Option<Self> {
        (usize::from(index) < Self::COUNT).then_some(Self(index))
    }

    /// The game's number for this action.
    pub fn index(self) -> u8 {
        self.0
    }

    /// The action for a policy's output.
    ///
    /// # Panics
    /// If `output` is not below [`Action::POLICY_COUNT`].
    pub fn from_policy(output: usize) -> Self {
        assert!(output < Self::POLICY_COUNT, "a policy has no output {output}");
        Self(3 * output as u8)
    }

    /// The policy output for this action, if a policy can take it.
    pub fn policy_index(self) -> Option<usize> {
        let output = usize::from(self.0 / 3);
        (self.0.is_multiple_of(3) && output < Self::POLICY_COUNT).then_some(output)
    }

    /// The same action with left and right swapped.
    pub fn mirrored(self) -> Self {
        let swap = |side: u8| (3 - side) % 3;
        let [movement, camera, jump, strafe] = self.branches();
        Self::pack([movement, swap(camera), jump, swap(strafe)])
    }

    /// Move (1 forward, 2 backward), camera (1 left, 2 right), jump, strafe (1 right, 2 left).
    pub fn branches(self) -> [u8; 4] {
        std::array::from_fn(|branch| self.0 / BRANCH_STRIDES[branch] % BRANCH_SIZES[branch])
    }

    /// `None` if a choice is out of its branch's range.
    pub fn from_branches(branches: [u8; 4]) -> Option<Self> {
        let fits = branches.iter().zip(BRANCH_SIZES).all(|(&choice, size)| choice < size);
        fits.then(|| Self::pack(branches))
    }

    fn pack(branches: [u8; 4]) -> Self {
        Self(branches.iter().zip(BRANCH_STRIDES).map(|(choice, stride)| choice * stride).sum())
    }
}

impl TryFrom<u8> for Action {
    type Error = anyhow::Error;

    fn try_from(index: u8) -> anyhow::Result<Self> {
        Self::new(index).with_context(|| format!("{index} is not an action: they run from 0 to 53"))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chosen =
            self.branches().into_iter().zip(CHOICE_NAMES).filter(|&(choice, _)| choice > 0);
        let words: Vec<_> = chosen.map(|(choice, names)| names[usize::from(choice) - 1]).collect();
        if words.is_empty() { formatter.pad("wait") } else { formatter.pad(&words.join("+")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_round_trip() {
        for action in (0..=u8::MAX).filter_map(Action::new) {
            assert_eq!(Action::from_branches(action.branches()), Some(action));
        }
        assert_eq!(Action(53).branches(), [2, 2, 1, 2]);
        assert_eq!(Action::from_branches([0, 0, 2, 0]), None);
    }

    #[test]
    fn a_policy_takes_every_third_action_up_to_33() {
        let outputs: Vec<_> =
            (0..54).filter_map(|index| Some((index, Action(index).policy_index()?))).collect();
        assert_eq!(
            outputs,
            (0..12).map(|output| (Action::from_policy(output).index(), output)).collect::<Vec<_>>()
        );
        assert_eq!(outputs[11], (33, 11));
    }

    #[test]
    fn mirroring_swaps_turns_and_strafes() {
        let mirrored = (0..12).map(|output| Action::from_policy(output).mirrored().index());
        assert_eq!(mirrored.collect::<Vec<_>>(), [0, 3, 12, 15, 6, 9, 18, 21, 30, 33, 24, 27]);
        assert_eq!(Action(19).mirrored(), Action(20));
    }

    #[test]
    fn actions_have_names_and_are_stored_as_numbers() {
        assert_eq!(Action::WAIT.to_string(), "wait");
        assert_eq!(Action(27).to_string(), "forward+left+jump");
        assert_eq!(serde_json::to_string(&Action::FORWARD).unwrap(), "18");
        assert_eq!(serde_json::from_str::<Action>("53").unwrap(), Action(53));
        assert!(serde_json::from_str::<Action>("54").is_err());
    }
}
