//! A table of action values, for a world whose moves are known.

use anyhow::Result;
use tch::Tensor;

use super::{MdpSpec, Sampling, Solver, WarmStart};
use crate::{decision_focused::domains::Gridworld, tensors::numbers};

const TOLERANCE: f64 = 1e-12;
/// The soft update is no contraction for every softness, so it might never settle.
const MAX_SWEEPS: usize = 20_000;

/// w is the table of action values, by cell.
pub struct TabularSolver {
    pub world: Gridworld,
    pub discount: f64,
    /// `None` is exact soft value iteration.
    pub sampling: Option<Sampling>,
}

impl TabularSolver {
    /// Q(s, a) = θ(s') + γ·V(s'), where V is the mean of Q under the policy.
    pub fn fixed_point(&self, theta: &Tensor, softness: f64) -> Tensor {
        let rewards = numbers(theta);
        let moves = &self.world.moves;
        // What it is worth to step into each cell. Starting from above is the authors' choice.
        let highest = rewards.iter().copied().fold(f64::MIN, f64::max);
        let mut entering = vec![highest / (1.0 - self.discount); moves.len()];
        for _ in 0..MAX_SWEEPS {
            let mut is_settled = true;
            for (cell, ends) in moves.iter().enumerate().rev() {
                let value = soft_mean(ends.iter().map(|&end| entering[end]), softness);
                let worth = rewards[cell] + self.discount * value;
                is_settled &= (worth - entering[cell]).abs() <= TOLERANCE * worth.abs().max(1.0);
                entering[cell] = worth;
            }
            if is_settled {
                break;
            }
        }
        let table: Vec<_> = moves.iter().flatten().map(|&end| entering[end]).collect();
        Tensor::from_slice(&table).unsqueeze(0)
    }
}

pub(super) fn soft_mean(values: impl Iterator<Item = f64> + Clone, softness: f64) -> f64 {
    let highest = values.clone().fold(f64::MIN, f64::max);
    let (total, weights) = values.fold((0.0, 0.0), |(total, weights), value| {
        let weight = (softness * (value - highest)).exp();
        (total + weight * value, weights + weight)
    });
    total / weights
}

impl Solver for TabularSolver {
    fn solve(&self, mdp: MdpSpec, warm: &mut WarmStart) -> Result<Tensor> {
        let Some(sampling) = &self.sampling else {
            (mdp.pace)()?;
            return Ok(self.fixed_point(mdp.theta, mdp.softness));
        };
        let table = sampling.learn(self, mdp, warm)?;
        Ok(Tensor::from_slice(warm.weights.insert(table)).unsqueeze(0))
    }

    fn action_values(&self, weights: &Tensor, cells: &Tensor) -> Tensor {
        let actions = self.world.moves[0].len() as i64;
        let tables = weights.size()[0];
        let first_rows =
            Tensor::arange(tables, (cells.kind(), cells.device())) * self.world.moves.len() as i64;
        let rows = weights.view([-1, actions]).index_select(0, &(cells + first_rows).view([-1]));
        rows.view([cells.size()[0], -1, actions])
    }

    fn bootstraps(&self) -> bool {
        true
    }
}
