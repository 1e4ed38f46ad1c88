//! MixMatch's three steps, for labels that are independent of each other: guess, mix, score.

use anyhow::Result;
use rand::{RngExt, seq::SliceRandom};
use rand_distr::Beta;
use tch::{Kind, Reduction, Tensor};
use towerctl_learn::{Compute, Generator};
use towerctl_tower::Label;

use super::{ImageBatch, cross_entropy};

/// The sharpened mean over a frame's `views`, as the target of each. `logits` goes view by view.
pub(super) fn guess(logits: &Tensor, views: usize) -> Tensor {
    let views = views as i64;
    let mean = logits.sigmoid().view([views, -1, Label::COUNT as i64]).mean_dim(0, false, None);
    let present = mean.square();
    let absent = (1.0f64 - mean).square();
    (&present / (&present + absent)).repeat([views, 1])
}

/// For each of `count` images, a shuffled partner, and the share of it to mix in: at most half.
pub(super) fn draw_partners(
    count: usize,
    alpha: f64,
    rng: &mut Generator,
    compute: Compute,
) -> Result<[Tensor; 2]> {
    let mut partners = Vec::from_iter(0..count as i64);
    partners.shuffle(rng);
    let beta = Beta::new(alpha as f32, alpha as f32)?;
    let shares: Vec<f32> =
        partners.iter().map(|_| rng.sample(beta)).map(|lambda| lambda.min(1.0 - lambda)).collect();
    Ok([compute.upload(&partners), compute.upload(&shares)])
}

/// Joins the labelled and the unlabelled, and moves every image and target toward its partner.
pub(super) fn mix(
    pixels: [&Tensor; 2],
    targets: [&Tensor; 2],
    partners: &Tensor,
    shares: &Tensor,
) -> ImageBatch {
    let blend = |parts: [&Tensor; 2]| {
        // In floats: the difference of two bytes would wrap.
        let values = Tensor::cat(&parts, 0).to_kind(Kind::Float);
        let mut rows = values.flatten(1, -1);
        rows.lerp_tensor_(&rows.index_select(0, partners), &shares.unsqueeze(1)).view_as(&values)
    };
    ImageBatch { pixels: blend(pixels), targets: blend(targets) }
}

/// Cross-entropy on the first `labelled` images, and squared error of probabilities on the rest.
pub(super) fn losses(logits: &Tensor, targets: &Tensor, labelled: i64) -> (Tensor, Tensor) {
    let [logits, targets] = [logits, targets].map(|rows| rows.tensor_split_indices([labelled], 0));
    let consistency = logits[1].sigmoid().mse_loss(&targets[1], Reduction::Mean);
    (cross_entropy(&logits[0], &targets[0]), consistency)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use towerctl_learn::download;

    use super::*;

    #[test]
    fn a_guess_is_the_sharpened_mean_of_the_views() {
        let logits = Tensor::from_slice(&[0.9f32, 0.7])
            .logit(None)
            .unsqueeze(1)
            .repeat([1, Label::COUNT as i64]);
        let guessed = download(&guess(&logits, 2));
        assert_eq!(guessed.len(), 2 * Label::COUNT);
        assert!(guessed.iter().all(|guess| (guess - 0.64 / 0.68).abs() < 1e-6), "{guessed:?}");
    }

    #[test]
    fn images_mix_as_their_targets_do_and_bytes_never_wrap() {
        let pixels = [200u8, 10].map(|byte| Tensor::from_slice(&[byte; 32]).view([32, 1, 1, 1]));
        let targets = [1f32, 0.0].map(|target| Tensor::from_slice(&[target; 32]).view([32, 1]));
        let [partners, shares] =
            draw_partners(64, 0.75, &mut Generator::seed_from_u64(0), Compute::CPU).unwrap();
        let mixed = mix(pixels.each_ref(), targets.each_ref(), &partners, &shares);
        let pixels = download(&mixed.pixels);
        let targets = download(&mixed.targets);
        for (pixel, target) in pixels.iter().zip(&targets) {
            assert!((pixel - (10.0 + 190.0 * target)).abs() < 1e-3);
        }
        assert!(targets[..32].iter().all(|&target| target >= 0.5));
        assert!(targets[..32].iter().any(|&target| target < 0.9));
    }
}
