//! The tower's networks, and the algorithms that train and evaluate them.

mod augment;
mod cache;
mod classifier;
mod clone;
mod demos;
mod detector;
mod dqn;
mod episodes;
mod eval;
mod export;
mod fast_path;
mod feeding;
mod frame_store;
mod inference;
mod memory;
mod network;
mod ppo;
mod predict;
#[cfg(test)]
mod reference;
mod rollout_buffer;
mod sampler;
mod segments;
mod serve;
mod spans;
mod vec_env;
mod workers;

pub use classifier::ClassifierTraining;
pub use clone::Cloning;
pub use demos::Demos;
pub use dqn::TowerEnv;
pub use eval::TowerEval;
pub use export::export;
pub use fast_path::check_fast_path;
pub use feeding::time_feeding;
use memory::{Detection, Memory};
use network::{Classifier, Policy};
pub use ppo::Ppo;
pub use predict::{Prediction, predict};
pub use serve::serve;

/// Evaluating a network keeps no activations, so this many frames fit wherever training does.
fn inference_batch(compute: towerctl_learn::Compute) -> usize {
    if compute.device.is_cuda() { 512 } else { 128 }
}

const NO_TEST_SPLIT: &str =
    "the test split is empty, so there is no test loss and stop.patience never applies";
