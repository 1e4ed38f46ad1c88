//! One gradient step on a batch: the online network moves toward the target network's backup.

use tch::{Reduction, Tensor};

use super::{Batch, QNetwork};
use crate::{Adam, clip_grad_norm, download};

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

/// What one step found. The tensors stay on the device until they are asked for.
pub struct TdStep {
    loss: Tensor,
    gradient: Tensor,
    /// [steps, draws]
    errors: Tensor,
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
        let weights = self.online.weights();
        let shape = [-1, batch.size as i64, 1];
        let upload = |values: &[f32]| weights.compute().upload(values).view(shape);
        let (values, next_value) =
            self.values_and_targets(&self.online.input(&batch.observations, batch.size));

        let taken = values.gather(2, &weights.compute().upload(&batch.actions).view(shape), false);
        let discounts: Vec<_> = batch.continues.iter().map(|c| c * self.discount as f32).collect();
        let target = upload(&batch.rewards).addcmul(&upload(&discounts), &next_value);
        let penalties = taken.huber_loss(&target, Reduction::None, 1.0);
        let loss = (penalties * upload(&batch.weights)).sum(None);

        let gradient = weights.gradient(&loss);
        let step = match self.max_gradient_norm {
            Some(limit) => clip_grad_norm(&gradient, limit),
            None => gradient.copy(),
        };
        self.adam.descend(weights, step, rate);
        let errors = taken.detach() - target;
        TdStep { loss: loss.detach(), gradient, errors, weights: batch.weights, slots: batch.slots }
    }

    /// The online action values at every time but the last, and the backup at every time but the
    /// first. A recurrent network has to see all the times for both.
    fn values_and_targets(&self, input: &Tensor) -> (Tensor, Tensor) {
        let steps = input.size()[0] - 1;
        let run = |network: &QNetwork, input: &Tensor| network.forward(input, &mut Vec::new());
        let is_recurrent = self.online.shape().layers.is_recurrent();
        let after = |network| match is_recurrent {
            true => run(network, input).narrow(0, 1, steps),
            false => run(network, &input.narrow(0, 1, steps)),
        };
        let values = run(&self.online, &input.narrow(0, 0, steps + i64::from(is_recurrent)));
        let preferences =
            || if is_recurrent { values.narrow(0, 1, steps) } else { after(&self.online) };
        let backup = tch::no_grad(|| match self.backup {
            Backup::Max => after(&self.target).amax(2, true),
            Backup::Double => after(&self.target).gather(2, &preferences().argmax(2, true), false),
            Backup::SoftDouble(softness) => {
                let policy = (preferences() * softness).softmax(2, None);
                (policy * after(&self.target)).sum_dim_intlist(2, true, None)
            }
        });
        (if is_recurrent { values.narrow(0, 0, steps) } else { values }, backup)
    }
}

impl TdStep {
    pub fn loss(&self) -> f64 {
        self.loss.double_value(&[])
    }

    pub fn largest_gradient(&self) -> f64 {
        self.gradient.abs().max().double_value(&[])
    }

    /// Each slot that was drawn, with the mean size of its errors.
    pub fn errors(&self) -> impl Iterator<Item = (usize, f64)> {
        let errors = download(&self.errors);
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
