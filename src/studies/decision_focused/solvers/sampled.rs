//! Wang et al.'s tabular solver: soft Q-learning on episodes that it plays itself.

use anyhow::Result;
use rand::RngExt;
use towerctl_kinds::Solving;

use super::{MdpSpec, TabularSolver, WarmStart, tabular::soft_mean};
use crate::{
    decision_focused::{domains::Domain, episodes::sample},
    tensors::{normal, numbers},
};

/// Each entry of a new table is this, and up to 1 more.
const OPTIMISM: f64 = 100.0;
const RANDOM_ACTION_CHANCE: f64 = 0.5;
const STEP_SIZE: f64 = 0.5;
/// Residuals are applied this many steps at a time. Only the latest of an entry counts.
const BATCH: usize = 16;
const STEPS_PER_PACE: usize = 1 << 16;

pub struct Sampling {
    pub settings: Solving,
    pub horizon: usize,
}

impl Sampling {
    /// The table by cell and then action. It bootstraps through the end of an episode.
    pub(super) fn learn(
        &self,
        TabularSolver { world, discount, .. }: &TabularSolver,
        mdp: MdpSpec,
        warm: &WarmStart,
    ) -> Result<Vec<f64>> {
        let steps = mdp.steps(&self.settings, warm);
        let MdpSpec { theta, softness, is_demonstrator, rng, pace } = mdp;
        let rewards = numbers(theta);
        let actions = world.sizes().actions;
        let fresh =
            || (0..rewards.len() * actions).map(|_| OPTIMISM + rng.random::<f64>()).collect();
        let mut table: Vec<f64> = warm.weights.clone().unwrap_or_else(fresh);
        let mut residuals = vec![0.0; table.len()];
        let mut cell = 0;
        for step in 0..steps {
            if step.is_multiple_of(STEPS_PER_PACE) {
                pace()?;
            }
            if step.is_multiple_of(self.horizon) {
                cell = 0;
            }
            let row = |cell: usize| &table[cell * actions..][..actions];
            let action = match rng.random_bool(RANDOM_ACTION_CHANCE) {
                true => rng.random_range(0..actions),
                false => sample(&softmax(row(cell), softness), rng),
            };
            let next = world.moves[cell][action];
            // The demonstrator learns in the real world, whose rewards are noisy.
            let noise = if is_demonstrator { world.logging_noise() * normal(rng) } else { 0.0 };
            let value = soft_mean(row(next).iter().copied(), softness);
            residuals[cell * actions + action] =
                rewards[next] + noise + discount * value - row(cell)[action];
            cell = next;
            if (step + 1).is_multiple_of(BATCH) {
                for (entry, residual) in table.iter_mut().zip(&mut residuals) {
                    *entry += STEP_SIZE * std::mem::take(residual);
                }
            }
        }
        Ok(table)
    }
}

fn softmax(values: &[f64], softness: f64) -> Vec<f64> {
    let highest = values.iter().copied().fold(f64::MIN, f64::max);
    let odds: Vec<_> = values.iter().map(|value| (softness * (value - highest)).exp()).collect();
    let total: f64 = odds.iter().sum();
    odds.into_iter().map(|odds| odds / total).collect()
}

#[cfg(test)]
mod tests {
    use tch::Tensor;
    use towerctl_learn::stream;

    use super::*;
    use crate::{
        decision_focused::{domains::Gridworld, quick_task, solvers::Solver},
        tensors::assert_near,
    };

    #[test]
    fn it_comes_down_to_the_exact_values_and_goes_on_from_its_last_table() {
        let settings = quick_task(&["solver.warm_steps=1001"]).solver;
        let sampling = Some(Sampling { settings, horizon: 20 });
        let solver = TabularSolver { world: Gridworld::new(2), discount: 0.95, sampling };
        let rng = &mut stream(0, 0);
        let theta = &Tensor::from_slice(&solver.world.draw(rng).unwrap());
        let exact = numbers(&solver.fixed_point(theta, 0.1));
        let mut warm = WarmStart::default();

        for _ in 0..2 {
            let pace = &mut || Ok(());
            let mdp = MdpSpec { theta, softness: 0.1, is_demonstrator: false, rng, pace };
            assert_near(&numbers(&solver.solve(mdp, &mut warm).unwrap()), &exact, 1e-3);
        }
    }
}
