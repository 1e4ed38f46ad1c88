//! The games that a job can play, each with what is known about it.

pub(super) mod formulas;
mod grid_games;
mod linear_quadratic;
mod markov;
mod matrix;

use std::rc::Rc;

use anyhow::Result;
use tch::Tensor;
use towerctl_kinds::problems::{Costs, GameFile, QuadraticCost};

use super::Game;

pub struct CatalogueGame {
    pub game: Game,
    pub start: Vec<f64>,
    /// Points near its equilibria.
    pub guesses: Vec<Vec<f64>>,
    pub finite: Option<Rc<dyn Finite>>,
    pub varies_with_time: bool,
}

/// A game whose players mix finitely many actions.
pub trait Finite {
    /// The sum of what each player would gain by a best response. It is 0 at a Nash equilibrium.
    fn exploitability(&self, vectors: &[Tensor], step: u64) -> f64;

    /// Each player's chance of its first action, where that says much.
    fn first_actions(&self, _vectors: &[Tensor]) -> Vec<f64> {
        Vec::new()
    }
}

impl CatalogueGame {
    fn new(game: Game) -> Self {
        let start = vec![0.0; game.sizes().iter().sum()];
        Self { game, start, guesses: Vec::new(), finite: None, varies_with_time: false }
    }

    pub fn from_file(file: GameFile) -> Self {
        let mut sizes = file.sizes();
        let opponent = sizes.pop_if(|_| file.zero_sum);
        let mut entry = match file.costs {
            Costs::Quadratic(players) => Self::of_costs(sizes, opponent, quadratic(players)),
            Costs::LinearQuadratic { a, initial, players } => Self::of_costs(
                sizes,
                opponent,
                linear_quadratic::costs(&a, initial.as_ref(), players),
            ),
            Costs::Matrix { sharpness, period, players } => {
                let game = Rc::new(matrix::MatrixGame {
                    sharpness,
                    period,
                    players,
                    zero_sum: file.zero_sum,
                });
                let finite = Some(Rc::clone(&game) as Rc<dyn Finite>);
                let costs = move |vectors: &[Tensor], step| Ok(game.costs(vectors, step));
                Self {
                    finite,
                    varies_with_time: period.is_some(),
                    ..Self::of_costs(sizes, opponent, costs)
                }
            }
        };
        entry.start = file.start.unwrap_or(entry.start);
        entry.guesses = file.equilibria;
        // Newton's method is exact on a quadratic game, wherever it starts.
        if entry.guesses.is_empty() && entry.finite.is_none() {
            entry.guesses.push(entry.start.clone());
        }
        entry
    }

    /// `costs` gives every player's, and that of an `opponent` is replaced.
    fn of_costs(
        sizes: Vec<usize>,
        opponent: Option<usize>,
        costs: impl Fn(&[Tensor], u64) -> Result<Vec<Tensor>> + 'static,
    ) -> Self {
        let count = sizes.len();
        let game = Game::joint(sizes, move |vectors, step| {
            Ok(costs(vectors, step)?.into_iter().take(count).collect())
        });
        Self::new(opponent.into_iter().fold(game, Game::opponent))
    }
}

fn quadratic(players: Vec<QuadraticCost>) -> impl Fn(&[Tensor], u64) -> Result<Vec<Tensor>> {
    let terms = |player: &QuadraticCost| {
        (
            player.quadratic.as_deref().map(Tensor::from_slice2),
            player.linear.as_deref().map(Tensor::from_slice),
        )
    };
    let players: Vec<_> = players.iter().map(terms).collect();
    move |vectors, _| {
        let x = Tensor::cat(vectors, 0);
        let cost = |(quadratic, linear): &(Option<Tensor>, Option<Tensor>)| {
            let halves = quadratic.iter().map(|quadratic| quadratic.matmul(&x) / 2.0);
            halves.chain(linear.iter().map(Tensor::shallow_clone)).map(|slope| slope.dot(&x)).sum()
        };
        Ok(players.iter().map(cost).collect())
    }
}

/// The logarithm of a softmax along the last axis, with one more logit that is fixed at 0.
fn log_policy(logits: &Tensor) -> Tensor {
    logits.constant_pad_nd([0, 1]).log_softmax(-1, None)
}
