//! Deep Q-learning (Mnih et al., 2015) with double Q, dueling heads, prioritized replay and
//! recurrence, after JuliaPOMDP's DeepQLearning.jl.
//!
//! [`Solver`] trains on an [`Environment`] of your own, and [`QPolicy`] plays with the result.
//! The `dqn` job runs the same learner inside the shared training loop.

mod dense;
mod environment;
mod evaluation;
mod export;
pub mod job;
mod learner;
mod network;
mod policy;
pub mod problems;
mod q_learning;
mod replay;
pub mod scoring;
mod solver;
mod sum_tree;

pub use environment::{Cut, Environment, Observation, Step};
pub use evaluation::{Evaluation, Trial, greedy_rollouts};
pub use learner::{Situation, epsilon_greedy};
pub use network::{QInput, QNetwork, RecurrentState};
pub use policy::{QPolicy, argmax, argmax_or_random};
pub use q_learning::{Backup, QLearning, TdStep};
pub use replay::{Batch, Priorities, Replay};
pub use solver::Solver;
pub use towerctl_kinds::{
    DqnOptions as Options,
    problems::{QShape, Spaces},
};
