//! A 3×3 convolution that keeps the image's size, and its gradients.

use fearless_simd::Simd;

use crate::{
    images::Images,
    product::{ROWS, correlate, mix},
    spectra::{Inputs, Kernels, Outputs, STRIDE, Spectra, Tile},
    vectors::LANES,
};

/// Tiles that are transformed at a time: enough to pay for fetching the weights, and few enough
/// for their spectra to stay in the cache.
const BATCH: usize = 9 * ROWS;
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
    pub fn backward(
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
            correlate(simd, &from, &to, &mut total.weight, tiles.len());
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
