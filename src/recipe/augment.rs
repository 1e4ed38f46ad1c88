//! Small changes of colour and position that leave a frame's meaning, and its bars, alone.

use std::f32::consts::TAU;

use glam::{Mat3, Vec3};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_learn::{Compute, Generator};
use towerctl_tower::{Action, Frame};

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

/// One augmentation for each frame of a batch, on the device.
pub(crate) struct AugmentationBatch {
    pub effect: Effect,
    /// [frames, 15], as [`Augmentation::numbers`] gives them.
    pub numbers: Tensor,
}

/// The most that any frame of a batch needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    None,
    Mirror,
    Jitter,
}

impl Augmentation {
    /// The widths of the parts of [`Self::numbers`].
    const PARTS: [i64; 5] = [1, 1, 1, 3, 9];

    /// The action that does the same in the augmented frames.
    pub fn of_action(&self, action: Action) -> Action {
        if self.mirror { action.mirrored() } else { action }
    }

    fn effect(&self) -> Effect {
        match (self.jitter, self.mirror) {
            (Some(_), _) => Effect::Jitter,
            (None, true) => Effect::Mirror,
            (None, false) => Effect::None,
        }
    }

    /// The weights of a pixel and of the mean grey, and the gamma. Then where the scene lies in a
    /// padded copy: its first row, a row's first byte, and the bytes from each pixel to the next.
    /// Lastly the colour matrix.
    fn numbers(&self) -> impl Iterator<Item = f32> {
        let jitter = self.jitter.unwrap_or(Jitter::NONE);
        let of_pixel = jitter.brightness * jitter.contrast / 255.0;
        let of_grey = jitter.brightness * (1.0 - jitter.contrast) / 255.0;
        let [left, top] = jitter.shift.map(|pixels| MAX_SHIFT - pixels);
        let (first, direction) = if self.mirror { (left + SIDE - 1, -1) } else { (left, 1) };
        let places = [top, 3 * first, 3 * direction].map(|place| place as f32);
        // Column-major, which is the transpose that multiplying rows of pixels needs.
        let matrix = (jitter.colour_matrix() * 255.0).to_cols_array();
        [of_pixel, of_grey, jitter.gamma].into_iter().chain(places).chain(matrix)
    }
}

impl AugmentationBatch {
    pub fn upload(augmentations: &[Augmentation], compute: Compute) -> Self {
        let numbers: Vec<_> = augmentations.iter().flat_map(Augmentation::numbers).collect();
        Self {
            effect: augmentations.iter().map(Augmentation::effect).max().unwrap_or(Effect::None),
            numbers: compute.upload(&numbers).view([augmentations.len() as i64, -1]),
        }
    }
}

impl Effect {
    /// Changes `frames` in place: bytes of shape [frames, 84, 84, 3].
    pub fn apply(self, frames: &Tensor, numbers: &Tensor) {
        let parts = numbers.unsqueeze(1).split_with_sizes(Augmentation::PARTS, 2);
        let [of_pixel, of_grey, gamma, places, matrix] = &parts[..] else {
            unreachable!("there are five parts");
        };
        let mut scene = frames.narrow(1, BAR_ROWS, SCENE_ROWS);
        let recoloured = match self {
            Self::None => return,
            Self::Mirror => scene.shallow_clone(),
            Self::Jitter => recolour(&scene, [of_pixel, of_grey, gamma], matrix),
        };
        scene.copy_(&reposition(&recoloured, places));
    }
}

/// Applies one augmentation to each of `frames`.
pub(crate) fn augment(frames: Tensor, augmentations: &[Augmentation], compute: Compute) -> Tensor {
    let AugmentationBatch { effect, numbers } = AugmentationBatch::upload(augmentations, compute);
    effect.apply(&frames, &numbers);
    frames
}

/// The three factors have the shape [frames, 1, 1].
fn recolour(scene: &Tensor, [of_pixel, of_grey, gamma]: [&Tensor; 3], matrix: &Tensor) -> Tensor {
    let count = scene.size()[0];
    let mut pixels = scene.to_kind(Kind::Float).view([count, -1, 3]);
    let column_sums = pixels.view([count, SCENE_ROWS, -1]).sum_dim_intlist(1, false, None);
    let sums = column_sums.view([count, SIDE, 3]).sum_dim_intlist(1, true, None);
    let [red, green, blue] = [0, 1, 2].map(|channel| {
        let share = f64::from(LUMA[channel]) / (SCENE_ROWS * SIDE) as f64;
        sums.narrow(2, channel as i64, 1) * share
    });
    pixels *= of_pixel;
    pixels += (red + green + blue) * of_grey;
    // The gamma as exp(γ log x), which is several times faster than a tensor of powers.
    let _ = pixels.clamp_(1e-6, 1.0).log_();
    pixels *= gamma;
    // Four pixels at a time, which takes a third as long as multiplying by so small a matrix.
    let diagonal = Tensor::eye(4, (Kind::Float, scene.device())).view([4, 1, 4, 1]);
    let blocks = (diagonal * matrix.view([count, 1, 3, 1, 3])).reshape([count, 12, 12]);
    let mut pixels = pixels.exp_().view([count, -1, 12]).bmm(&blocks);
    pixels.round_().clamp_(0.0, 255.0).to_kind(Kind::Uint8).view_as(scene)
}

/// Shifts with black fill, and mirrors. `places` is [frames, 1, 3], as in [`Augmentation::numbers`].
fn reposition(scene: &Tensor, places: &Tensor) -> Tensor {
    const PADDED_ROWS: i64 = SCENE_ROWS + 2 * MAX_SHIFT;
    let count = scene.size()[0];
    let range = |end: i64| Tensor::arange(end, (Kind::Int64, scene.device()));
    let places = places.to_kind(Kind::Int64);
    let [top, first_byte, stride] = [0, 1, 2].map(|index| places.narrow(2, index, 1));
    let padded = scene.constant_pad_nd([0, 0, MAX_SHIFT, MAX_SHIFT, MAX_SHIFT, MAX_SHIFT]);

    let rows = range(count * PADDED_ROWS).view([count, 1, -1]).narrow(2, 0, SCENE_ROWS) + top;
    let rows = padded.view([count * PADDED_ROWS, -1]).index_select(0, &rows.view(-1));
    let bytes = (first_byte + range(3)).addcmul(&stride, &range(SIDE).view([-1, 1]));
    let bytes = bytes.view([count, 1, -1]).expand([-1, SCENE_ROWS, -1], false);
    rows.view([count, SCENE_ROWS, -1]).gather(2, &bytes, false).view_as(scene)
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
