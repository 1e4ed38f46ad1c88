//! GAIL (Ho and Ermon, 2016): a reward for steps that a discriminator takes for recorded ones.

use std::collections::HashMap;

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::Tensor;
use towerctl_kinds::{Gail, PpoTask};
use towerctl_learn::{
    Adam, Generator, Weights, download, scalar,
    training::{Session, Setup},
};

use super::{
    Minibatches,
    advantage::{Experience, StepEnd},
    rollout::{Rollout, map_in_batches},
};
use crate::{
    Classifier, Policy,
    augment::{Augmentation, Jitter},
    detector::Detector,
    frame_store::FrameStore,
    network::{PolicyInput, initial_weights, model_of},
    sampler::BrokenFiles,
    segments::{SegmentBatch, SegmentLoader, TIME_BAR_ROWS},
};

pub(super) struct Discriminator {
    settings: Gail,
    /// A policy's body. Its critic gives the logit that a step is the policy's own.
    network: Policy,
    adam: Adam,
    recorded: SegmentLoader,
    broken: BrokenFiles,
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    adam_steps: u64,
    broken: BrokenFiles,
}

impl Discriminator {
    pub fn new(
        setup: &Setup,
        settings: Gail,
        policy: &Policy,
        saved: Option<State>,
    ) -> Result<Self> {
        let model = model_of(&policy.weights);
        let (weights, adam) = match &saved {
            Some(saved) => setup.adversary(model.into(), saved.adam_steps)?,
            None => {
                let weights = initial_weights(model, setup.settings.shared.seed, setup.compute);
                // Its trunk starts as the policy's.
                for (name, tensor) in weights.tensors().filter(|(name, _)| name.starts_with("cnn."))
                {
                    tch::no_grad(|| tensor.shallow_clone().copy_(policy.weights.get(name)));
                }
                let adam = Adam::new(&weights);
                (weights, adam)
            }
        };
        let store = FrameStore::of_job(setup, &settings.data, settings.data.cache_bytes)?;
        Ok(Self {
            settings,
            network: Policy::new(weights),
            adam,
            recorded: SegmentLoader::new(store, Detector::Fresh),
            broken: saved.map(|saved| saved.broken).unwrap_or_default(),
        })
    }

    pub fn state(&self) -> State {
        State { adam_steps: self.adam.steps(), broken: self.broken.clone() }
    }

    pub fn trained(&self) -> (&Weights, &Adam) {
        (&self.network.weights, &self.adam)
    }

    /// Adds the imitation bonuses to the rewards, and returns their mean.
    pub fn reward(&self, rollout: &mut Rollout, session: &mut Session) -> Result<f64> {
        let logits = map_in_batches(&rollout.input, session, |input| self.logits(input))?;
        let bonuses = -logits.log_sigmoid() * self.settings.reward;
        add_bonuses(&mut rollout.experience, &download(&bonuses));
        session.spent_on("discriminator");
        Ok(scalar(&bonuses.mean(None)))
    }

    pub fn learn(
        &mut self,
        played: &PolicyInput,
        task: &PpoTask,
        classifier: &Classifier,
        rng: &mut Generator,
        session: &mut Session,
    ) -> Result<f64> {
        let compute = self.network.weights.compute();
        let Self { settings, recorded, broken, .. } = self;
        let draw = || {
            let span = recorded.store().draw(settings.segment_steps, rng);
            // Augmented like the policy's frames, or the discriminator would learn that.
            let jitter = task.augment.then(|| Jitter::draw(rng));
            let augmentation = Augmentation { jitter, mirror: task.augment && rng.random() };
            recorded.plan(span, augmentation, classifier)
        };
        let segments =
            broken.draw_batch(session, settings.segments, draw, |plan| recorded.read(plan))?;
        let recorded = SegmentBatch::of(&segments, compute).input;
        session.spent_on("data");

        let mut sides =
            [played, &recorded].map(|input| (input, Minibatches::new(input.len(), task.batch)));
        let mut first_loss = None;
        for _ in 0..self.settings.steps {
            session.poll()?;
            let [played, recorded] = sides.each_mut().map(|(input, batches)| {
                self.logits(&input.select(&compute.upload(&batches.draw(rng))))
            });
            let loss = -played.log_sigmoid().mean(None) - (-recorded).log_sigmoid().mean(None);
            self.adam.minimize(&self.network.weights, &loss, session.rate());
            first_loss.get_or_insert_with(|| loss.detach());
        }
        session.spent_on("discriminator");
        Ok(first_loss.map_or(0.0, |loss| scalar(&loss)))
    }

    /// Without the time bar, which would tell a slow agent from a quick player.
    fn logits(&self, input: &PolicyInput) -> Tensor {
        let frames = input.frames.copy();
        let _ = frames.narrow(1, TIME_BAR_ROWS.start as i64, TIME_BAR_ROWS.len() as i64).zero_();
        self.network
            .forward(&PolicyInput { frames, memories: input.memories.shallow_clone() })
            .values
    }
}

/// Adds each state's bonus to the reward of the action that led to it, which is the newest one in its memory.
fn add_bonuses(experience: &mut [Experience], bonuses: &[f32]) {
    let mut next_bonus = HashMap::new();
    for (step, &bonus) in experience.iter_mut().zip(bonuses).rev() {
        if let (Some(earned), StepEnd::Continues) =
            (next_bonus.insert(step.worker, bonus), step.end)
        {
            step.reward += earned;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bonus_goes_to_the_action_that_led_to_the_state_within_its_episode() {
        let mut experience = [
            (0, StepEnd::Continues),
            (1, StepEnd::Terminated),
            (0, StepEnd::Continues),
            (1, StepEnd::Truncated),
            (0, StepEnd::Truncated),
        ]
        .map(|(worker, end)| Experience { worker, reward: 0.0, value: 0.0, end });

        add_bonuses(&mut experience, &[1.0, 2.0, 3.0, 4.0, 5.0]);

        assert_eq!(experience.map(|step| step.reward), [3.0, 0.0, 5.0, 0.0, 0.0]);
    }
}
