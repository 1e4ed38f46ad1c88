//! Small networks of dense layers, computed without libtorch.
//!
//! At this size, dispatching an operation of libtorch's takes longer than its arithmetic.

use ndarray::{Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, linalg};
use towerctl_kinds::problems::{Activation, QLayer, QPlan};

use crate::Layout;

/// For a larger layer, libtorch's threads can be of use.
const MAX_LAYER_WEIGHTS: usize = 1 << 16;

/// Its weights are passed in, laid out like [`Weights::flat`](crate::Weights::flat).
#[derive(Clone)]
pub(super) struct DenseNetwork {
    trunk: Chain,
    /// The advantage and the value of a dueling network.
    heads: Option<[Chain; 2]>,
}

/// What a forward pass leaves for the backward one. Rows are observations.
pub(super) struct DensePass {
    pub values: Array2<f32>,
    trunk: Activations,
    heads: Option<[Activations; 2]>,
}

#[derive(Clone)]
struct Chain(Vec<Layer>);

/// A chain's input, and then each layer's output.
struct Activations(Vec<Array2<f32>>);

#[derive(Clone, Copy)]
enum Layer {
    Normalize { centre: f32, spread: f32 },
    Linear(Linear),
}

#[derive(Clone, Copy)]
struct Linear {
    /// Where the two tensors begin.
    weight: usize,
    bias: usize,
    /// Outputs and inputs.
    shape: (usize, usize),
    activation: Activation,
}

impl DenseNetwork {
    /// `None` if it has a large layer, or one of another kind.
    pub fn new(plan: &QPlan, layout: &Layout) -> Option<Self> {
        let chain = |layers| Chain::new(layers, plan, layout);
        let heads = [chain(&plan.advantage)?, chain(&plan.value)?];
        Some(Self { trunk: chain(&plan.trunk)?, heads: (!plan.value.is_empty()).then_some(heads) })
    }

    pub fn forward(&self, weights: &[f32], input: Array2<f32>) -> DensePass {
        let trunk = self.trunk.forward(weights, input);
        let through = |head: &Chain| head.forward(weights, trunk.output().clone());
        let heads = self.heads.as_ref().map(|heads| heads.each_ref().map(through));
        let values = match &heads {
            Some([advantage, value]) => centred(advantage.output()) + value.output(),
            None => trunk.output().clone(),
        };
        DensePass { values, trunk, heads }
    }

    /// The gradient by the weights, from `slope`, which is that by the action values.
    pub fn backward(&self, weights: &[f32], pass: &DensePass, mut slope: Array2<f32>) -> Vec<f32> {
        let mut gradient = vec![0.0; weights.len()];
        if let Some((heads, seen)) = self.heads.as_ref().zip(pass.heads.as_ref()) {
            let by_advantage = heads[0].backward(weights, &seen[0], centred(&slope), &mut gradient);
            let by_value = heads[1].backward(weights, &seen[1], row_sums(&slope), &mut gradient);
            slope = by_advantage + by_value;
        }
        self.trunk.backward(weights, &pass.trunk, slope, &mut gradient);
        gradient
    }
}

impl Chain {
    fn new(layers: &[(String, QLayer)], plan: &QPlan, layout: &Layout) -> Option<Self> {
        let mut chain = Vec::new();
        for (name, layer) in layers {
            match *layer {
                // Rows are flat from the start.
                QLayer::Flatten => {}
                QLayer::Normalize { centre, spread } => {
                    chain.push(Layer::Normalize { centre: centre as f32, spread: spread as f32 });
                }
                QLayer::Dense { activation, .. } => {
                    let weight = format!("{name}.weight");
                    let &[outputs, inputs] = &plan.shapes[&weight][..] else { return None };
                    if outputs * inputs > MAX_LAYER_WEIGHTS {
                        return None;
                    }
                    chain.push(Layer::Linear(Linear {
                        weight: layout.offset(&weight),
                        bias: layout.offset(&format!("{name}.bias")),
                        shape: (outputs, inputs),
                        activation,
                    }));
                }
                _ => return None,
            }
        }
        Some(Self(chain))
    }

