//! The families of MDPs. Each has parameters θ of shape [entities, parameters], where an entity
//! is a cell, a site or a patient.

mod gridworld;
mod snare;
mod tb;

use anyhow::Result;
pub use gridworld::Gridworld;
pub use snare::Snares;
pub use tb::Tuberculosis;
use tch::Tensor;
use towerctl_learn::Generator;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub entities: usize,
    /// Of each entity.
    pub parameters: usize,
    pub actions: usize,
}

/// What the agent is told after an action.
pub struct Feedback {
    /// What it sees, in the domain's own code.
    pub signal: i64,
    pub reward: f64,
}

/// The world is simulated with plain numbers. What the agent makes of its signals is computed
/// with tensors, so that it can be differentiated by θ.
pub trait Domain {
    fn sizes(&self) -> Sizes;

    /// The true θ of a new instance.
    fn draw(&self, rng: &mut Generator) -> Result<Vec<f64>>;

    /// θ from the predictor's outputs, which lie between 0 and 1.
    fn decode(&self, outputs: Tensor) -> Tensor;

    /// The hidden state in which an episode starts.
    fn first_state(&self) -> u64 {
        0
    }

    fn step(&self, theta: &[f64], state: &mut u64, action: usize, rng: &mut Generator) -> Feedback;

    /// What the policy is shown at the start, for each episode.
    fn first_observation(&self, episodes: i64) -> Tensor;

    /// The next observation, and each episode's likelihood of its signal if that depends on θ.
    fn observe(
        &self,
        theta: &Tensor,
        before: &Tensor,
        actions: &Tensor,
        signals: &Tensor,
    ) -> (Tensor, Option<Tensor>);

    /// The rewards that θ gives for these signals, in a domain whose rewards are unknown.
    fn rewards(&self, _theta: &Tensor, _signals: &Tensor) -> Option<Tensor> {
        None
    }

    /// The standard deviation of the noise on a logged reward.
    fn logging_noise(&self) -> f64 {
        0.0
    }
}
