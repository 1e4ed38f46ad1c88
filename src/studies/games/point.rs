//! A game's operators at one point. Every rule and every test is made of these.

use std::cell::OnceCell;

use anyhow::{Context, Result, ensure};
use tch::Tensor;
use towerctl_learn::scalar;

use super::Game;
use crate::tensors::{gradient, identity, is_finite, live_gradient, numbers, solve};

/// A follower's Hessian counts as singular if its eigenvalues' sizes differ by more than this.
const MAX_CONDITION: f64 = 1e12;

/// Players count from 0. D_j f_i is the gradient of player i's cost in player j's vector.
pub struct Point<'a> {
    pub(super) game: &'a Game,
    x: Tensor,
    costs: Vec<Tensor>,
    /// D_j f_i at [i][j], which can be differentiated again.
    slopes: Vec<Vec<Tensor>>,
    jacobian: OnceCell<Tensor>,
}

/// The view of a leader who expects the other player to stay at a best response.
pub struct Lead<'a> {
    point: &'a Point<'a>,
    leader: usize,
    /// Dr = -J₂₂⁻¹J₂₁, how the response moves with the leader's vector.
    pub response: Tensor,
    /// J₂₂⁻¹·D₂f₁, the multiplier of the constraint D₂f₂ = 0.
    multiplier: Tensor,
}

impl<'a> Point<'a> {
    pub(super) fn new(game: &'a Game, x: Tensor, costs: Vec<Tensor>) -> Result<Self> {
        let slopes = costs.iter().map(|cost| game.split(&live_gradient(cost, &x))).collect();
        let point = Self { game, x, costs, slopes, jacobian: OnceCell::new() };
        let is_defined =
            point.costs().iter().all(|cost| cost.is_finite()) && is_finite(&point.form());
        ensure!(is_defined, "a cost or its gradient is not finite at this point");
        Ok(point)
    }

    pub fn costs(&self) -> Vec<f64> {
        self.costs.iter().map(|cost| scalar(&cost.sum(None))).collect()
    }

    /// The game form g: each player's gradient of its own cost in its own vector.
    pub fn form(&self) -> Tensor {
        self.live_form().detach()
    }

    /// D_j f_i, where i is `payer` and j is `mover`.
    pub fn interaction(&self, payer: usize, mover: usize) -> Tensor {
        self.slopes[payer][mover].detach()
    }

    /// The game Jacobian J, which is that of g.
    pub fn jacobian(&self) -> &Tensor {
        self.jacobian.get_or_init(|| self.derivative(&self.live_form()))
    }

    /// J_ij
    pub fn block(&self, row: usize, column: usize) -> Tensor {
        let rows = self.game.split(&self.jacobian().tr()).swap_remove(row).tr();
        self.game.split(&rows).swap_remove(column)
    }

    /// J without its diagonal blocks.
    pub fn cross_jacobian(&self) -> Tensor {
        let own: Vec<_> = (0..self.costs.len()).map(|player| self.block(player, player)).collect();
        self.jacobian() - Tensor::block_diag(&own)
    }

    /// For two players. `regularization` is added to the diagonal of the follower's Hessian.
    pub fn lead(&self, leader: usize, regularization: f64) -> Result<Lead<'_>> {
        ensure!(self.costs.len() == 2 && leader < 2, "only one of two players can lead");
        let follower = 1 - leader;
        let hessian = self.block(follower, follower);
        let hessian = identity(hessian.size()[0]) * regularization + hessian;
        ensure!(is_finite(self.jacobian()), "the game Jacobian is not finite at this point");
        let sizes = numbers(&hessian.linalg_eigvalsh("L").abs());
        let largest = sizes.iter().copied().fold(1.0, f64::max);
        let is_regular = sizes.iter().all(|size| size * MAX_CONDITION > largest);
        let invert = |right: &Tensor| {
            is_regular.then(|| solve(&hessian, right)).flatten().with_context(|| {
                format!(
                    "the Hessian of player {}, who follows, is singular, so there is no one best \
                     response to anticipate. Set regularization above 0",
                    follower + 1
                )
            })
        };
        let response = -invert(&self.block(follower, leader))?;
        Ok(Lead {
            point: self,
            leader,
            response,
            multiplier: invert(&self.interaction(leader, follower))?,
        })
    }

    fn live_form(&self) -> Tensor {
        let own = self.slopes.iter().enumerate().map(|(player, slopes)| &slopes[player]);
        Tensor::cat(&own.collect::<Vec<_>>(), 0)
    }

    /// A row for each entry of `field`.
    fn derivative(&self, field: &Tensor) -> Tensor {
        let rows = (0..field.size()[0]).map(|entry| gradient(&field.get(entry), &self.x));
        Tensor::stack(&rows.collect::<Vec<_>>(), 0)
    }
}

impl Lead<'_> {
    /// Df₁ = D₁f₁ + Drᵀ·D₂f₁
    pub fn total_gradient(&self) -> Tensor {
        let slope = |mover| self.point.interaction(self.leader, mover);
        slope(self.leader) + slope(1 - self.leader).matmul(&self.response)
    }

    /// J₁₁ - J₁₂J₂₂⁻¹J₂₁. It is the leader's Hessian only in a zero-sum game.
    pub fn schur_complement(&self) -> Tensor {
        let block = |column| self.point.block(self.leader, column);
        block(self.leader) + block(1 - self.leader).matmul(&self.response)
    }

    /// The Hessian of x₁ ↦ f₁(x₁, r(x₁)), as that of the Lagrangian along the response. The
    /// multiplier brings in the third derivatives of f₂.
    pub fn hessian(&self) -> Tensor {
        let point = self.point;
        let follower = 1 - self.leader;
        let lagrangian =
            &point.costs[self.leader] - point.slopes[follower][follower].dot(&self.multiplier);
        let mut tangent = [identity(self.response.size()[1]), self.response.shallow_clone()];
        tangent.rotate_left(self.leader);
        let tangent = Tensor::cat(&tangent, 0);
        point.derivative(&live_gradient(&lagrangian, &point.x).matmul(&tangent)).matmul(&tangent)
    }
}
