//! Adam (Kingma and Ba, 2015). Ours, because tch cannot save its optimizers' state.

use anyhow::Result;
use tch::Tensor;

use crate::{
    Layout, Weights,
    transfer::{is_lendable, lend, lend_mut},
    weights::{read_flat, write_flat},
};

const BETA1: f64 = 0.9;
const BETA2: f64 = 0.999;
const EPSILON: f64 = 1e-8;
/// Up to this many, dispatching libtorch's operations takes longer than their arithmetic.
const FEW_WEIGHTS: usize = 1 << 15;

pub struct Adam {
    /// Both laid out like [`Weights::flat`].
    first_moment: Tensor,
    second_moment: Tensor,
    steps: u64,
}

impl Adam {
    const FIRST: &str = "adam.first_moment.";
    const SECOND: &str = "adam.second_moment.";

    pub fn new(weights: &Weights) -> Self {
        let zeros = || weights.flat().zeros_like();
        Self { first_moment: zeros(), second_moment: zeros(), steps: 0 }
    }

    /// One step down the gradient of `loss`.
    pub fn minimize(&mut self, weights: &Weights, loss: &Tensor, rate: f64) {
        self.descend(weights, weights.gradient(loss), rate);
    }

    /// `gradient` is laid out like [`Weights::flat`].
    pub fn descend(&mut self, weights: &Weights, mut gradient: Tensor, rate: f64) {
        self.steps += 1;
        let correction = |beta: f64| 1.0 - beta.powf(self.steps as f64);
        // rate · m̂ / (√v̂ + ε), with every scalar gathered into the denominator.
        let scale = correction(BETA1) / (rate * correction(BETA2).sqrt());
        let epsilon = EPSILON * correction(BETA2).sqrt();
        if is_few_on_host(&gradient) {
            return self.descend_in_one_pass(weights, gradient, scale as f32, epsilon as f32);
        }
        let _ = self.first_moment.lerp_(&gradient, 1.0 - BETA1);
        let _ = self.second_moment.lerp_(&gradient.square_(), 1.0 - BETA2);
        let mut denominator = self.second_moment.sqrt_out(&gradient);
        denominator += epsilon;
        denominator *= -scale;
        let _ = weights.flat().addcdiv_(&self.first_moment, &denominator);
    }

    fn descend_in_one_pass(
        &mut self,
        weights: &Weights,
        mut gradient: Tensor,
        scale: f32,
        epsilon: f32,
    ) {
        let tensors =
            [&mut weights.flat(), &mut gradient, &mut self.first_moment, &mut self.second_moment];
        lend_mut(tensors, |[weights, gradient, first, second]| {
            let moments = first.iter_mut().zip(second);
            for ((weight, &slope), (first, second)) in
                weights.iter_mut().zip(&*gradient).zip(moments)
            {
                *first += (1.0 - BETA1) as f32 * (slope - *first);
                *second += (1.0 - BETA2) as f32 * (slope * slope - *second);
                *weight -= *first / ((second.sqrt() + epsilon) * scale);
            }
        });
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub fn deep_copy(&self) -> Self {
        Self {
            first_moment: self.first_moment.copy(),
            second_moment: self.second_moment.copy(),
            steps: self.steps,
        }
    }

    pub fn to_safetensors(&self, layout: &Layout) -> Result<Vec<u8>> {
        let moments = [(Self::FIRST, &self.first_moment), (Self::SECOND, &self.second_moment)];
        write_flat(layout, &moments)
    }

    pub fn from_safetensors(file: &[u8], steps: u64, weights: &Weights) -> Result<Self> {
        let read = |prefix| {
            anyhow::Ok(read_flat(file, weights.layout(), prefix)?.to(weights.compute().device))
        };
        Ok(Self { first_moment: read(Self::FIRST)?, second_moment: read(Self::SECOND)?, steps })
    }
}

/// Scales `gradient` down, so that its Euclidean norm is at most `max_norm`.
pub fn clip_grad_norm(gradient: &Tensor, max_norm: f64) -> Tensor {
    if is_few_on_host(gradient) && lend(gradient, norm) <= max_norm as f32 {
        return gradient.shallow_clone();
    }
    gradient / (gradient.norm() / max_norm).clamp_min(1.0)
}

fn is_few_on_host(gradient: &Tensor) -> bool {
    gradient.numel() <= FEW_WEIGHTS && is_lendable(gradient)
}

fn norm(values: &[f32]) -> f32 {
    // Several sums side by side, which the compiler can keep in vectors.
    let mut sums = [0.0; 64];
    for chunk in values.chunks(sums.len()) {
        for (sum, value) in sums.iter_mut().zip(chunk) {
            *sum += value * value;
        }
    }
    sums.iter().sum::<f32>().sqrt()
}

#[cfg(test)]
mod tests {
    use tch::nn::{self, OptimizerConfig};

    use super::*;
    use crate::{Compute, download, stream};

    #[test]
    fn it_takes_the_steps_that_libtorch_takes() {
        assert_steps_agree(11);
        assert_steps_agree(FEW_WEIGHTS / 256 + 1);
    }

    fn assert_steps_agree(rows: usize) {
        let layout = Layout::new([("layer.weight".to_owned(), vec![rows, 256])].into());
        let weights = Weights::fresh(layout, &mut stream(0, 0), Compute::CPU);
        let ours = weights.get("layer.weight");
        let store = nn::VarStore::new(tch::Device::Cpu);
        let theirs = store.root().var_copy("weight", ours);
        let loss = |weight: &Tensor| (weight * 3.0).sin().square().sum(None);

        let mut adam = Adam::new(&weights);
        let mut reference = nn::Adam::default().build(&store, 0.01).unwrap();
        for _ in 0..5 {
            adam.minimize(&weights, &loss(ours), 0.01);
            reference.backward_step(&loss(&theirs));
        }

        assert!(ours.allclose(&theirs, 0.0, 1e-6, false));
    }

    #[test]
    fn clipping_shortens_only_a_long_gradient_and_keeps_its_direction() {
        let clip =
            |max_norm| download(&clip_grad_norm(&Tensor::from_slice(&[6f32, -8.0]), max_norm));
        assert_eq!([clip(5.0), clip(20.0)], [[3.0, -4.0], [6.0, -8.0]]);
    }
}
