//! Networks, the shared training loop and the algorithms.

mod adam;
mod algorithms;
mod arena;
mod augment;
mod compute;
pub mod dqn;
mod episodes;
mod footage;
mod memory;
mod network;
mod predict;
#[cfg(test)]
mod reference;
mod scenes;
mod serve;
pub mod training;

pub use adam::Adam;
pub use algorithms::run_task;
pub use compute::{Compute, configure_process};
pub use memory::{Memory, Percept};
pub use network::{Classifier, Layout, Policy, Weights};
pub use predict::{Prediction, predict};
pub use serve::serve;

/// Portable between releases, and its position can be saved.
pub type Generator = rand_chacha::ChaCha8Rng;

/// One of the independent generators that a seed gives.
pub fn stream(seed: u64, number: u64) -> Generator {
    let mut generator = <Generator as rand::SeedableRng>::seed_from_u64(seed);
    generator.set_stream(number);
    generator
}
