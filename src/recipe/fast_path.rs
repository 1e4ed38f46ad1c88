//! The check of a GPU's fast path against its plain one, on the published networks.

use anyhow::{Result, ensure};
use rand::RngExt;
use tch::{Kind, Tensor};
use towerctl_kinds::{Model, ModelRole, Network};
use towerctl_learn::{
    Compute, Generator, Weights,
    cuda::{Graphs, side_by_side},
    scalar, stream, upload_bytes,
};
use towerctl_run::settings::Precision;
use towerctl_tower::Frame;

use crate::network::{Trunk, initial_weights};

/// Enough for the kernels that large batches get.
const IMAGES: i64 = 64;
/// Its distance from fp32 may be this many times the plain path's, and this share more.
const ERROR_FACTOR: f64 = 3.0;
const ERROR_MARGIN: f64 = 0.01;

/// Fails unless the fused trunk is about as exact as the plain one, and graphs replay bit for bit.
pub fn check_fast_path(plain: Compute) -> Result<()> {
    let fast = Compute { is_fast: true, ..plain };
    let exact = Compute { precision: Precision::Fp32, ..plain };
    for (role, channels) in [(ModelRole::Classifier, 3), (ModelRole::Policy, 6)] {
        let mut rng = stream(0, 0);
        let pixels = noise(channels, &mut rng, plain);
        let [exact, plain, fast] = [exact, plain, fast].map(|compute| noisy_weights(role, compute));
        let [truth, theirs, ours] = [&exact, &plain, &fast].map(|it| differentiate(it, &pixels));
        let [truth, theirs, ours] = [truth, theirs, ours].map(|results| by_name(&exact, results));
        for (((name, truth), (_, theirs)), (_, ours)) in truth.iter().zip(&theirs).zip(&ours) {
            let [theirs, ours] =
                [theirs, ours].map(|it| scalar(&((it - truth).norm() / truth.norm())));
            ensure!(
                ours <= ERROR_FACTOR * theirs + ERROR_MARGIN,
                "in a {role}, {name} is off by {ours:.3}, and on the plain path by {theirs:.3}"
            );
        }

        let mut graphs = Graphs::new(fast.compute());
        // The first runs as it is, the second is recorded, and the third is replayed.
        for _ in 0..3 {
            let pixels = noise(channels, &mut rng, fast.compute());
            let replayed = graphs.run(0, [&pixels], |[pixels]| {
                let infer = || tch::no_grad(|| features(&fast, pixels));
                let (inferred, [_, gradient]) =
                    side_by_side(fast.compute(), infer, || differentiate(&fast, pixels));
                [inferred, gradient]
            });
            let is_same =
                replayed.iter().zip(differentiate(&fast, &pixels)).all(|(a, b)| a.equal(&b));
            ensure!(is_same, "a CUDA graph of a {role} does not repeat its results");
        }
    }
    Ok(())
}

/// Fixup starts with many zeros, which would hide mistakes.
fn noisy_weights(role: ModelRole, compute: Compute) -> Weights {
    let weights = initial_weights(Model { role, network: Network::Fixup }, 0, compute);
    let mut rng = stream(0, 2);
    let noise =
        Vec::from_iter((0..weights.flat().numel()).map(|_| rng.random_range(-0.03f32..0.03)));
    let _ = weights.flat().g_add_(&compute.upload(&noise));
    weights
}

fn noise(channels: i64, rng: &mut Generator, compute: Compute) -> Tensor {
    let shape = [IMAGES, Frame::SIDE as i64, Frame::SIDE as i64, channels];
    let count = shape.iter().product::<i64>() as usize;
    upload_bytes(count, compute.device, |bytes| rng.fill(bytes)).view(shape)
}

fn features(weights: &Weights, pixels: &Tensor) -> Tensor {
    let pixels = pixels.to_kind(weights.compute().kind());
    Trunk::of(weights).features(weights, &pixels).to_kind(Kind::Float)
}

/// The trunk's features, and the gradient of their squares.
fn differentiate(weights: &Weights, pixels: &Tensor) -> [Tensor; 2] {
    let features = features(weights, pixels);
    let gradient = weights.gradient(&features.square().mean(None));
    [features.detach(), gradient]
}

fn by_name(like: &Weights, [features, gradient]: [Tensor; 2]) -> Vec<(String, Tensor)> {
    let gradients = Weights::from_flat(like.layout().clone(), gradient, like.compute());
    let of_trunk = gradients.tensors().filter(|(name, _)| name.starts_with("cnn."));
    let named = of_trunk.map(|(name, it)| (format!("the gradient of {name}"), it.detach()));
    std::iter::once(("its output".to_owned(), features)).chain(named).collect()
}