    fn forward(&self, weights: &[f32], input: Array2<f32>) -> Activations {
        let mut seen = Activations(vec![input]);
        for layer in &self.0 {
            let output = match *layer {
                Layer::Normalize { centre, spread } => (seen.output() - centre) / spread,
                Layer::Linear(linear) => linear.forward(weights, seen.output()),
            };
            seen.0.push(output);
        }
        seen
    }

    /// Fills in its layers' part of `gradient`, and returns the slope by its input.
    fn backward(
        &self,
        weights: &[f32],
        seen: &Activations,
        slope: Array2<f32>,
        gradient: &mut [f32],
    ) -> Array2<f32> {
        let layers = self.0.iter().zip(seen.0.array_windows()).rev();
        layers.fold(slope, |slope, (layer, ends)| match *layer {
            Layer::Normalize { spread, .. } => slope / spread,
            Layer::Linear(linear) => linear.backward(weights, ends, slope, gradient),
        })
    }
}

impl Activations {
    fn output(&self) -> &Array2<f32> {
        self.0.last().expect("the input is always there")
    }
}

impl Linear {
    fn weight(self, weights: &[f32]) -> ArrayView2<'_, f32> {
        ArrayView2::from_shape(self.shape, &weights[self.weight..]).expect("the layout holds it")
    }

    fn forward(self, weights: &[f32], input: &Array2<f32>) -> Array2<f32> {
        let weight = self.weight(weights);
        let bias = &weights[self.bias..][..self.shape.0];
        let mut output =
            Array2::from_shape_vec((input.nrows(), bias.len()), bias.repeat(input.nrows()))
                .expect("there is a bias for each row");
        if input.nrows() == 1 {
            // A product of matrices would first repack the weights.
            linalg::general_mat_vec_mul(1.0, &weight, &input.row(0), 1.0, &mut output.row_mut(0));
        } else {
            linalg::general_mat_mul(1.0, input, &weight.t(), 1.0, &mut output);
        }
        match self.activation {
            Activation::Identity => output,
            // Not `max`, which would hide a NaN from the guards.
            Activation::Relu => output.mapv_into(|x| if x < 0.0 { 0.0 } else { x }),
            Activation::Tanh => output.mapv_into(f32::tanh),
            Activation::Sigmoid => output.mapv_into(|x| 1.0 / (1.0 + (-x).exp())),
        }
    }

    fn backward(
        self,
        weights: &[f32],
        [input, output]: &[Array2<f32>; 2],
        mut slope: Array2<f32>,
        gradient: &mut [f32],
    ) -> Array2<f32> {
        match self.activation {
            Activation::Identity => {}
            Activation::Relu => slope.zip_mut_with(output, |it, &y| *it *= f32::from(y > 0.0)),
            Activation::Tanh => slope.zip_mut_with(output, |it, y| *it *= 1.0 - y * y),
            Activation::Sigmoid => slope.zip_mut_with(output, |it, y| *it *= y * (1.0 - y)),
        }
        let mut by_weight = ArrayViewMut2::from_shape(self.shape, &mut gradient[self.weight..])
            .expect("the layout holds it");
        linalg::general_mat_mul(1.0, &slope.t(), input, 0.0, &mut by_weight);
        let mut by_bias = ArrayViewMut1::from(&mut gradient[self.bias..][..self.shape.0]);
        by_bias.assign(&slope.sum_axis(Axis(0)));
        slope.dot(&self.weight(weights))
    }
}

/// As a column.
fn row_sums(rows: &Array2<f32>) -> Array2<f32> {
    rows.sum_axis(Axis(1)).insert_axis(Axis(1))
}

/// Each row less its mean.
fn centred(rows: &Array2<f32>) -> Array2<f32> {
    rows - row_sums(rows) / rows.ncols() as f32
}
