//! Networks, the shared training loop and the algorithms.

mod adam;
mod algorithms;
mod arena;
mod augment;
mod compute;
mod footage;
mod memory;
mod network;
mod predict;
#[cfg(test)]
mod reference;
mod scenes;
mod serve;
mod training;

pub use algorithms::run_job;
pub use compute::{Compute, configure_process};
pub use memory::{Memory, Percept};
pub use network::{Classifier, Policy};
pub use predict::{Prediction, predict};
pub use serve::serve;

/// Portable between releases, and its position can be saved.
type Generator = rand_chacha::ChaCha8Rng;
