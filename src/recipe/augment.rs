//! Small changes of colour and position that leave a frame's meaning, and its bars, alone.

use std::f32::consts::TAU;

use glam::{Mat3, Vec3};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_learn::{Compute, Generator};
use towerctl_tower::Frame;

const MAX_SHIFT: i64 = 2;
const SIDE: i64 = Frame::SIDE as i64;
const BAR_ROWS: i64 = Frame::BAR_ROWS as i64;
const SCENE_ROWS: i64 = SIDE - BAR_ROWS;
/// The share of red, green and blue in perceived brightness (ITU-R 601).
const LUMA: Vec3 = Vec3::new(0.299, 0.587, 0.114);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Augmentation {
    pub jitter: Option<Jitter>,
    pub mirror: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Jitter {
    brightness: f32,
    contrast: f32,
    gamma: f32,
    saturation: f32,
    /// In turns.
    hue: f32,
    /// Pixels to the right and down.
    shift: [i64; 2],
}

impl Jitter {
    const NONE: Self = Self {
        brightness: 1.0,
        contrast: 1.0,
        gamma: 1.0,
        saturation: 1.0,
        hue: 0.0,
        shift: [0, 0],
    };

    pub fn draw(rng: &mut Generator) -> Self {
        let [brightness, contrast, gamma, saturation] =
            [(); 4].map(|()| rng.random_range(0.95..1.05));
        let hue = rng.random_range(-0.05..0.05);
        let shift = [(); 2].map(|()| rng.random_range(-MAX_SHIFT..=MAX_SHIFT));
        Self { brightness, contrast, gamma, saturation, hue, shift }
    }

    /// The hue turns about the grey axis, then the colour moves toward or away from its grey.
    fn colour_matrix(&self) -> Mat3 {
        let to_grey = Mat3::from_cols(LUMA, LUMA, LUMA).transpose();
        let saturate = Mat3::IDENTITY * self.saturation + to_grey * (1.0 - self.saturation);
        saturate * Mat3::from_axis_angle(Vec3::ONE.normalize(), self.hue * TAU)
    }
}

/// Applies one augmentation to each of `frames`: bytes of shape [frames, 84, 84, 3], on any device.
pub(crate) fn augment(frames: Tensor, augmentations: &[Augmentation], compute: Compute) -> Tensor {
    if augmentations.iter().all(|augmentation| *augmentation == Augmentation::default()) {
        return frames;
    }
    let mut view = frames.narrow(1, BAR_ROWS, SCENE_ROWS);
    let recoloured = if augmentations.iter().any(|augmentation| augmentation.jitter.is_some()) {
        recolour(&view, augmentations, compute)
    } else {
        view.shallow_clone()
    };
    view.copy_(&reposition(&recoloured, augmentations, compute));
    frames
}

fn recolour(view: &Tensor, augmentations: &[Augmentation], compute: Compute) -> Tensor {
    let jitters: Vec<_> =
        augmentations.iter().map(|each| each.jitter.unwrap_or(Jitter::NONE)).collect();
    let count = jitters.len() as i64;
    let per_frame = |value: fn(&Jitter) -> f32| {
        compute.upload(&jitters.iter().map(value).collect::<Vec<_>>()).view([count, 1, 1])
    };
    // Column-major, which is the transpose that multiplying rows of pixels needs.
    let matrices = jitters.iter().map(|jitter| jitter.colour_matrix() * 255.0);
    let matrices: Vec<f32> = matrices.flat_map(|matrix| matrix.to_cols_array()).collect();

    let mut pixels = view.to_kind(Kind::Float).view([count, -1, 3]);
    let column_sums =
        pixels.view([count, SCENE_ROWS, -1]).sum_dim_intlist(1, false, None).view([count, SIDE, 3]);
    let greys = column_sums * compute.upload(&LUMA.to_array());
    let grey_sum = greys.sum_dim_intlist([1, 2].as_slice(), true, None);
    let mean_grey = grey_sum / (SCENE_ROWS * SIDE) as f64;
    pixels *= per_frame(|jitter| jitter.brightness * jitter.contrast / 255.0);
    pixels += mean_grey * per_frame(|jitter| jitter.brightness * (1.0 - jitter.contrast) / 255.0);
    // The gamma as exp(γ log x), which is several times faster than a tensor of powers.
    let _ = pixels.clamp_(1e-6, 1.0).log_();
    pixels *= per_frame(|jitter| jitter.gamma);
    let mut pixels = pixels.exp_().bmm(&compute.upload(&matrices).view([count, 3, 3]));
    pixels.round_().clamp_(0.0, 255.0).to_kind(Kind::Uint8).view_as(view)
}

/// Shifts with black fill, and mirrors.
fn reposition(view: &Tensor, augmentations: &[Augmentation], compute: Compute) -> Tensor {
    let padded = view.constant_pad_nd([0, 0, MAX_SHIFT, MAX_SHIFT, MAX_SHIFT, MAX_SHIFT]);
    let padded_rows = SCENE_ROWS + 2 * MAX_SHIFT;
    let padded_row_bytes = 3 * (SIDE + 2 * MAX_SHIFT);
    let mut source_rows = Vec::new();
    let mut source_bytes = Vec::new();
    for (frame, augmentation) in (0..).zip(augmentations) {
        let [right, down] = augmentation.jitter.unwrap_or(Jitter::NONE).shift;
        source_rows.extend((0..SCENE_ROWS).map(|row| frame * padded_rows + row + MAX_SHIFT - down));
        for column in 0..SIDE {
            let column = if augmentation.mirror { SIDE - 1 - column } else { column };
            source_bytes.extend((0..3).map(|channel| 3 * (column + MAX_SHIFT - right) + channel));
        }
    }
    let rows = padded.view([-1, padded_row_bytes]).index_select(0, &compute.upload(&source_rows));
    let bytes =
        compute.upload(&source_bytes).view([-1, 1, 3 * SIDE]).expand([-1, SCENE_ROWS, -1], false);
    rows.view([-1, SCENE_ROWS, padded_row_bytes]).gather(2, &bytes, false).view_as(view)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use towerctl_learn::download;

    use super::*;
    use crate::network::upload_frames;

    fn noise() -> Tensor {
        let mut frame = Frame::black();
        Generator::seed_from_u64(0).fill(frame.bytes_mut());
        upload_frames([&frame], Compute::CPU)
    }

    fn jittered(frame: Tensor, jitter: Jitter) -> Tensor {
        augment(frame, &[Augmentation { jitter: Some(jitter), mirror: false }], Compute::CPU)
    }

    #[test]
    fn mirroring_flips_the_scene_and_not_the_bars() {
        let mirrored =
            augment(noise(), &[Augmentation { jitter: None, mirror: true }], Compute::CPU);
        let bars = noise().narrow(1, 0, BAR_ROWS);
        let view = noise().narrow(1, BAR_ROWS, SCENE_ROWS);
        assert!(mirrored.equal(&Tensor::cat(&[bars, view.flip(2)], 1)));
    }

    #[test]
    fn a_shift_fills_with_black() {
        let shifted = jittered(noise(), Jitter { shift: [2, -1], ..Jitter::NONE });
        let kept = noise().narrow(1, BAR_ROWS + 1, SCENE_ROWS - 1).narrow(2, 0, SIDE - 2);
        let expected = [noise().narrow(1, 0, BAR_ROWS), kept.constant_pad_nd([0, 0, 2, 0, 0, 1])];
        assert!(shifted.equal(&Tensor::cat(&expected, 1)));
    }

    #[test]
    fn each_colour_change_does_what_its_name_says() {
        for (jitter, expected) in [
            (Jitter { brightness: 0.5, ..Jitter::NONE }, [100.0, 50.0, 0.0]),
            (Jitter { contrast: 0.1, ..Jitter::NONE }, [127.0, 117.0, 107.0]),
            (Jitter { gamma: 2.0, ..Jitter::NONE }, [157.0, 39.0, 0.0]),
            (Jitter { saturation: 0.1, ..Jitter::NONE }, [127.0, 117.0, 107.0]),
            (Jitter { hue: 1.0 / 3.0, ..Jitter::NONE }, [0.0, 200.0, 100.0]),
        ] {
            let orange = Tensor::from_slice(&[200u8, 100, 0]).repeat([1, SIDE, SIDE, 1]);
            let pixel = jittered(orange, jitter).get(0).get(40).get(40);
            assert_eq!(download(&pixel), expected, "{jitter:?}");
        }
    }
}
