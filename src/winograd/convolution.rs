//! A 3×3 convolution that keeps the image's size, and its gradients.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::{
    images::Images,
    spectra::{Inputs, Kernels, Outputs, STRIDE, Spectra, Tile},
    vectors::{LANES, accumulate, load},
};

/// Tiles that are transformed at a time: enough to pay for fetching the weights, and few enough
/// for their spectra to stay in the cache.
const BATCH: usize = 36;
/// The rows of a product that are summed at a time, in two registers each.
const ROWS: usize = 4;
/// A 3×3 kernel is a single tile.
const WHOLE: &[Tile] = &[[0; 3]];

/// A convolution's parameters, or their gradients.
#[derive(Clone)]
pub struct Filter {
    pub inputs: usize,
    /// A multiple of 32.
    pub outputs: usize,
    /// [3, 3, inputs, outputs]
    pub weight: Vec<f32>,
    /// One pixel or a whole image, to be added to the result.
    pub offset: Vec<f32>,
}

pub(crate) struct Convolution {
    inputs: usize,
    pub outputs: usize,
    /// At each point, a matrix of shape [inputs, outputs].
    weight: Spectra,
    transposed: Spectra,
    pub offset: Vec<f32>,
}

/// Summed over images in Winograd's basis, so that it leaves the basis only once.
pub(crate) struct Gradient {
    weight: Spectra,
    pub offset: Vec<f32>,
}

impl Convolution {
    pub fn new(simd: impl Simd, filter: Filter) -> Self {
        let Filter { inputs, outputs, weight, offset } = filter;
        assert!(outputs.is_multiple_of(2 * LANES), "{outputs} channels do not fill two vectors");
        let analyse = |values| {
            let kernels = Images { side: 3, channels: inputs * outputs, values };
            let mut spectra = Spectra::zeros(1, kernels.channels);
            spectra.analyse(simd, Kernels, &kernels, WHOLE);
            spectra
        };
        let mut transposed = Vec::with_capacity(weight.len());
        for matrix in weight.chunks_exact(inputs * outputs) {
            (0..outputs)
                .for_each(|first| transposed.extend(matrix[first..].iter().step_by(outputs)));
        }
        Self { inputs, outputs, weight: analyse(weight), transposed: analyse(transposed), offset }
    }

    /// Adds the result, without the offset, to `output`.
    pub fn apply(&self, simd: impl Simd, input: &Images, output: &mut Images) {
        let [mut from, mut to] = [input, output].map(|it| Spectra::zeros(BATCH, it.channels));
        for tiles in tiles(input).chunks(BATCH) {
            from.analyse(simd, Inputs, input, tiles);
            mix(simd, &from, &self.weight, &mut to, tiles.len());
            to.synthesise(simd, Outputs, output, tiles);
        }
    }

    /// Adds the weight's gradient to `total`, and the input's to `input_gradient`.
    pub fn reverse(
        &self,
        simd: impl Simd,
        input: &Images,
        output_gradient: &Images,
        total: &mut Gradient,
        mut input_gradient: Option<&mut Images>,
    ) {
        let [mut from, mut to] =
            [input, output_gradient].map(|it| Spectra::zeros(BATCH, it.channels));
        for tiles in tiles(input).chunks(BATCH) {
            from.analyse(simd, Inputs, input, tiles);
            to.analyse(simd, Outputs, output_gradient, tiles);
            for ((from, to), total) in from.points().zip(to.points()).zip(total.weight.points_mut())
            {
                let (from, to) =
                    (&from[..tiles.len() * input.channels], &to[..tiles.len() * self.outputs]);
                let band = |first: usize| {
                    from.chunks_exact(input.channels).map(move |tile| {
                        let [a, b, c, d] =
                            tile[first..].first_chunk().expect("channels are padded");
                        [a, b, c, d]
                    })
                };
                multiply(simd, band, to, total, self.outputs);
            }
            if let Some(input_gradient) = &mut input_gradient {
                mix(simd, &to, &self.transposed, &mut from, tiles.len());
                from.synthesise(simd, Inputs, input_gradient, tiles);
            }
        }
    }

    pub fn zero_gradient(&self) -> Gradient {
        let weight = Spectra::zeros(1, self.inputs * self.outputs);
        Gradient { weight, offset: vec![0.0; self.offset.len()] }
    }

    pub fn finish(&self, simd: impl Simd, gradient: &Gradient) -> Filter {
        let Self { inputs, outputs, .. } = *self;
        let mut kernels = Images::zeros(1, 3, inputs * outputs);
        gradient.weight.synthesise(simd, Kernels, &mut kernels, WHOLE);
        Filter { inputs, outputs, weight: kernels.values, offset: gradient.offset.clone() }
    }
}

fn tiles(images: &Images) -> Vec<Tile> {
    let starts = || (0..images.side).step_by(STRIDE);
    let rows = (0..images.count()).flat_map(|image| starts().map(move |row| (image, row)));
    rows.flat_map(|(image, row)| starts().map(move |column| [image, row, column])).collect()
}

/// Sets the first `tiles` of `to` to those of `from` times `weight`, point by point.
fn mix(simd: impl Simd, from: &Spectra, weight: &Spectra, to: &mut Spectra, tiles: usize) {
    for ((from, weight), to) in from.points().zip(weight.points()).zip(to.points_mut()) {
        let (depth, width) = (from.len() / BATCH, to.len() / BATCH);
        let band = |first: usize| {
            let rows: [_; ROWS] =
                std::array::from_fn(|row| &from[(first + row) * depth..][..depth]);
            (0..depth).map(move |at| rows.map(|row| &row[at]))
        };
        let to = &mut to[..tiles * width];
        to.fill(0.0);
        multiply(simd, band, weight, to, width);
    }
}

/// `total += left × right`, where `right` and `total` have `width` columns. `left` gives the
/// columns of the band that begins at a row. General routines lose a fifth on matrices so small.
#[simd]
fn multiply<'a, S: Simd, Band: Iterator<Item = [&'a f32; ROWS]>>(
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
