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

/// Scalars on the device: reading one makes the host wait, so only those that are logged are read.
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
    /// At each step, of the new policy's probability for its action over the old one's.
    log_ratio: Tensor,
}

impl PpoBatch {
    pub fn select(&self, steps: &Tensor) -> Self {
        let pick = |all: &Tensor| all.index_select(0, steps);
        Self {
            actions: pick(&self.actions),
            old_log_probabilities: pick(&self.old_log_probabilities),
            advantages: pick(&self.advantages),
            value_targets: pick(&self.value_targets),
            prior_logits: self.prior_logits.as_ref().map(pick),
        }
    }
}

impl Losses {
    pub fn of(output: &PolicyOutput, samples: &PpoBatch, task: &PpoTask) -> Self {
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
        let regularizer = match task.regularizer {
            Regularizer::Entropy { weight } => &entropy * -weight,
            Regularizer::Prior { loss_weight, .. } => {
                kl.as_ref().expect("a fine-tune has a prior") * loss_weight
            }
        };
        Self {
            loss: &policy_loss + &value_loss * task.value_weight + regularizer,
            clip_fraction: clipped.lt_tensor(&unclipped).mean(Kind::Float),
            // A rollout without reward can have targets that are all the same.
            explained: 1.0f64 - &value_loss / samples.value_targets.var(true).clamp_min(1e-8),
            policy_loss,
            value_loss,
            entropy,
            kl,
            log_ratio,
        }
    }

    /// KL(old policy ‖ new policy), estimated as CleanRL does: the mean of (ratio − 1) − log ratio.
    pub fn approx_kl(&self) -> Tensor {
        (self.log_ratio.expm1() - &self.log_ratio).mean(None)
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
