//! Solvers, which turn θ into the weights w of action values. The policy is their softmax.

mod deep;
mod sampled;
mod tabular;

use anyhow::Result;
pub use deep::DeepSolver;
pub use sampled::Sampling;
pub use tabular::TabularSolver;
use tch::Tensor;
use towerctl_kinds::Solving;
use towerctl_learn::{Generator, dqn::Replay};

/// What a solver keeps of an instance, to start from the next time.
#[derive(Clone, Default)]
pub struct WarmStart {
    pub weights: Option<Vec<f64>>,
    pub replay: Option<Replay>,
}

/// An MDP to solve.
pub struct MdpSpec<'a> {
    pub theta: &'a Tensor,
    pub softness: f64,
    /// For the policy that plays the logged trajectories, which deserves more steps.
    pub is_demonstrator: bool,
    pub rng: &'a mut Generator,
    /// Called now and then, so that the job can pause.
    pub pace: &'a mut dyn FnMut() -> Result<()>,
}

impl MdpSpec<'_> {
    /// How many steps a solver that samples plays.
    fn steps(&self, settings: &Solving, warm: &WarmStart) -> usize {
        match warm.weights {
            Some(_) => settings.warm_steps,
            None if self.is_demonstrator => settings.demo_steps,
            None => settings.steps,
        }
    }
}

pub trait Solver {
    /// Returns w, of shape [1, weights].
    fn solve(&self, mdp: MdpSpec, warm: &mut WarmStart) -> Result<Tensor>;

    /// From observations of shape [times, episodes, ...] to [times, episodes, actions]. `weights`
    /// has one row for all episodes, or one for each, which gives each its own gradient.
    fn action_values(&self, weights: &Tensor, observations: &Tensor) -> Tensor;

    /// Whether values reach past the horizon.
    fn bootstraps(&self) -> bool;

    /// The probabilities of the actions at one time, of shape [episodes, actions].
    fn policy(&self, weights: &Tensor, softness: f64, observations: &Tensor) -> Tensor {
        (self.action_values(weights, &observations.unsqueeze(0)) * softness)
            .softmax(2, None)
            .squeeze_dim(0)
    }
}
