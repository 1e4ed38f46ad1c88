//! Deep Q-learning (Mnih et al., 2015) with double Q, dueling heads, prioritized replay and
//! recurrence, after JuliaPOMDP's DeepQLearning.jl.
//!
//! [`Solver`] trains on an [`Environment`] of your own, and [`QPolicy`] plays with the result.
//! The `dqn` job runs the same learner inside the shared training loop.

mod environment;
mod evaluation;
pub(crate) mod learner;
mod network;
mod policy;
pub mod problems;
mod q_learning;
mod replay;
mod solver;
mod sum_tree;

pub(crate) use environment::Cut;
pub use environment::{Environment, Observation, Step};
pub use evaluation::{Evaluation, Trial, greedy_rollouts};
pub use learner::{Situation, epsilon_greedy};
pub use network::QNetwork;
pub(crate) use network::Recollection;
pub use policy::QPolicy;
pub(crate) use policy::{best, mostly_best};
pub use q_learning::{Backup, Lesson, QLearning};
pub use replay::{Batch, Priorities, Replay};
pub use solver::Solver;
pub use towerctl_run::{
    problems::{QShape, Spaces},
    settings::DqnOptions as Options,
};
