//! Tiles in Winograd's basis, where convolving them is multiplying them point by point.
//!
//! A kernel's row is read as a polynomial and evaluated at 0, 1, -1, 2, -2 and infinity, and the
//! other bases are chosen to match. Going down and across gives a tile's spectrum of 36 points.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::{
    images::Images,
    vectors::{accumulate, load},
};

/// The side of a tile of outputs, and so the distance between tiles.
pub(crate) const STRIDE: usize = 4;
const ORDER: usize = 6;
const POINTS: usize = ORDER * ORDER;

/// How tiles of side `N` enter the basis. The transpose takes them out.
pub(crate) trait Basis<const N: usize> {
    const MATRIX: [[f32; N]; ORDER];
    /// How far a tile reaches over the top and left of its outputs.
    const MARGIN: usize = 0;
}

/// Bᵀ in Lavin and Gray.
pub(crate) struct Inputs;
/// Their G.
pub(crate) struct Kernels;
/// Their A.
pub(crate) struct Outputs;

impl Basis<6> for Inputs {
    const MATRIX: [[f32; 6]; ORDER] = [
        [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
        [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
        [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
        [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
        [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
        [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
    ];
    const MARGIN: usize = 1;
}

impl Basis<3> for Kernels {
    const MATRIX: [[f32; 3]; ORDER] = [
        [1.0 / 4.0, 0.0, 0.0],
        [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
        [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
        [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
        [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
        [0.0, 0.0, 1.0],
    ];
}

impl Basis<4> for Outputs {
    const MATRIX: [[f32; 4]; ORDER] = [
        [1.0, 0.0, 0.0, 0.0],
        [1.0, 1.0, 1.0, 1.0],
        [1.0, -1.0, 1.0, -1.0],
        [1.0, 2.0, 4.0, 8.0],
        [1.0, -2.0, 4.0, -8.0],
        [0.0, 0.0, 0.0, 1.0],
    ];
}

/// An image's index, and the row and column of a tile's first output.
pub(crate) type Tile = [usize; 3];

pub(crate) struct Spectra {
    pub channels: usize,
    /// [points, tiles, channels]
    values: Vec<f32>,
}

impl Spectra {
    pub fn zeros(tiles: usize, channels: usize) -> Self {
        Self { channels, values: vec![0.0; POINTS * tiles * channels] }
    }

    /// For each point, a matrix with a row for each tile.
    pub fn points(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.values.len() / POINTS)
    }

    pub fn points_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let length = self.values.len() / POINTS;
        self.values.chunks_exact_mut(length)
    }

    /// Sets the first spectra to those of `tiles`.
    #[simd]
    pub fn analyse<S: Simd, B: Basis<N>, const N: usize>(
        &mut self,
        simd: S,
        _: B,
        images: &Images,
        tiles: &[Tile],
    ) {
        let zero = S::f32s::splat(simd, 0.0);
        let stride = self.values.len() / POINTS;
        for (index, &tile) in tiles.iter().enumerate() {
            let starts = locate::<B, N>(images, tile);
            for channel in (0..self.channels).step_by(S::f32s::LEN) {
                let mut halfway = [[zero; ORDER]; N];
                for (halfway, starts) in halfway.iter_mut().zip(&starts) {
                    let mut row = [zero; N];
                    for (pixel, start) in row.iter_mut().zip(starts) {
                        if let Some(start) = start {
                            *pixel = load(simd, &images.values, start + channel);
                        }
                    }
                    *halfway = combine(simd, row, |point, pixel| B::MATRIX[point][pixel]);
                }
                for across in 0..ORDER {
                    let column = column(&halfway, across);
                    let points: [_; ORDER] =
                        combine(simd, column, |point, pixel| B::MATRIX[point][pixel]);
                    for (down, point) in points.into_iter().enumerate() {
                        let place = (across * ORDER + down) * stride + index * self.channels;
                        point.store_slice(&mut self.values[place + channel..][..S::f32s::LEN]);
                    }
                }
            }
        }
    }

    /// The transpose of [`Self::analyse`]: adds the first spectra to `tiles`.
    #[simd]
    pub fn synthesise<S: Simd, B: Basis<N>, const N: usize>(
        &self,
        simd: S,
        _: B,
        images: &mut Images,
        tiles: &[Tile],
    ) {
        let zero = S::f32s::splat(simd, 0.0);
        let stride = self.values.len() / POINTS;
        for (index, &tile) in tiles.iter().enumerate() {
            let starts = locate::<B, N>(images, tile);
            for channel in (0..self.channels).step_by(S::f32s::LEN) {
                let mut halfway = [[zero; N]; ORDER];
                for (across, halfway) in halfway.iter_mut().enumerate() {
                    let mut points = [zero; ORDER];
                    for (down, point) in points.iter_mut().enumerate() {
                        let place = (across * ORDER + down) * stride + index * self.channels;
                        *point = load(simd, &self.values, place + channel);
                    }
                    *halfway = combine(simd, points, |pixel, point| B::MATRIX[point][pixel]);
                }
                for (row, starts) in starts.iter().enumerate() {
                    let points = column(&halfway, row);
                    let row: [_; N] = combine(simd, points, |pixel, point| B::MATRIX[point][pixel]);
                    for (pixel, start) in row.into_iter().zip(starts) {
                        if let Some(start) = start {
                            accumulate(simd, &mut images.values, start + channel, pixel);
                        }
                    }
                }
            }
        }
    }
}

/// Where each of a tile's pixels begins, unless it is outside the image.
#[inline(always)]
fn locate<B: Basis<N>, const N: usize>(images: &Images, tile: Tile) -> [[Option<usize>; N]; N] {
    let [image, top, left] = tile;
    let mut starts = [[None; N]; N];
    for (row, starts) in (top..).zip(&mut starts) {
        for (column, start) in (left..).zip(starts) {
            let [row, column] = [row.wrapping_sub(B::MARGIN), column.wrapping_sub(B::MARGIN)];
            *start = (row.max(column) < images.side).then(|| images.start(image, row, column));
        }
    }
    starts
}

/// A constant matrix times a vector. Once this is unrolled, its zeros cost nothing.
#[inline(always)]
fn combine<S: Simd, const FROM: usize, const TO: usize>(
    simd: S,
    terms: [S::f32s; FROM],
    matrix: impl Fn(usize, usize) -> f32,
) -> [S::f32s; TO] {
    // Adding to -0 changes no number, so the compiler may leave that addition out.
    let mut sums = [S::f32s::splat(simd, -0.0); TO];
    for (to, sum) in sums.iter_mut().enumerate() {
        for (from, term) in terms.iter().enumerate() {
            if matrix(to, from) != 0.0 {
                *sum = term.mul_add(matrix(to, from), *sum);
            }
        }
    }
    sums
}

#[inline(always)]
fn column<T: Copy, const ROWS: usize, const N: usize>(
    rows: &[[T; N]; ROWS],
    at: usize,
) -> [T; ROWS] {
    std::array::from_fn(|row| rows[row][at])
}
