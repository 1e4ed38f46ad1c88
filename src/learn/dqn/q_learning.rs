//! One gradient step on a batch: the online network moves toward the target network's backup.

use tch::Tensor;

use super::{Batch, QInput, QNetwork, argmax, network::Pass};
use crate::{
    Adam, clip_grad_norm, scalar,
    transfer::{is_lendable, lend},
};

/// How the next observation's action values become its value.
#[derive(Clone, Copy)]
pub enum Backup {
    /// The target network's highest.
    Max,
    /// The target network's, for the action that the online one prefers (van Hasselt et al., 2016).
    Double,
    /// The same in expectation, under the softmax of this multiple of the online values.
    SoftDouble(f64),
}

pub struct QLearning {
    pub online: QNetwork,
    pub target: QNetwork,
    pub adam: Adam,
    pub backup: Backup,
    pub discount: f64,
    pub max_gradient_norm: Option<f64>,
}

/// What one step found.
pub struct TdStep {
    loss: f64,
    largest_gradient: f64,
    /// [steps, draws]
    errors: Vec<f32>,
    weights: Vec<f32>,
    slots: Vec<usize>,
}

impl QLearning {
    pub fn new(online: QNetwork, backup: Backup, discount: f64) -> Self {
        let target = online.deep_copy();
        let adam = Adam::new(online.weights());
        Self { online, target, adam, backup, discount, max_gradient_norm: None }
    }

    pub fn update_target(&mut self) {
        self.target.weights().flat().copy_(&self.online.weights().flat());
    }

    pub fn learn(&mut self, batch: Batch, rate: f64) -> TdStep {
        let input = self.online.input(&batch.observations, &batch.last_actions, batch.size);
        let (pass, next_values) = self.pass_and_backups(&input, batch.size);
        let actions = self.online.shape().spaces.actions;
        let mut slope = vec![0.0; pass.values.len()];
        let mut errors = Vec::new();
        let mut loss = 0.0;
        for (entry, next_value) in next_values.into_iter().enumerate() {
            let discount = batch.continues[entry] * self.discount as f32;
            let taken = entry * actions + batch.actions[entry] as usize;
            let error = pass.values[taken] - (batch.rewards[entry] + discount * next_value);
            // The Huber loss, whose slope is the clipped error.
            let clipped = error.clamp(-1.0, 1.0);
            loss += f64::from(batch.weights[entry] * clipped * (error - clipped / 2.0));
            slope[taken] = batch.weights[entry] * clipped;
            errors.push(error);
        }

        let mut gradient = pass.gradient(slope);
        let largest_gradient = largest_size(&gradient);
        if let Some(limit) = self.max_gradient_norm {
            gradient = clip_grad_norm(&gradient, limit);
        }
        self.adam.descend(self.online.weights(), gradient, rate);
        TdStep { loss, largest_gradient, errors, weights: batch.weights, slots: batch.slots }
    }

    /// The online network's pass from the first time on, and the backup at every time but the
    /// first. A recurrent network has to see all the times for both.
    fn pass_and_backups(&self, input: &QInput, episodes: usize) -> (Pass<'_>, Vec<f32>) {
        let steps = input.observations.size()[0] as usize - 1;
        let actions = self.online.shape().spaces.actions;
        let is_recurrent = self.online.shape().layers.is_recurrent();
        let pass = self.online.pass(input, 0..steps + usize::from(is_recurrent));

        let _no_gradients = tch::no_grad_guard();
        let later = |network: &QNetwork| match is_recurrent {
            true => network.pass(input, 0..steps + 1).values.split_off(episodes * actions),
            false => network.pass(input, 1..steps + 1).values,
        };
        let target = later(&self.target);
        let preferences = match self.backup {
            Backup::Max => target.clone(),
            _ if is_recurrent => pass.values[episodes * actions..].to_vec(),
            _ => later(&self.online),
        };
        let rows = target.chunks(actions).zip(preferences.chunks(actions));
        (pass, rows.map(|(target, preferences)| self.backup.of(target, preferences)).collect())
    }
}

impl Backup {
    /// The value of one observation, from two sets of its action values.
    fn of(self, target: &[f32], preferences: &[f32]) -> f32 {
        let best = argmax(preferences);
        let Self::SoftDouble(softness) = self else { return target[best] };
        let [mut weighted, mut total] = [0.0; 2];
        for (preference, value) in preferences.iter().zip(target) {
            let odds = (softness as f32 * (preference - preferences[best])).exp();
            weighted += odds * value;
            total += odds;
        }
        weighted / total
    }
}

fn largest_size(gradient: &Tensor) -> f64 {
    if !is_lendable(gradient) {
        return scalar(&gradient.abs().max());
    }
    // The bits of sizes are in the same order as they are, with NaN on top.
    let largest = lend(gradient, |all| all.iter().map(|it| it.abs().to_bits()).fold(0, u32::max));
    f32::from_bits(largest).into()
}

impl TdStep {
    pub fn loss(&self) -> f64 {
        self.loss
    }

    pub fn largest_gradient(&self) -> f64 {
        self.largest_gradient
    }

    /// Each slot that was drawn, with the mean size of its errors.
    pub fn errors(&self) -> impl Iterator<Item = (usize, f64)> {
        let errors = &self.errors;
        self.slots.iter().enumerate().map(move |(draw, &slot)| {
            let entries = (draw..errors.len()).step_by(self.slots.len());
            let real = entries.filter(|&entry| self.weights[entry] > 0.0);
            let total: f32 = real.clone().map(|entry| errors[entry].abs()).sum();
            (slot, f64::from(total) / real.count() as f64)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Compute,
        dqn::{Observation, QShape, Spaces},
        stream,
    };

    /// Networks whose action values are their biases: (1, 2) online and (5, 3) in the target.
    fn td_step(backup: Backup, continues: f32) -> TdStep {
        let spaces = Spaces { observation: vec![1], actions: 2 };
        let shape =
            QShape { layers: "dense:2".parse().unwrap(), spaces, history: 1, dueling: false };
        let network = QNetwork::new(shape, &mut stream(0, 0), Compute::CPU).unwrap();
        let with_biases = |[a, b]: [f32; 2]| network.over(Tensor::from_slice(&[a, b, 0.0, 0.0]));
        let mut learning = QLearning::new(with_biases([1.0, 2.0]), backup, 0.5);
        learning.target = with_biases([5.0, 3.0]);
        let seen = Observation::from([0.0]);
        let batch = Batch {
            size: 1,
            observations: vec![&seen; 2],
            last_actions: vec![None, Some(0)],
            actions: vec![0],
            rewards: vec![1.5],
            continues: vec![continues],
            weights: vec![0.25],
            slots: vec![7],
        };
        learning.learn(batch, 0.1)
    }

    #[test]
    fn each_backup_gives_its_error_and_the_weight_stands_outside_the_huber_loss() {
        for (backup, continues, error, huber) in [
            (Backup::Max, 1.0, 3.0, 2.5),
            (Backup::Double, 1.0, 2.0, 1.5),
            (Backup::SoftDouble(0.0), 1.0, 2.5, 2.0),
            (Backup::Double, 0.0, 0.5, 0.125),
        ] {
            let td_step = td_step(backup, continues);
            assert_eq!(td_step.errors().collect::<Vec<_>>(), [(7, error)]);
            assert_eq!(td_step.loss(), 0.25 * huber);
            assert_eq!(td_step.largest_gradient(), 0.25 * f64::min(error, 1.0));
        }
    }
}
