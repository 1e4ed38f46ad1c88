//! A game: players who each choose a vector, and each minimise a cost of all the vectors.

use anyhow::{Result, ensure};
use tch::Tensor;

use super::Point;

type Costs = Box<dyn Fn(&[Tensor], u64) -> Result<Vec<Tensor>>>;

/// Costs are given every player's vector, in f64, and return one number.
pub struct Game {
    sizes: Vec<usize>,
    costs: Costs,
    is_zero_sum: bool,
}

impl Default for Game {
    /// One without players yet.
    fn default() -> Self {
        Self::joint(Vec::new(), |_, _| Ok(Vec::new()))
    }
}

impl Game {
    /// Adds a player who chooses `size` numbers.
    #[must_use]
    pub fn player(self, size: usize, cost: impl Fn(&[Tensor]) -> Tensor + 'static) -> Self {
        Self::joint([self.sizes, vec![size]].concat(), move |vectors, step| {
            let mut costs = (self.costs)(vectors, step)?;
            costs.push(cost(vectors));
            Ok(costs)
        })
    }

    /// For costs that share their work, change with the step, or are not defined everywhere.
    pub fn joint(
        sizes: Vec<usize>,
        costs: impl Fn(&[Tensor], u64) -> Result<Vec<Tensor>> + 'static,
    ) -> Self {
        Self { sizes, costs: Box::new(costs), is_zero_sum: false }
    }

    /// Adds a second player to a game of one, who gains what the first loses.
    #[must_use]
    pub fn opponent(self, size: usize) -> Self {
        let game = Self::joint([self.sizes, vec![size]].concat(), move |vectors, step| {
            let mut costs = (self.costs)(vectors, step)?;
            costs.push(-costs.iter().sum::<Tensor>());
            Ok(costs)
        });
        Self { is_zero_sum: game.sizes.len() == 2, ..game }
    }

    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    pub fn is_zero_sum(&self) -> bool {
        self.is_zero_sum
    }

    /// `x` holds the players' vectors one after another.
    pub fn at(&self, x: &[f64], step: u64) -> Result<Point<'_>> {
        let total: usize = self.sizes.iter().sum();
        ensure!(
            total > 0 && x.len() == total,
            "the point has {} numbers, and the game {total}",
            x.len()
        );
        let x = Tensor::from_slice(x).set_requires_grad(true);
        let costs = (self.costs)(&self.split(&x), step)?;
        let are_numbers =
            costs.len() == self.sizes.len() && costs.iter().all(|cost| cost.numel() == 1);
        ensure!(are_numbers, "each player's cost must be one number");
        Point::new(self, x, costs)
    }

    /// Each player's part of the last axis.
    pub(super) fn split(&self, joined: &Tensor) -> Vec<Tensor> {
        joined.split_with_sizes(Vec::from_iter(self.sizes.iter().map(|&size| size as i64)), -1)
    }

    /// The player of each parameter.
    pub(super) fn owners(&self) -> impl Iterator<Item = usize> {
        self.sizes.iter().enumerate().flat_map(|(player, &size)| std::iter::repeat_n(player, size))
    }

    /// One number for each parameter, from one for each player or one for all.
    pub(super) fn spread(&self, by_player: &[f64]) -> Result<Tensor> {
        let count = by_player.len();
        let players = self.sizes.len();
        ensure!(count == 1 || count == players, "there are {count} rates for {players} players");
        Ok(Tensor::from_slice(&Vec::from_iter(self.owners().map(|owner| by_player[owner % count]))))
    }
}
