//! Small networks of dense layers, computed without libtorch.
//!
//! At this size, dispatching an operation of libtorch's takes longer than its arithmetic.

use towerctl_kinds::problems::{Activation, QLayer, QPlan};
use towerctl_winograd::Matrix;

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

/// What a forward pass leaves for the backward one. Each column is an observation's.
pub(super) struct DensePass {
    pub values: Matrix,
    trunk: Activations,
    heads: Option<[Activations; 2]>,
}

#[derive(Clone)]
struct Chain(Vec<Layer>);

/// A chain's input, and then each layer's output.
struct Activations(Vec<Matrix>);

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
    outputs: usize,
    inputs: usize,
    activation: Activation,
}

impl DenseNetwork {
    /// `None` if it has a large layer, or one of another kind.
    pub fn new(plan: &QPlan, layout: &Layout) -> Option<Self> {
        let chain = |layers| Chain::new(layers, plan, layout);
        let heads = [chain(&plan.advantage)?, chain(&plan.value)?];
        Some(Self { trunk: chain(&plan.trunk)?, heads: (!plan.value.is_empty()).then_some(heads) })
    }

    pub fn forward(&self, weights: &[f32], input: Matrix) -> DensePass {
        let trunk = self.trunk.forward(weights, input);
        let through = |head: &Chain| head.forward(weights, trunk.output().clone());
        let heads = self.heads.as_ref().map(|heads| heads.each_ref().map(through));
        let values = match &heads {
            Some([advantage, value]) => plus_row(centred(advantage.output()), value.output()),
            None => trunk.output().clone(),
        };
        DensePass { values, trunk, heads }
    }

    /// The gradient by the weights, from `slope`, which is that by the action values.
    pub fn backward(&self, weights: &[f32], pass: &DensePass, mut slope: Matrix) -> Vec<f32> {
        let mut gradient = vec![0.0; weights.len()];
        if let Some((heads, seen)) = self.heads.as_ref().zip(pass.heads.as_ref()) {
            let by_value = heads[1].backward(weights, &seen[1], summed(&slope), &mut gradient);
            slope = heads[0].backward(weights, &seen[0], centred(&slope), &mut gradient);
            slope.zip_map(&by_value, |advantage, value| advantage + value);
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
                // Observations are flat from the start.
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
                        outputs,
                        inputs,
                        activation,
                    }));
                }
                _ => return None,
            }
        }
        Some(Self(chain))
    }

    fn forward(&self, weights: &[f32], input: Matrix) -> Activations {
        let mut seen = Activations(vec![input]);
        for layer in &self.0 {
            let output = match *layer {
                Layer::Normalize { centre, spread } => {
                    let mut output = seen.output().clone();
                    output.map(|x| (x - centre) / spread);
                    output
                }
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
        mut slope: Matrix,
        gradient: &mut [f32],
    ) -> Matrix {
        for (layer, ends) in self.0.iter().zip(seen.0.array_windows()).rev() {
            match *layer {
                Layer::Normalize { spread, .. } => slope.map(|it| it / spread),
                Layer::Linear(linear) => slope = linear.backward(weights, ends, slope, gradient),
            }
        }
        slope
    }
}

impl Activations {
    fn output(&self) -> &Matrix {
        self.0.last().expect("the input is always there")
    }
}

impl Linear {
    fn weight(self, weights: &[f32]) -> &[f32] {
        &weights[self.weight..][..self.outputs * self.inputs]
    }

    fn forward(self, weights: &[f32], input: &Matrix) -> Matrix {
        let mut output = Matrix::zeros(self.outputs, input.columns());
        for (row, &bias) in output.rows_mut().zip(&weights[self.bias..]) {
            row.fill(bias);
        }
        output.add_product(self.weight(weights), input);
        match self.activation {
            Activation::Identity => {}
            // Not `max`, which would hide a NaN from the guards.
            Activation::Relu => output.map(|x| if x < 0.0 { 0.0 } else { x }),
            Activation::Tanh => output.map(f32::tanh),
            Activation::Sigmoid => output.map(|x| 1.0 / (1.0 + (-x).exp())),
        }
        output
    }

    fn backward(
        self,
        weights: &[f32],
        [input, output]: &[Matrix; 2],
        mut slope: Matrix,
        gradient: &mut [f32],
    ) -> Matrix {
        match self.activation {
            Activation::Identity => {}
            Activation::Relu => slope.zip_map(output, |it, y| if y > 0.0 { it } else { 0.0 }),
            Activation::Tanh => slope.zip_map(output, |it, y| it * (1.0 - y * y)),
            Activation::Sigmoid => slope.zip_map(output, |it, y| it * y * (1.0 - y)),
        }
        let by_weight = slope.times(&input.transposed());
        for (place, row) in gradient[self.weight..].chunks_mut(self.inputs).zip(by_weight.rows()) {
            place.copy_from_slice(row);
        }
        for (place, row) in gradient[self.bias..].iter_mut().zip(slope.rows()) {
            *place = row.iter().sum();
        }
        Matrix::transposed_product(self.weight(weights), &slope)
    }
}

/// All the rows added up, as one.
fn summed(matrix: &Matrix) -> Matrix {
    Matrix::transposed_product(&vec![1.0; matrix.rows().len()], matrix)
}

fn plus_row(mut matrix: Matrix, row: &Matrix) -> Matrix {
    let ones = vec![1.0; matrix.rows().len()];
    matrix.add_product(&ones, row);
    matrix
}

/// Each column less its mean.
fn centred(matrix: &Matrix) -> Matrix {
    let mut means = summed(matrix);
    means.map(|sum| -sum / matrix.rows().len() as f32);
    plus_row(matrix.clone(), &means)
}
