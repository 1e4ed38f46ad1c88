use towerctl_learn::{scalar, stream};

use super::*;
use crate::{
    decision_focused::{domains::Gridworld, episodes::Simulator, solvers::TabularSolver},
    tensors::{assert_near, finite_differences, normals, numbers},
};

const THETA: [f64; 2] = [0.0, 1.0];

/// Action a leads to state a, and pays θ_a.
fn two_states() -> TabularSolver {
    TabularSolver {
        world: Gridworld { moves: vec![vec![0, 1]; 2] },
        discount: 0.95,
        sampling: None,
    }
}

/// Calls `check` with the backward pass at the solution for θ, the solution, and θ.
fn at_solution<T>(
    (condition, hessian, damping): (Optimality, Hessian, f64),
    check: impl Fn(&Implicit, &Tensor, &Tensor) -> T,
) -> T {
    let solver = &two_states();
    let theta = &variable(&Tensor::from_slice(&THETA));
    let weights = solver.fixed_point(theta, 1.0);
    let simulator = Simulator { domain: &solver.world, truth: theta, belief: theta, horizon: 6 };
    let (rollouts, _) =
        &simulator.play(2000, &mut stream(0, 0), |seen| solver.policy(&weights, 1.0, seen));
    let backprop = Backprop { condition, hessian };
    let reading = &rollouts.read(&solver.world, theta);
    let implicit = Implicit {
        backprop,
        damping,
        solver,
        softness: 1.0,
        discount: 0.95,
        authors: &[],
        rollouts,
        reading,
    };
    check(&implicit, &weights, theta)
}

/// The estimate of ∂(`slope`·w)/∂θ.
fn through(pass: (Optimality, Hessian, f64), slope: [f64; 4]) -> Vec<f64> {
    at_solution(pass, |implicit, weights, theta| {
        numbers(&gradient(&implicit.surrogate(weights, &Tensor::from_slice(&slope)), theta))
    })
}

#[test]
fn the_soft_fixed_points_are_the_reference_ones() {
    for (softness, expected) in [(0.1, [9.974605, 10.974605]), (1.0, [13.890113, 14.890113])] {
        let weights = two_states().fixed_point(&Tensor::from_slice(&THETA), softness);
        assert_near(&numbers(&weights), &expected.repeat(2), 1e-6);
    }
}

#[test]
fn the_undamped_gradient_is_the_exact_one() {
    for (entry, expected) in [[2.374260, 17.625740], [1.374260, 18.625740]].iter().enumerate() {
        let slope = std::array::from_fn(|index| f64::from(index == entry));
        let found = through((Optimality::Bellman, Hessian::Full, 0.0), slope);
        let solved = |theta: &Tensor| numbers(&two_states().fixed_point(theta, 1.0))[entry];
        assert_near(&found, expected, 1e-5);
        assert_near(&found, &finite_differences(&THETA, solved), 1e-4);
    }
}

/// How much more the second action is worth than the first.
const PREFERENCE: [f64; 4] = [-1.0, 1.0, -1.0, 1.0];

#[test]
fn each_policy_gradient_pass_finds_that_a_reward_favours_its_own_action() {
    for hessian in [Hessian::Full, Hessian::Woodbury, Hessian::Identity] {
        let found = through((Optimality::PolicyGradient, hessian, 1.0), PREFERENCE);
        assert!(found[0] < 0.0 && found[1] > 0.0, "{hessian:?}: {found:?}");
    }
}

#[test]
fn without_residuals_woodbury_is_the_full_bellman_pass_and_heavy_damping_makes_it_the_identity() {
    let pass = |hessian, damping| through((Optimality::Bellman, hessian, damping), PREFERENCE);
    assert_near(&pass(Hessian::Woodbury, 1.0), &pass(Hessian::Full, 1.0), 1e-8);
    let rescaled = Vec::from_iter(pass(Hessian::Woodbury, 1e6).iter().map(|slope| slope * 1e6));
    assert_near(&rescaled, &pass(Hessian::Identity, 1.0), 1e-3);
}

#[test]
fn the_curvature_from_blocks_is_the_whole_second_derivative() {
    for condition in [Optimality::PolicyGradient, Optimality::Bellman] {
        at_solution((condition, Hessian::Full, 1.0), |implicit, solution, _| {
            let weights = variable(&(solution + normals(&[1, 4], &mut stream(0, 0))));
            let slopes = live_gradient(&implicit.weighted_objective(&weights), &weights);
            let rows: Vec<_> =
                slopes.unbind(1).iter().map(|slope| gradient(slope, &weights)).collect();
            let whole = Tensor::cat(&rows, 0);
            assert!(scalar(&whole.norm()) > 0.01);
            assert_near(&numbers(&implicit.curvature(&weights)), &numbers(&whole), 1e-9);
        });
    }
}

#[test]
fn woodbury_gives_the_reference_values_and_equals_the_dense_solve() {
    let x = Tensor::from_slice(&[1.0, 2.0, 3.0]);
    let u = Tensor::from_slice2(&[[1.0, 0.0], [2.0, 1.0], [0.0, 1.0]]);
    let v = Tensor::from_slice2(&[[0.5, 0.0, 1.0], [0.0, 0.25, 2.0]]);
    for (c, expected) in
        [(-1.0, [-2.666667, -0.333333, 7.0]), (1.0, [-0.571429, 1.857143, -1.285714])]
    {
        assert_near(&numbers(&woodbury(&x, &u, &v, c).unwrap()), &expected, 1e-6);

        let mut rng = stream(0, 0);
        let [x, u, v] = [&[30][..], &[30, 7], &[7, 30]].map(|shape| normals(shape, &mut rng));
        let dense = x.matmul(&(identity(30) * c + u.matmul(&v)).inverse());
        assert_near(&numbers(&woodbury(&x, &u, &v, c).unwrap()), &numbers(&dense), 1e-9);
    }
    assert!(woodbury(&x, &identity(3), &identity(3), -1.0).is_none());
}
