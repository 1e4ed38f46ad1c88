//! A grid with cliffs and a goal. Each step pays the unknown reward of the cell that it ends in.

use anyhow::Result;
use rand::RngExt;
use tch::{Device, Kind, Tensor};
use towerctl_learn::Generator;

use super::{Domain, Feedback, Sizes};
use crate::tensors::normal;

const COLUMNS: usize = 5;
const LARGEST_REWARD: f64 = 10.0;

/// Episodes start in cell 0, and the signal is the cell.
#[derive(Clone)]
pub struct Gridworld {
    /// The cell that each action leads to, by cell.
    pub moves: Vec<Vec<usize>>,
}

impl Gridworld {
    /// Cells count by rows from the bottom left. The actions are north, south, east, west, stay.
    pub fn new(rows: usize) -> Self {
        let moves_from = |cell: usize| {
            let (row, column) = (cell / COLUMNS, cell % COLUMNS);
            let ends = [
                (row + 1, column),
                (row.saturating_sub(1), column),
                (row, column + 1),
                (row, column.saturating_sub(1)),
                (row, column),
            ];
            ends.map(|(row, column)| row.min(rows - 1) * COLUMNS + column.min(COLUMNS - 1)).into()
        };
        Self { moves: (0..rows * COLUMNS).map(moves_from).collect() }
    }
}

impl Domain for Gridworld {
    fn sizes(&self) -> Sizes {
        Sizes { entities: self.moves.len(), parameters: 1, actions: self.moves[0].len() }
    }

    fn draw(&self, rng: &mut Generator) -> Result<Vec<f64>> {
        let reward = |cell| {
            let is_cliff = rng.random_bool(0.2);
            let mean = match cell + 1 == self.moves.len() {
                true => 5.0,
                false if is_cliff => -10.0,
                false => 0.0,
            };
            (mean + normal(rng)).clamp(-LARGEST_REWARD, LARGEST_REWARD)
        };
        Ok((0..self.moves.len()).map(reward).collect())
    }

    fn decode(&self, outputs: Tensor) -> Tensor {
        (outputs * 2.0 - 1.0) * LARGEST_REWARD
    }

    fn step(&self, theta: &[f64], state: &mut u64, action: usize, _: &mut Generator) -> Feedback {
        let cell = self.moves[*state as usize][action];
        *state = cell as u64;
        Feedback { signal: cell as i64, reward: theta[cell] }
    }

    fn first_observation(&self, episodes: i64) -> Tensor {
        Tensor::zeros([episodes], (Kind::Int64, Device::Cpu))
    }

    fn observe(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        cells: &Tensor,
    ) -> (Tensor, Option<Tensor>) {
        (cells.shallow_clone(), None)
    }

    fn rewards(&self, theta: &Tensor, cells: &Tensor) -> Option<Tensor> {
        Some(theta.take(cells))
    }

    fn logging_noise(&self) -> f64 {
        1.0
    }
}
