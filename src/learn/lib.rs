//! What every algorithm shares: the training loop, weights, Adam and the device. Also deep
//! Q-learning over any [`dqn::Environment`].

mod adam;
pub mod autograd;
mod compute;
pub mod cuda;
pub mod dqn;
mod script;
pub mod training;
mod transfer;
mod weights;

pub use adam::{Adam, clip_grad_norm};
pub use compute::{Compute, choose_arenas, configure_process};
pub use script::{ScriptModule, cast};
pub use transfer::{
    Download, device_waits, download, host_values, scalar, send, upload, upload_bytes,
};
pub use weights::{Layout, Weights};

/// Portable between releases, and its position can be saved.
pub type Generator = rand_chacha::ChaCha8Rng;

/// One of the independent generators that a seed gives.
pub fn stream(seed: u64, number: u64) -> Generator {
    let mut rng = <Generator as rand::SeedableRng>::seed_from_u64(seed);
    rng.set_stream(number);
    rng
}
