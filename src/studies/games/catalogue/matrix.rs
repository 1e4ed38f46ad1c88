//! Matrix games, played pair by pair with softmax policies. The matrices may swing with time.

use std::f64::consts::TAU;

use tch::Tensor;
use towerctl_kinds::problems::Mixer;
use towerctl_learn::scalar;

use super::{Finite, log_policy};
use crate::tensors::DOUBLE;

pub struct MatrixGame {
    pub sharpness: f64,
    pub period: Option<f64>,
    pub players: Vec<Mixer>,
    pub zero_sum: bool,
}

impl MatrixGame {
    pub fn costs(&self, vectors: &[Tensor], step: u64) -> Vec<Tensor> {
        let policies = self.policies(vectors);
        let cost = |(index, player): (usize, &Mixer)| {
            let ridges = player.ridge.iter().flatten().zip(vectors);
            let ridges = ridges.map(|(&weight, vector)| vector.dot(vector) * (weight / 2.0));
            let entropies =
                player.entropy.iter().flatten().zip(vectors).map(|(&weight, vector)| {
                    let logarithm = log_policy(&(vector * self.sharpness));
                    logarithm.exp().dot(&logarithm) * weight
                });
            let expected = self.action_costs(index, &policies, step).dot(&policies[index]);
            ridges.chain(entropies).fold(expected, |sum, term| sum + term)
        };
        self.players.iter().enumerate().map(cost).collect()
    }

    fn policies(&self, vectors: &[Tensor]) -> Vec<Tensor> {
        vectors.iter().map(|vector| log_policy(&(vector * self.sharpness)).exp()).collect()
    }

    /// What each of a player's actions costs against the others' policies.
    fn action_costs(&self, player: usize, policies: &[Tensor], step: u64) -> Tensor {
        let zeros = Tensor::zeros([self.players[player].actions as i64], DOUBLE);
        if self.zero_sum && player == 1 {
            self.matrices(0, step).fold(zeros, |sum, (_, matrix)| sum - policies[0].matmul(&matrix))
        } else {
            self.matrices(player, step)
                .fold(zeros, |sum, (other, matrix)| sum + matrix.matmul(&policies[other]))
        }
    }

    /// Each with the index of the player that it is against.
    fn matrices(&self, player: usize, step: u64) -> impl Iterator<Item = (usize, Tensor)> {
        let Mixer { against, swing, .. } = &self.players[player];
        let phase = self.period.map_or(0.0, |period| (TAU * step as f64 / period).sin());
        [(against, 1.0), (swing, phase)].into_iter().flat_map(|(matrices, weight)| {
            matrices
                .iter()
                .map(move |(number, rows)| (number - 1, Tensor::from_slice2(rows) * weight))
        })
    }
}

impl Finite for MatrixGame {
    /// In the game without its ridge and entropy terms.
    fn exploitability(&self, vectors: &[Tensor], step: u64) -> f64 {
        let policies = self.policies(vectors);
        let gain = |(player, policy): (usize, &Tensor)| {
            let costs = self.action_costs(player, &policies, step);
            scalar(&(costs.dot(policy) - costs.min()))
        };
        policies.iter().enumerate().map(gain).sum()
    }

    fn first_actions(&self, vectors: &[Tensor]) -> Vec<f64> {
        self.policies(vectors).iter().map(|policy| policy.double_value(&[0])).collect()
    }
}
