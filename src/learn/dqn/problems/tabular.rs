//! Any MDP that is given as tables, and the grid world as one.

use std::sync::Arc;

use anyhow::Result;
use rand::seq::IndexedRandom;
use towerctl_kinds::problems::{Mdp, MdpState, Move};

use crate::{
    Generator,
    dqn::{Environment, Observation, QPolicy, Spaces, Step},
};

const SIDE: i32 = 10;
/// Up, down, left and right.
const DIRECTIONS: [(i32, i32); 4] = [(0, 1), (0, -1), (-1, 0), (1, 0)];
/// Acting from one of these cells pays its reward and ends the episode.
const REWARDS: [((i32, i32), f64); 4] =
    [((4, 3), -10.0), ((4, 6), -5.0), ((9, 3), 10.0), ((8, 8), 3.0)];

#[derive(Clone)]
pub struct Tabular {
    mdp: Arc<Mdp>,
    observations: Arc<[Observation]>,
    pub(crate) state: usize,
}

impl Tabular {
    pub fn new(mdp: Mdp) -> Self {
        let observations = mdp.states.iter().map(|state| state.features[..].into()).collect();
        Self { mdp: mdp.into(), observations, state: 0 }
    }

    /// `SimpleGridWorld`: a move goes as intended 7 times in 10. The input is the cell's (x, y).
    pub fn gridworld() -> Self {
        let cells = || (1..=SIDE).flat_map(|x| (1..=SIDE).map(move |y| (x, y)));
        let terminal = cells().count();
        let state = |(x, y): (i32, i32)| {
            let prize = REWARDS.iter().find(|(cell, _)| *cell == (x, y));
            let outcome = |intended, (dx, dy): (i32, i32)| {
                let cell = ((x + dx).clamp(1, SIDE), (y + dy).clamp(1, SIDE));
                (index_of(cell), if intended == (dx, dy) { 0.7 } else { 0.1 })
            };
            let moves = DIRECTIONS.map(|intended| match prize {
                Some(&(_, reward)) => Move { reward, next: vec![(terminal, 1.0)] },
                None => {
                    Move { reward: 0.0, next: DIRECTIONS.map(|way| outcome(intended, way)).into() }
                }
            });
            MdpState { features: vec![x as f32, y as f32], moves: moves.into() }
        };
        let end = MdpState { features: vec![-1.0; 2], moves: Vec::new() };
        Self::new(Mdp {
            discount: 0.95,
            actions: DIRECTIONS.len(),
            start: (0..terminal).map(|state| (state, 1.0 / terminal as f64)).collect(),
            states: cells().map(state).chain([end]).collect(),
        })
    }

    /// The exact discounted value of the best policy, over the starting states.
    pub fn optimal_value(&self) -> f64 {
        self.mdp.at_start(&self.mdp.optimal_values())
    }

    /// The same for `policy`, which must act on the present observation alone.
    pub fn greedy_value(&self, policy: &mut QPolicy) -> Result<f64> {
        let actions = self.observations.iter().map(|observation| policy.action(observation));
        let actions: Vec<_> = actions.collect::<Result<_>>()?;
        Ok(self.mdp.at_start(&self.mdp.values(|state, options| options[actions[state]])))
    }

    fn enter(&mut self, among: &[(usize, f64)], rng: &mut Generator) -> Result<Observation> {
        self.state = among.choose_weighted(rng, |&(_, probability)| probability)?.0;
        Ok(self.observations[self.state].clone())
    }
}

impl Environment for Tabular {
    fn spaces(&self) -> Spaces {
        self.mdp.spaces()
    }

    fn discount(&self) -> f64 {
        self.mdp.discount
    }

    fn reset(&mut self, rng: &mut Generator) -> Result<Observation> {
        self.enter(&Arc::clone(&self.mdp).start, rng)
    }

    fn act(&mut self, action: usize, rng: &mut Generator) -> Result<Step> {
        let mdp = Arc::clone(&self.mdp);
        let Move { reward, next } = &mdp.states[self.state].moves[action];
        let observation = self.enter(next, rng)?;
        Ok(Step { observation, reward: *reward, terminal: mdp.states[self.state].moves.is_empty() })
    }
}

fn index_of((x, y): (i32, i32)) -> usize {
    ((x - 1) * SIDE + y - 1) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grid_world_has_the_reference_values_and_best_actions() {
        let [up, down, _, right] = [0, 1, 2, 3];
        let mdp = Tabular::gridworld().mdp;
        let optimal = mdp.optimal_values();
        let worth = |Move { reward, next }: &Move| {
            reward + 0.95 * next.iter().map(|&(state, share)| share * optimal[state]).sum::<f64>()
        };
        for (cell, value, action) in [
            ((1, 1), 4.105355, right),
            ((1, 10), 2.884752, right),
            ((10, 1), 7.942289, up),
            ((10, 10), 5.160587, down),
            ((5, 5), 5.618106, right),
            ((9, 2), 9.034647, up),
            ((8, 3), 9.001022, right),
            ((3, 3), 2.547235, down),
            ((4, 4), 3.708710, right),
            ((8, 7), 6.111680, down),
        ] {
            assert!((optimal[index_of(cell)] - value).abs() < 1e-6, "{cell:?}");
            assert!((worth(&mdp.states[index_of(cell)].moves[action]) - value).abs() < 1e-6);
        }
        assert!((mdp.at_start(&optimal) - 5.048389).abs() < 1e-6);
        let random = mdp.values(|_, options| options.iter().sum::<f64>() / 4.0);
        assert!((mdp.at_start(&random) + 0.234017).abs() < 1e-6);

        let best = |state: usize| {
            let moves = &mdp.states[state].moves;
            (0..4).max_by(|&a, &b| worth(&moves[a]).total_cmp(&worth(&moves[b]))).unwrap()
        };
        let undiscounted = Mdp { discount: 1.0, ..Mdp::clone(&mdp) };
        let returns = undiscounted.values(|state, options| options[best(state)]);
        assert!((mdp.at_start(&returns) - 8.884578).abs() < 1e-6);
    }
}
