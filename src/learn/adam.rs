//! Adam (Kingma and Ba, 2015). Ours, because tch cannot save its optimizers' state.

use anyhow::Result;
use tch::Tensor;

use crate::{
    Layout, Weights,
    weights::{read_flat, write_flat},
};

const BETA1: f64 = 0.9;
const BETA2: f64 = 0.999;
const EPSILON: f64 = 1e-8;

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
        let _ = self.first_moment.lerp_(&gradient, 1.0 - BETA1);
        let _ = self.second_moment.lerp_(&gradient.square_(), 1.0 - BETA2);
        // rate · m̂ / (√v̂ + ε), with every scalar gathered into the denominator.
        let scale = correction(BETA1) / (rate * correction(BETA2).sqrt());
        let mut denominator = self.second_moment.sqrt_out(&gradient);
        denominator += EPSILON * correction(BETA2).sqrt();
        denominator *= -scale;
        let _ = weights.flat().addcdiv_(&self.first_moment, &denominator);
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
    gradient / (gradient.norm() / max_norm).clamp_min(1.0)
}

#[cfg(test)]
mod tests {
    use tch::nn::{self, OptimizerConfig};

    use super::*;
    use crate::{Compute, download, stream};

    #[test]
    fn it_takes_the_steps_that_libtorch_takes() {
        let layout = Layout::new([("layer.weight".to_owned(), vec![11, 256])].into());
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
