//! Small helpers for tensors in f64 on the CPU, which is what both studies compute with.

use rand::RngExt;
use rand_distr::StandardNormal;
use tch::{Device, Kind, Tensor};
use towerctl_learn::Generator;

pub const DOUBLE: (Kind, Device) = (Kind::Double, Device::Cpu);

/// The elements, in row-major order.
pub fn numbers(tensor: &Tensor) -> Vec<f64> {
    let mut values = vec![0.0; tensor.numel()];
    tensor.detach().to_kind(Kind::Double).copy_data(&mut values, tensor.numel());
    values
}

pub fn is_finite(tensor: &Tensor) -> bool {
    tensor.isfinite().all().int64_value(&[]) == 1
}

/// A copy to differentiate by.
pub fn variable(tensor: &Tensor) -> Tensor {
    tensor.detach().copy().set_requires_grad(true)
}

/// The gradient of the sum of `output`, which is zero where it does not depend on `input`.
pub fn gradient(output: &Tensor, input: &Tensor) -> Tensor {
    differentiate(output, input, false)
}

/// The same, as a tensor that can be differentiated again.
pub fn live_gradient(output: &Tensor, input: &Tensor) -> Tensor {
    differentiate(output, input, true)
}

fn differentiate(output: &Tensor, input: &Tensor, create_graph: bool) -> Tensor {
    let run = || Tensor::run_backward(&[output], &[input], true, create_graph).remove(0);
    output.requires_grad().then(run).filter(Tensor::defined).unwrap_or_else(|| input.zeros_like())
}

/// `matrix`⁻¹ · `right`, unless the matrix is singular.
pub fn solve(matrix: &Tensor, right: &Tensor) -> Option<Tensor> {
    let (solution, failure) = Tensor::linalg_solve_ex(matrix, right, true, false);
    (failure.int64_value(&[]) == 0 && is_finite(&solution)).then_some(solution)
}

pub fn identity(side: i64) -> Tensor {
    Tensor::eye(side, DOUBLE)
}

pub fn normal(rng: &mut Generator) -> f64 {
    rng.sample(StandardNormal)
}

pub fn normals(shape: &[i64], rng: &mut Generator) -> Tensor {
    let count: i64 = shape.iter().product();
    Tensor::from_slice(&Vec::from_iter((0..count).map(|_| normal(rng)))).view(shape)
}

#[cfg(test)]
#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = |(found, expected): (&f64, &f64)| (found - expected).abs() <= tolerance;
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(is_near);
    assert!(agree, "{found:?} is not {expected:?}");
}

/// The gradient of `function` at `point`, by central differences.
#[cfg(test)]
pub fn finite_differences(point: &[f64], function: impl Fn(&Tensor) -> f64) -> Vec<f64> {
    const STEP: f64 = 1e-5;
    let moved = |index: usize, by: f64| {
        let mut point = point.to_vec();
        point[index] += by;
        function(&Tensor::from_slice(&point))
    };
    (0..point.len())
        .map(|index| (moved(index, STEP) - moved(index, -STEP)) / (2.0 * STEP))
        .collect()
}
