//! The games that no matrices describe.

use std::{f64::consts::FRAC_PI_8, rc::Rc};

use tch::Tensor;
use towerctl_kinds::Formula;
use towerctl_learn::stream;

use super::{CatalogueGame, Finite, grid_games, markov::MarkovGame};
use crate::{games::Game, tensors::normals};

impl CatalogueGame {
    /// `seed` draws the synthetic data of the games that have any.
    pub fn from_formula(formula: Formula, seed: u64) -> Self {
        let near = |start: &[f64], guesses: &[&[f64]], game| Self {
            start: start.to_vec(),
            guesses: guesses.iter().map(|guess| guess.to_vec()).collect(),
            ..Self::new(game)
        };
        let samples = Samples::draw(seed);
        let sizes = formula.sizes();
        match formula {
            Formula::GeneralSum => near(&[0.0, 1.0], &[&[-0.7, 1.2], &[1.5, -0.4]], torus()),
            Formula::Soccer => {
                Self::of_markov_game(sizes[..1].to_vec(), Some(sizes[1]), grid_games::soccer())
            }
            Formula::Hunters { count, side } => {
                Self::of_markov_game(sizes, None, grid_games::hunters(count, side))
            }
            Formula::Optimisation => {
                near(&[-1.0, 1.0], &[&[1.0, 1.0]], Game::default().player(2, valley))
            }
            Formula::Regression => {
                let error = move |x: &[Tensor]| {
                    (affine(&samples.points, &x[0]) - &samples.heights).square().mean(None)
                };
                near(&[0.0; 3], &[&[0.0; 3]], Game::default().player(3, error))
            }
            Formula::Classification => near(
                &[0.0; 3],
                &[&[0.0; 3]],
                Game::default().player(3, move |x| samples.surprise(&samples.points, &x[0])),
            ),
            Formula::Adversarial => Self::new(Game::joint(sizes, move |x, _| {
                let shifts = x[1].view_as(&samples.points);
                let surprise = samples.surprise(&(&samples.points + &shifts), &x[0]);
                let effort = shifts.square().sum(None) * (2.0 / Formula::SAMPLES as f64);
                Ok(vec![surprise.shallow_clone(), effort - surprise])
            })),
        }
    }

    fn of_markov_game(sizes: Vec<usize>, opponent: Option<usize>, game: MarkovGame) -> Self {
        let game = Rc::new(game);
        let finite = Some(Rc::clone(&game) as Rc<dyn Finite>);
        Self {
            finite,
            ..Self::of_costs(sizes, opponent, move |vectors, _| Ok(game.costs(vectors)))
        }
    }
}

/// From Fiez, Chasnov and Ratliff: each wants an angle near π/8, and far from the other's.
fn torus() -> Game {
    let cost = |own: usize, pull: f64| {
        move |x: &[Tensor]| (&x[0] - &x[1]).cos() - (&x[own] - FRAC_PI_8).cos() * pull
    };
    Game::default().player(1, cost(0, 1.0)).player(1, cost(1, 1.3))
}

/// Rosenbrock's function, with gentler walls.
fn valley(x: &[Tensor]) -> Tensor {
    let (along, across) = (x[0].get(0), x[0].get(1));
    (across - along.square()).square() * 5.0 + (along - 1.0).square()
}

/// Points in the plane, with heights that are 2x - y + 0.5 and noise. A label is a height's sign.
pub(in crate::games) struct Samples {
    pub points: Tensor,
    pub heights: Tensor,
}

impl Samples {
    pub fn draw(seed: u64) -> Self {
        let count = Formula::SAMPLES as i64;
        let rng = &mut stream(seed, 1);
        let points = normals(&[count, 2], rng);
        let heights =
            affine(&points, &Tensor::from_slice(&[2.0, -1.0, 0.5])) + normals(&[count], rng);
        Self { points, heights }
    }

    /// The cross-entropy of logistic regression, with a ridge that keeps its minimum finite.
    fn surprise(&self, points: &Tensor, weights: &Tensor) -> Tensor {
        weights.dot(weights) * 0.005
            - (affine(points, weights) * self.heights.sign()).log_sigmoid().mean(None)
    }
}

fn affine(points: &Tensor, weights: &Tensor) -> Tensor {
    points.matmul(&weights.narrow(0, 0, 2)) + weights.get(2)
}
