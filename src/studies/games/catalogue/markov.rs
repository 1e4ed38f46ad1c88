//! A small Markov game with tabular softmax policies, whose costs are exact and differentiable.

use std::collections::BTreeMap;

use tch::Tensor;
use towerctl_learn::scalar;

use super::{Finite, log_policy};
use crate::tensors::{DOUBLE, identity, numbers};

/// Enough for the discounts in use to leave nothing of the start.
const SWEEPS: usize = 500;

/// One way that a state and a joint action can turn out.
pub struct Transition<State> {
    pub probability: f64,
    /// `None` ends the game.
    pub next: Option<State>,
    pub rewards: Vec<f64>,
}

pub struct MarkovGame {
    actions: usize,
    discount: f64,
    start: Tensor,
    /// The rest have an entry for each turn. One past the last state stands for the end.
    states: Vec<i64>,
    nexts: Vec<i64>,
    probabilities: Tensor,
    /// By player.
    choices: Vec<Vec<i64>>,
    rewards: Vec<Vec<f64>>,
}

impl MarkovGame {
    /// Play begins on any of `states` for which `may_start` holds, with equal chances.
    pub fn new<State: Ord>(
        states: &[State],
        may_start: impl Fn(&State) -> bool,
        (players, actions): (usize, usize),
        discount: f64,
        play: impl Fn(&State, &[usize]) -> Vec<Transition<State>>,
    ) -> Self {
        let numbers: BTreeMap<_, _> = states.iter().zip(0_i64..).collect();
        let (mut from, mut nexts, mut probabilities) = (Vec::new(), Vec::new(), Vec::new());
        let (mut choices, mut rewards) = (vec![Vec::new(); players], vec![Vec::new(); players]);
        for joint in tuples(actions, players) {
            for (state, turn) in states
                .iter()
                .flat_map(|state| play(state, &joint).into_iter().map(move |turn| (state, turn)))
            {
                from.push(numbers[state]);
                nexts.push(turn.next.map_or(states.len() as i64, |next| numbers[&next]));
                probabilities.push(turn.probability);
                for (player, reward) in turn.rewards.into_iter().enumerate() {
                    choices[player].push(numbers[state] * actions as i64 + joint[player] as i64);
                    rewards[player].push(reward);
                }
            }
        }
        let start = Tensor::from_slice(&Vec::from_iter(
            states.iter().map(|state| f64::from(may_start(state))),
        ));
        let start = &start / start.sum(None);
        let probabilities = Tensor::from_slice(&probabilities);
        Self { actions, discount, start, states: from, nexts, probabilities, choices, rewards }
    }

    /// f_i = -d₀ᵀ(I - γP)⁻¹r_i
    pub fn costs(&self, vectors: &[Tensor]) -> Vec<Tensor> {
        let count = self.start.size()[0];
        let chances = self.chances(vectors, None);
        let states = Tensor::from_slice(&self.states);
        let cells = Tensor::from_slice(&self.nexts) * count + &states;
        let flows = Tensor::zeros([(count + 1) * count], DOUBLE).index_add(0, &cells, &chances);
        let arrivals = flows.view([-1, count]).narrow(0, 0, count);
        let visits =
            Tensor::linalg_solve(&(identity(count) - arrivals * self.discount), &self.start, true);
        let frequencies = visits.take(&states) * chances;
        self.rewards.iter().map(|rewards| -frequencies.dot(&Tensor::from_slice(rewards))).collect()
    }

    /// Of each turn in its state, leaving out the choice of the player `without`.
    fn chances(&self, vectors: &[Tensor], without: Option<usize>) -> Tensor {
        let players = (0..vectors.len()).filter(|&player| Some(player) != without);
        players.fold(self.probabilities.shallow_clone(), |chances, player| {
            let policy = log_policy(&vectors[player].view([-1, self.actions as i64 - 1])).exp();
            chances * policy.take(&Tensor::from_slice(&self.choices[player]))
        })
    }

    /// By value iteration against the others' policies.
    fn best_return(&self, player: usize, vectors: &[Tensor]) -> f64 {
        let chances = numbers(&self.chances(vectors, Some(player)));
        let start = numbers(&self.start);
        let mut values = vec![0.0; start.len() + 1];
        for _ in 0..SWEEPS {
            let mut options = vec![0.0; start.len() * self.actions];
            for (turn, &choice) in self.choices[player].iter().enumerate() {
                let later = self.discount * values[self.nexts[turn] as usize];
                options[choice as usize] += chances[turn] * (self.rewards[player][turn] + later);
            }
            let best = options
                .chunks(self.actions)
                .map(|own| own.iter().copied().fold(f64::MIN, f64::max));
            let change =
                |(value, best): (&mut f64, f64)| (best - std::mem::replace(value, best)).abs();
            if values.iter_mut().zip(best).map(change).fold(0.0, f64::max) < 1e-9 {
                break;
            }
        }
        start.iter().zip(values).map(|(chance, value)| chance * value).sum()
    }
}

impl Finite for MarkovGame {
    fn exploitability(&self, vectors: &[Tensor], _: u64) -> f64 {
        let gain =
            |(player, cost): (usize, &Tensor)| self.best_return(player, vectors) + scalar(cost);
        self.costs(vectors).iter().enumerate().map(gain).sum()
    }
}

/// Every list of `length` numbers below `base`.
pub fn tuples(base: usize, length: usize) -> impl Iterator<Item = Vec<usize>> {
    let digits = move |number: usize| {
        (0..length as u32).map(|place| number / base.pow(place) % base).collect()
    };
    (0..base.pow(length as u32)).map(digits)
}
