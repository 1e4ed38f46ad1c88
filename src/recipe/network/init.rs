//! The weights that a network starts from.

use anyhow::Result;
use rand::RngExt;
use towerctl_kinds::{Model, ModelRole, Network};
use towerctl_learn::{Adam, Compute, Weights, stream, training::Setup};

/// The network to train and its optimizer: resumed, else from the job's inputs, else a `fresh` one.
pub(crate) fn trainable(setup: &Setup, role: ModelRole, fresh: Network) -> Result<(Weights, Adam)> {
    setup.with_optimizer(match setup.origin() {
        Some(origin) => Weights::load(&setup.home, &origin, role, setup.compute)?,
        None => initial_weights(
            Model { role, network: fresh },
            setup.settings.shared.seed,
            setup.compute,
        ),
    })
}

pub(crate) fn initial_weights(model: Model, seed: u64, compute: Compute) -> Weights {
    let mut rng = stream(seed, 1);
    Weights::from_fn(model.into(), compute, |layer, part, fan_in| {
        let bound = initial_gain(model.network, layer, part) / fan_in.sqrt();
        let centre = if part == "scale" { 1.0 } else { 0.0 };
        centre + bound * rng.random_range(-1.0..1.0)
    })
}

/// A tensor starts uniform within ± this over the square root of its layer's fan-in.
fn initial_gain(network: Network, layer: &str, part: &str) -> f32 {
    const FIXUP_BLOCKS: f32 = 8.0;
    match (network, layer.rsplit('.').next().unwrap_or_default(), part) {
        (_, "actor" | "critic", _) | (Network::Fixup, "conv2", _) => 0.0,
        (Network::Fixup, "conv1", _) => FIXUP_BLOCKS.sqrt().recip(),
        // PyTorch's default, as in the published networks.
        (Network::Fixup | Network::Impala, _, "weight" | "bias") => 1.0,
        // Between that and He's √6, which keeps the scale of activations through ReLU.
        (Network::Small, _, "weight") => 3f32.sqrt(),
        _ => 0.0,
    }
}
