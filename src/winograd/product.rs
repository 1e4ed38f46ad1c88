//! Products of spectra: at each of their points, one small matrix times another.

use std::array;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::{
    spectra::Spectra,
    vectors::{accumulate, load},
};

/// The rows of a product that are summed at a time, in two registers each.
pub(crate) const ROWS: usize = 4;

/// Sets the first `tiles` of `to` to those of `from` times `weight`.
pub(crate) fn mix(
    simd: impl Simd,
    from: &Spectra,
    weight: &Spectra,
    to: &mut Spectra,
    tiles: usize,
) {
    let (depth, width) = (from.channels, to.channels);
    for ((from, weight), to) in from.points().zip(weight.points()).zip(to.points_mut()) {
        let band = |first: usize| {
            let rows: [_; ROWS] = array::from_fn(|row| &from[(first + row) * depth..][..depth]);
            (0..depth).map(move |at| rows.map(|row| &row[at]))
        };
        let to = &mut to[..tiles * width];
        to.fill(0.0);
        multiply(simd, band, weight, to, width);
    }
}

/// Adds the gradient of [`mix`]'s weight to `total`, where `to` is that of its result.
pub(crate) fn correlate(
    simd: impl Simd,
    from: &Spectra,
    to: &Spectra,
    total: &mut Spectra,
    tiles: usize,
) {
    let (depth, width) = (from.channels, to.channels);
    for ((from, to), total) in from.points().zip(to.points()).zip(total.points_mut()) {
        let band = |first: usize| {
            let tiles = from.chunks_exact(depth);
            tiles.map(move |tile| tile[first..].first_chunk().expect("it is padded").each_ref())
        };
        multiply(simd, band, &to[..tiles * width], total, width);
    }
}

/// `total += left × right`. Those two have `width` columns, a multiple of two vectors, and their
/// sizes say how much of `left` counts: the rest is padding or stale. `left` gives the columns of
/// the band that begins at a row.
///
/// Ours, as the crates for this need raw pointers or first repack matrices that are too small to
/// repay it.
#[simd]
pub(crate) fn multiply<'a, S: Simd, Band: Iterator<Item = [&'a f32; ROWS]>>(
    simd: S,
    left: impl Fn(usize) -> Band,
    right: &[f32],
    total: &mut [f32],
    width: usize,
) {
    for (band, total) in total.chunks_mut(ROWS * width).enumerate() {
        for column in (0..width).step_by(2 * S::f32s::LEN) {
            let columns = [column, column + S::f32s::LEN];
            let mut sums = [[S::f32s::splat(simd, 0.0); 2]; ROWS];
            for (left, right) in left(band * ROWS).zip(right.chunks_exact(width)) {
                let right = &right[column..column + 2 * S::f32s::LEN];
                let right = [load(simd, right, 0), load(simd, right, S::f32s::LEN)];
                for (sums, &left) in sums.iter_mut().zip(left) {
                    *sums = [right[0].mul_add(left, sums[0]), right[1].mul_add(left, sums[1])];
                }
            }
            for (total, sums) in total.chunks_exact_mut(width).zip(sums) {
                accumulate(simd, total, columns[0], sums[0]);
                accumulate(simd, total, columns[1], sums[1]);
            }
        }
    }
}
