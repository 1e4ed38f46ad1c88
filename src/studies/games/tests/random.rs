//! Random quadratic games, whose operators and equilibria have closed forms.

use proptest::{prelude::*, test_runner::RngSeed};
use tch::Tensor;
use towerctl_learn::stream;

use super::*;
use crate::{
    games::verdict::spectrum,
    tensors::{identity, normals},
};

/// f = xᵀQx / 2 + bᵀx, with Q symmetric.
struct Cost {
    q: Tensor,
    b: Tensor,
}

#[track_caller]
fn assert_same(found: &Tensor, expected: &Tensor) {
    assert!(
        found.size() == expected.size() && found.allclose(expected, 1e-6, 1e-8, false),
        "{found} is not {expected}"
    );
}

fn outcome(matrices: &[Tensor]) -> Outcome {
    let is_positive = |matrix| spectrum(matrix)[0].0 > 0.0;
    if matrices.iter().all(is_positive) { Outcome::Holds } else { Outcome::Fails }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(96) })]

    #[test]
    fn operators_and_verdicts_agree_with_the_closed_forms(seed: u64, first in 1..4_i64, second in 1..4_i64, zero_sum: bool, lift in 0.0..4.0) {
        tch::set_num_threads(1);
        let total = first + second;
        let rng = &mut stream(seed, 0);
        let part = |tensor: &Tensor, axis, player| match player {
            0 => tensor.narrow(axis, 0, first),
            _ => tensor.narrow(axis, first, second),
        };
        let mut draw = || {
            let square = normals(&[total, total], rng);
            Cost { q: (&square + square.tr()) / 2.0 + identity(total) * lift, b: normals(&[total], rng) }
        };
        let mut costs = [draw(), draw()];
        if zero_sum {
            let mut concave = part(&part(&costs[0].q, 0, 1), 1, 1);
            concave.copy_(&-&concave);
            costs[1] = Cost { q: -&costs[0].q, b: -&costs[0].b };
        }
        let function = |Cost { q, b }: &Cost| {
            let (q, b) = (q.copy(), b.copy());
            move |x: &[Tensor]| (q.matmul(&Tensor::cat(x, 0)) / 2.0 + &b).dot(&Tensor::cat(x, 0))
        };
        let game = Game::default().player(first as usize, function(&costs[0]));
        let game = if zero_sum { game.opponent(second as usize) } else { game.player(second as usize, function(&costs[1])) };
        let block = |payer: usize, row, column| part(&part(&costs[payer].q, 0, row), 1, column);
        let verdict_at = |x: &Tensor| Verdict::at(&game.at(&numbers(x), 0).unwrap(), &[1.0], TOLERANCE).unwrap();

        let jacobian = Tensor::cat(&[0, 1].map(|own| part(&costs[own].q, 0, own)), 0);
        let offset = Tensor::cat(&[0, 1].map(|own| part(&costs[own].b, 0, own)), 0);
        let x = normals(&[total], rng);
        let point = game.at(&numbers(&x), 0).unwrap();
        assert_same(&point.form(), &(jacobian.matmul(&x) + &offset));
        assert_same(point.jacobian(), &jacobian);
        prop_assert_eq!(verdict_at(&x).headline(), "none");
        let nash = verdict_at(&-jacobian.inverse().matmul(&offset));
        prop_assert_eq!(nash.nash.outcome, outcome(&[block(0, 0, 0), block(1, 1, 1)]));
        prop_assert_eq!(nash.stability.outcome, outcome(&[jacobian]));

        for (leader, follower) in [(0, 1), (1, 0)] {
            let Cost { q, b } = &costs[leader];
            assert_same(&point.interaction(leader, follower), &part(&(q.matmul(&x) + b), 0, follower));
            // Along the best response, x = tangent·x_leader + base.
            let inverse = block(follower, follower, follower).inverse();
            let response = -inverse.matmul(&block(follower, follower, leader));
            let in_order = |mut parts: [Tensor; 2]| {
                parts.rotate_left(leader);
                Tensor::cat(&parts, 0)
            };
            let tangent = in_order([identity(response.size()[1]), response.copy()]);
            let base = in_order([part(b, 0, leader).zeros_like(), -inverse.matmul(&part(&costs[follower].b, 0, follower))]);
            let hessian = tangent.tr().matmul(q).matmul(&tangent);
            let lead = point.lead(leader, 0.0).unwrap();
            assert_same(&lead.hessian(), &hessian);
            assert_same(&lead.schur_complement(), &(block(leader, leader, leader) + block(leader, leader, follower).matmul(&response)));

            let best = -hessian.inverse().matmul(&(q.matmul(&base) + b).matmul(&tangent));
            let verdict = verdict_at(&(tangent.matmul(&best) + base));
            prop_assert_eq!(verdict.stackelberg[leader].outcome, outcome(&[block(follower, follower, follower), hessian]));
        }
    }
}
