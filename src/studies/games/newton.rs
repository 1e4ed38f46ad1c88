//! Finding an equilibrium near a guess, which also works for those that repel every rule.

use tch::Tensor;
use towerctl_learn::scalar;

use super::{Game, Point};
use crate::tensors::{numbers, solve};

const MAX_STEPS: usize = 50;
const TOLERANCE: f64 = 1e-10;

/// A point where g = 0. A [`Verdict`](super::Verdict) tells whether it is a Nash equilibrium.
pub fn nash_near(game: &Game, guess: &[f64], step: u64) -> Option<Vec<f64>> {
    iterate(game, guess, step, |here| {
        (scalar(&here.form().norm()), solve(here.jacobian(), &here.form()))
    })
}

/// A point where the follower's gradient and the leader's total gradient are both zero.
pub fn stackelberg_near(game: &Game, leader: usize, guess: &[f64], step: u64) -> Option<Vec<f64>> {
    iterate(game, guess, step, |here| {
        let Ok(lead) = here.lead(leader, 0.0) else { return (f64::INFINITY, None) };
        let follower = 1 - leader;
        let total = lead.total_gradient();
        let own = here.interaction(follower, follower);
        let moves =
            solve(&lead.hessian(), &total).zip(solve(&here.block(follower, follower), &own));
        let change = moves.map(|(leading, catching_up)| {
            let mut parts = [leading.shallow_clone(), catching_up + lead.response.matmul(&leading)];
            parts.rotate_left(leader);
            Tensor::cat(&parts, 0)
        });
        (scalar(&(total.norm() + own.norm())), change)
    })
}

/// `look` returns how far a point is from the goal, and what to subtract from it.
fn iterate(
    game: &Game,
    guess: &[f64],
    step: u64,
    look: impl Fn(&Point) -> (f64, Option<Tensor>),
) -> Option<Vec<f64>> {
    let mut x = guess.to_vec();
    for _ in 0..MAX_STEPS {
        let (residual, change) = look(&game.at(&x, step).ok()?);
        if residual < TOLERANCE {
            return Some(x);
        }
        x = numbers(&(Tensor::from_slice(&x) - change?));
    }
    None
}
