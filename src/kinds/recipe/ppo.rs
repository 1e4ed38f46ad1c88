//! `ppo`, and `finetune` and `gail`, which are PPO held close to a prior.

use std::path::Path;

use anyhow::Result;
use towerctl_run::{
    Home,
    settings::{Derived, KeyGroup, Read, Reader, parsers::*},
};
use towerctl_tower::data::DataCheck;

use super::{FAST, MAX_BATCH, PolicyKeys, check_game, eval::FIRST_SEED};
use crate::{
    Data, DataSet, DataUse, Env, Footprint, ModelRole, Needs, Network, Rate, Task,
    inputs::Reads,
    kind::{GPU, LOOP, Spec, Workload},
};

/// Frames that one rollout holds: 23 GB.
const MAX_ROLLOUT: usize = 1 << 20;

pub(crate) const FINETUNE: Spec = Spec {
    summary: "improve a policy with PPO while staying close to the prior",
    fields: PpoTask::fields,
    omitted: &["network", "entropy_weight", "discriminator.", "data."],
    shared: &[LOOP, GPU, FAST, &["from", "guard.plateau", "guard.entropy", "guard.kl"]],
    common: &[
        "rate",
        "kl_weight",
        "env.workers",
        "env.start_floor.min",
        "env.start_floor.max",
        "held_out.every",
    ],
    adjustable: &["rate", "kl_weight", "held_out.every"],
    length: None,
    subject: None,
    trains: Some(ModelRole::Policy),
    read: |reader| PpoTask::read(reader).map(Task::Ppo),
};

pub(crate) const GAIL: Spec = Spec {
    summary: "fine-tune with an extra reward for playing like the recordings",
    omitted: &["network", "entropy_weight", "data.labels"],
    ..FINETUNE
};

pub(crate) const PPO: Spec = Spec {
    summary: "learn a policy with plain PPO",
    omitted: &["prior", "kl_weight", "kl_reward", "discriminator.", "data."],
    shared: &[LOOP, GPU, FAST, &["from", "guard.plateau", "guard.entropy"]],
    common: &["network", "rate", "entropy_weight", "env.workers", "held_out.every"],
    adjustable: &["rate", "entropy_weight", "held_out.every"],
    ..FINETUNE
};

towerctl_run::settings! {
    pub struct PpoTask {
        /// fixup (the published network), impala or small.
        pub network: Network = "fixup", choice;
        pub rate: Rate;
        /// Steps that each worker plays per update.
        pub steps: usize = "512", whole(2..=MAX_ROLLOUT);
        /// Gradient steps per update.
        pub minibatches: usize = "24", whole(1..=100_000);
        /// Frames in each gradient step.
        pub batch: usize = "512", whole(2..=MAX_BATCH);
        /// How far the probability ratio may move from 1.
        pub clip: f64 = "0.2", real(0.0..=1.0);
        /// Discount per step.
        pub gamma: f64 = "0.9975", real(0.0..=1.0);
        /// Generalised advantage estimation's lambda.
        pub lambda: f64 = "0.95", real(0.0..=1.0);
        /// Weight of the value loss.
        pub value_weight: f64 = "1.0", real(0.0..=1000.0);
        /// A gradient with a larger norm is scaled down to this, or none.
        pub max_grad_norm: Option<f64> = "none", optional(real(1e-12..=1e30));
        pub regularizer: Regularizer;
        /// Whether to scale each update's advantages to mean 0 and deviation 1.
        pub normalize_advantages: bool = "false", switch;
        /// Extra learning reward for a time orb.
        pub orb_reward: f64 = "0.1", real(0.0..=1000.0);
        /// Whether to jitter colours and shift the frames.
        pub augment: bool = "true", switch;
        /// The floor and reward curves rest on the latest episodes that are worth this many.
        pub window: usize = "200", whole(1..=100_000);
        pub held_out: HeldOut;
        imitation: Imitation;
        policy: PolicyKeys;
        /// Checkpoint that fine-tuning stays close to. auto is the tag prior.
        prior: Option<String> = "auto", optional(verbatim);
        pub env: Env;
    } check check_sizes;

    /// Evaluations that a job makes of itself as it trains.
    #[derive(Copy)]
    pub struct HeldOut {
        /// Updates between evaluations on seeds that training never sees, or none.
        pub every as "held_out.every": Option<u64> = "none", optional(whole(1..=u64::MAX));
        /// Episodes in each of those evaluations.
        pub episodes as "held_out.episodes": usize = "100", whole(1..=1000);
    };

    /// The discriminator's training, and its pay to the policy.
    pub struct Gail {
        /// Multiple of -log D that joins the reward, where D is the chance that a step is the
        /// policy's own.
        pub reward as "discriminator.reward": f64 = "0.01", real(0.0..=1000.0);
        /// The discriminator's gradient steps per update.
        pub steps as "discriminator.steps": usize = "8", whole(1..=100_000);
        /// Stretches of recordings that it sees per update.
        pub segments as "discriminator.segments": usize = "16", whole(1..=MAX_BATCH);
        /// Steps in each stretch.
        pub segment_steps as "discriminator.segment_steps": usize = "256", whole(1..=4096);
        pub data: Data;
    };

    pub struct RegularizerKeys {
        /// Weight of the entropy bonus.
        entropy_weight: f64 = "0.01", real(0.0..=1000.0);
        /// Weight of KL(policy || prior) in the loss.
        kl_weight: f64 = "0.003", real(0.0..=1000.0);
        /// Multiple of that KL that is also taken from the rewards.
        kl_reward: f64 = "0.0", real(0.0..=1000.0);
    };
}

