//! Playing with a Q-network.

use std::path::Path;

use anyhow::{Context, Result};
use rand::RngExt;
use towerctl_run::files::{self, Durability};

use super::{Observation, QNetwork, RecurrentState};
use crate::{Compute, Generator};

/// Each call that takes an observation is one step of an episode: a network with a history or
/// recurrent layers remembers it until [`QPolicy::reset`].
pub struct QPolicy {
    network: QNetwork,
    recurrent: RecurrentState,
}

impl QPolicy {
    pub fn new(network: QNetwork) -> Self {
        Self { network, recurrent: RecurrentState::default() }
    }

    /// Reads what [`QPolicy::save`] or `towerctl checkpoints export` wrote, onto the CPU.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let network = || QNetwork::from_safetensors(&std::fs::read(&path)?, Compute::CPU);
        let place = path.as_ref().display();
        network().map(Self::new).with_context(|| format!("cannot load {place}"))
    }

    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::replace(path.as_ref(), &self.network.to_safetensors()?, Durability::Synced)
    }

    pub fn network(&self) -> &QNetwork {
        &self.network
    }

    pub fn action_values(&mut self, observation: &Observation) -> Result<Vec<f32>> {
        self.network.step(&mut self.recurrent, observation)
    }

    /// The action with the highest value.
    pub fn action(&mut self, observation: &Observation) -> Result<usize> {
        self.action_values(observation).map(|values| argmax(&values))
    }

    /// The highest of the action values.
    pub fn value(&mut self, observation: &Observation) -> Result<f32> {
        self.action_values(observation).map(|values| values[argmax(&values)])
    }

    /// For a network that sees its last action, if that was not the one with the highest value.
    pub fn took(&mut self, action: usize) {
        self.recurrent.took(action);
    }

    /// Forgets the episode so far.
    pub fn reset(&mut self) {
        self.recurrent = RecurrentState::default();
    }
}

pub fn argmax(values: &[f32]) -> usize {
    (0..values.len()).max_by(|&left, &right| values[left].total_cmp(&values[right])).unwrap_or(0)
}

/// The best action, or with probability `epsilon` any action.
pub fn argmax_or_random(values: &[f32], epsilon: f64, rng: &mut Generator) -> usize {
    let strays = rng.random::<f64>() < epsilon;
    if strays { rng.random_range(0..values.len()) } else { argmax(values) }
}
