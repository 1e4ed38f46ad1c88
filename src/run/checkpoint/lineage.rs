//! What one checkpoint is to a job, or to another checkpoint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::Display;

use super::CheckpointRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// The same job's checkpoint before this one. Nothing needs it in order to load.
    Previous,
    /// The weights that the job starts from, or that it scores.
    From,
    Classifier,
    Prior,
    /// The policy that takes over on the higher floors.
    Tail,
}

pub type Inputs = BTreeMap<Role, CheckpointRef>;