/// What keeps the policy exploring.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Regularizer {
    Entropy {
        weight: f64,
    },
    /// Prierarchy: the KL divergence from the prior, in the loss and in the rewards.
    Prior {
        loss_weight: f64,
        reward_weight: f64,
    },
}

impl Derived for Regularizer {
    type Keys = RegularizerKeys;

    fn derive(keys: RegularizerKeys, reader: &Reader) -> Read<Self> {
        Ok(match reader.takes("prior") {
            true => Self::Prior { loss_weight: keys.kl_weight, reward_weight: keys.kl_reward },
            false => Self::Entropy { weight: keys.entropy_weight },
        })
    }
}

/// Only GAIL has it.
#[derive(Clone, Debug, PartialEq)]
struct Imitation(Option<Gail>);

impl Derived for Imitation {
    type Keys = Gail;

    fn derive(gail: Gail, reader: &Reader) -> Read<Self> {
        let rule = format!("times discriminator.segment_steps, it must be at most {MAX_BATCH}");
        reader.require(
            gail.segments * gail.segment_steps <= MAX_BATCH,
            "discriminator.segments",
            &rule,
        )?;
        Ok(Self(reader.takes("discriminator.steps").then_some(gail)))
    }
}

impl PpoTask {
    pub fn gail(&self) -> Option<&Gail> {
        self.imitation.0.as_ref()
    }

    /// Those that an `eval` job plays by default.
    pub fn held_out_seeds(&self) -> impl Iterator<Item = u32> {
        let all = (FIRST_SEED..=Env::MAX_SEED).chain(0..FIRST_SEED);
        all.filter(|seed| !self.env.seeds.contains(seed)).take(self.held_out.episodes)
    }

    fn check_sizes(&self, reader: &Reader) -> Read<()> {
        let rule = format!("times env.workers, it must be at most {MAX_ROLLOUT}");
        reader.require(self.steps * self.env.workers <= MAX_ROLLOUT, "steps", &rule)?;
        let has_seeds = self.held_out_seeds().count() == self.held_out.episodes;
        let rule = "too few seeds lie outside env.seed.min to env.seed.max";
        reader.require(self.held_out.every.is_none() || has_seeds, "held_out.episodes", rule)
    }
}

impl Workload for PpoTask {
    fn needs(&self) -> Needs<'_> {
        let has_prior = matches!(self.regularizer, Regularizer::Prior { .. });
        let prior = has_prior.then(|| self.prior.as_deref().unwrap_or("prior"));
        Needs {
            gpu: true,
            rate: Some(self.rate),
            checkpoints: Reads::Policy { classifier: self.policy.classifier.as_deref(), prior },
            game: Some(self.env.game),
            env: Some(&self.env),
            data: self
                .gail()
                .map_or(DataUse::None, |gail| DataUse::Reads(&gail.data, &[DataSet::Recordings])),
            problem_file: None,
        }
    }

    fn check(&self, home: &Home) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if let Some(gail) = self.gail() {
            let mut check = DataCheck::new(self.env.game, &gail.data, home);
            check.recordings()?;
            warnings = check.warnings;
        }
        check_game(&self.env).map(|()| warnings)
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        let played = (self.steps + 1) * self.env.workers;
        Ok(Some(Footprint {
            bytes: (played * Footprint::ROLLOUT_STEP_BYTES) as u64,
            follows_device: true,
            what: "its rollout",
            keys: "steps or env.workers",
        }))
    }
}
