//! The gradient through a solver, by the implicit function theorem.
//!
//! The solver's w satisfies ∇J(w, θ) = 0. So with x = ∂Loss/∂w, H = ∇²J and M = ∂∇J/∂θ,
//! ∂Loss/∂θ = -xᵀH⁻¹M. H and M are estimated from rollouts in the predicted MDP.

use tch::Tensor;
use towerctl_kinds::{AuthorsWay, Backprop, Hessian, Optimality};

use super::{
    episodes::{Beliefs, Episodes},
    solvers::Solver,
};
use crate::tensors::{gradient, identity, live_gradient, solve, variable};

pub struct Implicit<'a> {
    pub backprop: Backprop,
    /// The size of the multiple of I in H. The paper's is 1.
    pub damping: f64,
    pub solver: &'a dyn Solver,
    pub softness: f64,
    pub discount: f64,
    pub authors: &'a [AuthorsWay],
    pub rollouts: &'a Episodes,
    /// Of the rollouts, under the predicted θ.
    pub reading: &'a Beliefs,
}

impl Implicit<'_> {
    /// A number whose gradient in θ is -xᵀH⁻¹M, where x is `slope`.
    pub fn surrogate(&self, weights: &Tensor, slope: &Tensor) -> Tensor {
        let count = self.rollouts.actions.size()[1];
        let copies = variable(&weights.expand([count, -1], false));
        let (objectives, log_policy) = self.objectives(&copies);
        // Each has a row for every rollout. ∇J is the mean of `terms`, and H begins as that of uvᵀ.
        let (u, v, terms, sign) = match self.backprop.condition {
            Optimality::PolicyGradient => {
                // Only unknown rewards make the terms depend on θ.
                let differentiate =
                    if self.reading.rewards.is_some() { live_gradient } else { gradient };
                let terms = differentiate(&objectives, &copies);
                (terms.detach(), gradient(&log_policy, &copies), terms, -1.0)
            }
            Optimality::Bellman => {
                let u = gradient(&objectives, &copies);
                (u.shallow_clone(), u.shallow_clone(), objectives.unsqueeze(1) * u, 1.0)
            }
        };
        let u = u.tr();
        let x = slope.view([-1]);
        let c = sign * self.damping;
        let y = match self.backprop.hessian {
            Hessian::Full => {
                let hessian =
                    u.matmul(&v) / count + self.curvature(weights) + identity(x.size()[0]) * c;
                solve(&hessian.tr(), &x)
            }
            // cI + UV/k is (kcI + UV)/k, which spares a copy of U.
            Hessian::Woodbury => woodbury(&x, &u, &v, c * count as f64).map(|y| y * count),
            Hessian::Identity => None,
        };
        let shares = terms.matmul(&y.unwrap_or_else(|| &x / c));
        // Unknown rewards change the terms themselves, and unknown transitions how likely each is.
        match &self.reading.log_likelihood {
            None => -shares.mean(None),
            Some(log_likelihood) if self.authors.contains(&AuthorsWay::LastRollout) => {
                -(shares.detach() * log_likelihood).get(-1) / count
            }
            Some(log_likelihood) => -(shares.detach() * log_likelihood).mean(None),
        }
    }

    /// For each rollout, Φ or the summed residual δ, and the log-probability of its actions.
    fn objectives(&self, weights: &Tensor) -> (Tensor, Tensor) {
        let rollouts = self.rollouts;
        let steps = self.rollouts.actions.size()[0];
        let rewards = self.reading.rewards.as_ref().unwrap_or(&rollouts.rewards);
        let action_values = self.solver.action_values(weights, &self.reading.observations.detach());
        let log_policy = (&action_values * self.softness).log_softmax(2, None);
        let values = (log_policy.exp() * &action_values).sum_dim_intlist(2, false, None);
        let over_time = |terms: Tensor| terms.sum_dim_intlist(0, false, None);
        let log_taken = rollouts.taken(&log_policy);
        let objectives = match self.backprop.condition {
            Optimality::PolicyGradient => {
                let discounts = rollouts.discounts(self.discount);
                let to_come = (rewards * &discounts).flip(0).cumsum(0, None).flip(0);
                over_time(&log_taken * (to_come - discounts * values.narrow(0, 0, steps).detach()))
            }
            Optimality::Bellman if self.authors.contains(&AuthorsWay::AbsoluteResiduals) => {
                let targets = rewards + values.narrow(0, 1, steps) * self.discount;
                over_time((rollouts.taken(&action_values) - targets).abs())
            }
            Optimality::Bellman => {
                let later = values.narrow(0, 1, steps - i64::from(!self.solver.bootstraps()));
                over_time(rollouts.taken(&action_values) - rewards)
                    - over_time(later) * self.discount
            }
        };
        (objectives, over_time(log_taken))
    }

    /// The mean of ∇²Φ or of δ·∇²δ, for a table. Neither links one state's row with another's, so
    /// a single product gives one action's line in the block of every state.
    fn curvature(&self, weights: &Tensor) -> Tensor {
        let weights = variable(weights);
        let actions = self.solver.action_values(&weights, &self.reading.observations).size()[2];
        let slopes =
            live_gradient(&self.weighted_objective(&weights), &weights).view([-1, actions]);
        let line = |slope: &Tensor| gradient(slope, &weights).view([-1, 1, actions]);
        let blocks = Tensor::cat(&slopes.unbind(1).iter().map(line).collect::<Vec<_>>(), 1);
        Tensor::block_diag(&blocks.unbind(0))
    }

    fn weighted_objective(&self, weights: &Tensor) -> Tensor {
        let (objectives, _) = self.objectives(weights);
        match self.backprop.condition {
            Optimality::PolicyGradient => objectives.mean(None),
            Optimality::Bellman => (objectives.detach() * objectives).mean(None),
        }
    }
}

/// xᵀ(cI + UV)⁻¹ from one solve as small as VU. `None` if that is singular.
fn woodbury(x: &Tensor, u: &Tensor, v: &Tensor, c: f64) -> Option<Tensor> {
    let core = v.matmul(u) + identity(v.size()[0]) * c;
    Some((x - solve(&core.tr(), &x.matmul(u))?.matmul(v)) / c)
}

#[cfg(test)]
mod tests;
