//! The loss of one minibatch, and the diagnostics that come with it.

use tch::{Kind, Reduction, Tensor};
use towerctl_kinds::{PpoTask, Regularizer};

use crate::network::PolicyOutput;

/// One entry for each step.
pub(crate) struct PpoBatch {
    /// The index of the action that was played.
    pub actions: Tensor,
    pub old_log_probabilities: Tensor,
    pub advantages: Tensor,
    pub value_targets: Tensor,
    pub prior_logits: Option<Tensor>,
}

/// Scalars on the device.
pub(crate) struct Losses {
    pub loss: Tensor,
    pub policy_loss: Tensor,
    pub value_loss: Tensor,
    pub entropy: Tensor,
    pub kl: Option<Tensor>,
    /// The share of steps whose clipped objective is the smaller.
    pub clip_fraction: Tensor,
    /// The share of the targets' variance that the critic explains.
    pub explained: Tensor,
    /// KL(old policy ‖ new policy), estimated as CleanRL does: the mean of (ratio − 1) − log ratio.
    pub approx_kl: Tensor,
}

impl PpoBatch {
    /// A row of floats for each step, so that a minibatch is one selection.
    pub fn into_table(self) -> Tensor {
        let actions = self.actions.to_kind(Kind::Float);
        let columns = [actions, self.old_log_probabilities, self.advantages, self.value_targets];
        let columns = columns.map(|column| column.unsqueeze(1));
        Tensor::cat(&Vec::from_iter(columns.into_iter().chain(self.prior_logits)), 1)
    }

    pub fn from_table(table: &Tensor) -> Self {
        let [actions, old_log_probabilities, advantages, value_targets] =
            [0, 1, 2, 3].map(|column| table.select(1, column));
        let prior_logits = Some(table.slice(1, 4, None, 1)).filter(|rest| rest.numel() > 0);
        let actions = actions.to_kind(Kind::Int64);
        Self { actions, old_log_probabilities, advantages, value_targets, prior_logits }
    }
}

/// Of the entropy bonus or of the KL term. `adjust` can change it.
pub(crate) fn regularizer_weight(task: &PpoTask) -> f32 {
    match task.regularizer {
        Regularizer::Entropy { weight } | Regularizer::Prior { loss_weight: weight, .. } => {
            weight as f32
        }
    }
}

impl Losses {
    /// The metrics that are taken before the networks have fitted a rollout, and after.
    pub const BEFORE: [&str; 3] = ["value_loss", "explained", "kl"];
    pub const AFTER: [&str; 5] = ["loss", "policy_loss", "entropy", "clipped", "approx_kl"];

    /// `weight` is the [`regularizer_weight`], as a tensor so that a CUDA graph follows it.
    pub fn of(output: &PolicyOutput, samples: &PpoBatch, task: &PpoTask, weight: &Tensor) -> Self {
        let log_probabilities = output.logits.log_softmax(1, Kind::Float);
        let log_ratio =
            of_actions(&log_probabilities, &samples.actions) - &samples.old_log_probabilities;
        let ratio = log_ratio.exp();
        let unclipped = &ratio * &samples.advantages;
        let clipped = ratio.clamp(1.0 - task.clip, 1.0 + task.clip) * &samples.advantages;
        let policy_loss = -unclipped.minimum(&clipped).mean(None);
        let value_loss = output.values.mse_loss(&samples.value_targets, Reduction::Mean);

        let entropy = -expectation(&log_probabilities, &log_probabilities).mean(None);
        let prior_logits = samples.prior_logits.as_ref();
        let kl = prior_logits.map(|prior| divergence(&log_probabilities, prior).mean(None));
        let regularizer = kl.as_ref().map_or_else(|| -&entropy, Tensor::shallow_clone) * weight;
        Self {
            loss: &policy_loss + &value_loss * task.value_weight + regularizer,
            clip_fraction: clipped.lt_tensor(&unclipped).mean(Kind::Float),
            // A rollout without reward can have targets that are all the same.
            explained: 1.0f64 - &value_loss / samples.value_targets.var(true).clamp_min(1e-8),
            policy_loss,
            value_loss,
            entropy,
            kl,
            approx_kl: (log_ratio.expm1() - &log_ratio).mean(None),
        }
    }

    /// Those of [`Self::BEFORE`], and then those of [`Self::AFTER`].
    pub fn metrics(self) -> [Tensor; 2] {
        let before = Vec::from_iter([self.value_loss, self.explained].into_iter().chain(self.kl));
        let after = [self.loss, self.policy_loss, self.entropy, self.clip_fraction, self.approx_kl];
        [Tensor::stack(&before, 0), Tensor::stack(&after, 0)]
    }
}

/// Each step's entry for the action that was played.
pub(crate) fn of_actions(per_action: &Tensor, actions: &Tensor) -> Tensor {
    per_action.gather(1, &actions.unsqueeze(1), false).squeeze_dim(1)
}

/// KL(policy ‖ prior) at each step.
pub(super) fn divergence(log_probabilities: &Tensor, prior_logits: &Tensor) -> Tensor {
    expectation(log_probabilities, &(log_probabilities - prior_logits.log_softmax(1, Kind::Float)))
}

fn expectation(log_probabilities: &Tensor, per_action: &Tensor) -> Tensor {
    (log_probabilities.exp() * per_action).sum_dim_intlist(1, false, None)
}
