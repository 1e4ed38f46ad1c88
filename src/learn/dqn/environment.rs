//! What a Q-network learns on.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Spaces;
use crate::Generator;

/// An environment with discrete actions. Draw every random choice from the generator that is passed in,
/// and a seed gives the same run again.
pub trait Environment {
    fn spaces(&self) -> Spaces;

    fn discount(&self) -> f64 {
        1.0
    }

    /// Begins an episode.
    fn reset(&mut self, rng: &mut Generator) -> Result<Observation>;

    /// Actions count from 0.
    fn act(&mut self, action: usize, rng: &mut Generator) -> Result<Step>;

    /// Whether a limit of its own has ended the episode at the last step. That step bootstraps.
    fn is_truncated(&self) -> bool {
        false
    }
}

/// In row-major order. An environment keeps to one of the two forms. Copies share their memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Observation {
    Numbers(Arc<[f32]>),
    /// The network sees (byte - 128) / 64.
    Pixels(Arc<[u8]>),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub observation: Observation,
    pub reward: f64,
    /// Whether the state is terminal. A time limit is a truncation, and is not.
    pub terminal: bool,
}

/// The game was replaced in the middle of an episode, so the last action has no outcome.
#[derive(Debug, thiserror::Error)]
#[error("the episode was cut")]
pub struct Cut;

impl Observation {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Pixels(bytes) => bytes.len(),
        }
    }
}

impl<const N: usize> From<[f32; N]> for Observation {
    fn from(numbers: [f32; N]) -> Self {
        Self::Numbers(numbers.into())
    }
}

impl From<&[f32]> for Observation {
    fn from(numbers: &[f32]) -> Self {
        Self::Numbers(numbers.into())
    }
}
