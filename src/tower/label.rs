//! The 11 kinds of object that the classifier looks for in a frame.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

/// In the order of label files and of the classifier's outputs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Display, IntoStaticStr, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Label {
    ClosedDoor,
    LockedDoor,
    BoxedDoor,
    OpenDoor,
    Key,
    Box,
    Hurdle,
    Orb,
    Goal,
    BoxTarget,
    BoxUndo,
}

impl Label {
    pub const COUNT: usize = 11;
    pub const ALL: [Self; Self::COUNT] = [
        Self::ClosedDoor,
        Self::LockedDoor,
        Self::BoxedDoor,
        Self::OpenDoor,
        Self::Key,
        Self::Box,
        Self::Hurdle,
        Self::Orb,
        Self::Goal,
        Self::BoxTarget,
        Self::BoxUndo,
    ];

    /// The key that toggles it in the labeler.
    pub fn key(self) -> char {
        b"clbokxhrgtu"[self as usize].into()
    }

    /// In snake case, such as `closed_door`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Which objects a frame shows. It is stored as 11 booleans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels(pub [bool; Label::COUNT]);

impl Labels {
    pub fn present(self) -> impl Iterator<Item = Label> {
        Label::ALL.into_iter().filter(move |&label| self[label])
    }
}

impl Index<Label> for Labels {
    type Output = bool;

    fn index(&self, label: Label) -> &bool {
        &self.0[label as usize]
    }
}

impl IndexMut<Label> for Labels {
    fn index_mut(&mut self, label: Label) -> &mut bool {
        &mut self.0[label as usize]
    }
}
