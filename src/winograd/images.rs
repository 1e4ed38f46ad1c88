//! A few images, and the operations on them other than convolution.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::vectors::{LANES, load};

#[derive(Clone)]
pub(crate) struct Images {
    pub side: usize,
    pub channels: usize,
    /// [images, side, side, channels]
    pub values: Vec<f32>,
}

impl Images {
    pub fn zeros(count: usize, side: usize, channels: usize) -> Self {
        Self { side, channels, values: vec![0.0; count * side * side * channels] }
    }

    pub fn zeros_like(&self) -> Self {
        Self::zeros(self.count(), self.side, self.channels)
    }

    /// Fills each pixel up with zeros to a whole number of vectors.
    pub fn padded(values: &[f32], side: usize, channels: usize) -> Self {
        let count = values.len() / (side * side * channels);
        let mut images = Self::zeros(count, side, channels.next_multiple_of(LANES));
        let pixels = images.values.chunks_exact_mut(images.channels);
        for (pixel, given) in pixels.zip(values.chunks_exact(channels)) {
            pixel[..channels].copy_from_slice(given);
        }
        images
    }

    pub fn count(&self) -> usize {
        self.values.len() / (self.side * self.side * self.channels)
    }

    /// Where a pixel begins in `values`.
    pub fn start(&self, image: usize, row: usize, column: usize) -> usize {
        ((image * self.side + row) * self.side + column) * self.channels
    }

    /// `addend` is one pixel or one image, and is repeated as needed.
    pub fn add(&mut self, addend: &[f32]) {
        self.values.chunks_exact_mut(addend.len()).for_each(|part| add(part, addend));
    }

    /// The gradient of [`Self::add`]'s addend, where these are that of the result.
    pub fn sum_into(&self, total: &mut [f32]) {
        self.values.chunks_exact(total.len()).for_each(|part| add(total, part));
    }

    /// ReLU. Unlike `max`, it lets a NaN through to the loss, where a guard sees it.
    pub fn rectify(&mut self) {
        self.values.iter_mut().for_each(|value| *value = if *value < 0.0 { 0.0 } else { *value });
    }

    /// Takes a gradient back through the [`Self::rectify`] that made `rectified`.
    pub fn mask(&mut self, rectified: &Self) {
        for (gradient, &value) in self.values.iter_mut().zip(&rectified.values) {
            *gradient = if value > 0.0 { *gradient } else { 0.0 };
        }
    }

    /// Over 3×3 windows at a stride of 2. Also returns the start of each maximum's pixel.
    /// A NaN counts only at a window's start. That will do, as convolving smears it over a tile.
    #[simd]
    pub fn max_pool<S: Simd>(&self, simd: S) -> (Self, Vec<u32>) {
        let mut pooled = Self::zeros(self.count(), self.side.div_ceil(2), self.channels);
        let mut winners = vec![0; pooled.values.len()];
        let Self { side, channels, .. } = pooled;
        let pixels = pooled.values.chunks_mut(channels).zip(winners.chunks_mut(channels));
        for (pixel, (maxima, winners)) in pixels.enumerate() {
            // At an edge, a window holds some pixels twice.
            let around =
                |at: usize| [(2 * at).saturating_sub(1), 2 * at, (2 * at + 1).min(self.side - 1)];
            let (rows, columns) = (around(pixel / side % side), around(pixel % side));
            let image = pixel / side / side;
            let window = rows.map(|row| columns.map(|column| self.start(image, row, column)));
            for channel in (0..channels).step_by(S::f32s::LEN) {
                let mut maximum = load(simd, &self.values, window[0][0] + channel);
                let mut winner = S::u32s::splat(simd, window[0][0] as u32);
                for &start in &window.as_flattened()[1..] {
                    let rival = load(simd, &self.values, start + channel);
                    let wins = rival.simd_gt(maximum);
                    maximum = wins.select(rival, maximum);
                    winner = wins.select(S::u32s::splat(simd, start as u32), winner);
                }
                maximum.store_slice(&mut maxima[channel..][..S::f32s::LEN]);
                winner.store_slice(&mut winners[channel..][..S::f32s::LEN]);
            }
        }
        (pooled, winners)
    }

    /// Takes a gradient back through a [`Self::max_pool`] of images with this `side`.
    pub fn unpool(&self, winners: &[u32], side: usize) -> Self {
        let mut spread = Self::zeros(self.count(), side, self.channels);
        for (winners, pixel) in winners.chunks(self.channels).zip(self.values.chunks(self.channels))
        {
            for (channel, (&start, gradient)) in winners.iter().zip(pixel).enumerate() {
                spread.values[start as usize + channel] += gradient;
            }
        }
        spread
    }
}

pub(crate) fn add(total: &mut [f32], addend: &[f32]) {
    total.iter_mut().zip(addend).for_each(|(total, addend)| *total += addend);
}
