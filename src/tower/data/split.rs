//! The train and test splits, which a recording's uid decides.

use rand::{Rng, RngExt};
use serde::Serialize;
use strum::Display;

const FIRST_TRAIN_UID: u32 = 100_000_000;
const UID_LIMIT: u32 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Split {
    Train,
    Test,
}

impl Split {
    pub const ALL: [Self; 2] = [Self::Train, Self::Test];

    pub fn of(uid: u32) -> Self {
        if uid < FIRST_TRAIN_UID { Self::Test } else { Self::Train }
    }
}

/// A random uid that puts its recording, and the labels of its frames, in `split`.
pub fn draw_uid(rng: &mut impl Rng, split: Split) -> u32 {
    rng.random_range(match split {
        Split::Train => FIRST_TRAIN_UID..UID_LIMIT,
        Split::Test => 0..FIRST_TRAIN_UID,
    })
}
