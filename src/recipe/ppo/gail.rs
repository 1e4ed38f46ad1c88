//! GAIL (Ho and Ermon, 2016): a reward for steps that a discriminator takes for recorded ones.

use std::collections::HashMap;

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use towerctl_kinds::{Gail, PpoTask};
use towerctl_learn::{
    Adam, Generator, Weights,
    cuda::Graphs,
    download, scalar,
    training::{Session, Setup},
};

use super::{
    Minibatches,
    advantage::{Experience, StepEnd},
    batch_size,
    rollout::Rollout,
};
use crate::{
    Classifier, Policy,
    augment::{Augmentation, Jitter},
    cache::CacheBudget,
    frame_store::training_recordings,
    network::{PolicyInput, initial_weights, model_of},
    rollout_buffer::RolloutBuffer,
    sampler::BrokenFiles,
    segments::{Segment, SegmentLoader},
};

pub(super) struct Discriminator {
    settings: Gail,
    /// A policy's body. Its critic gives the logit that a step is the policy's own.
    network: Policy,
    adam: Adam,
    graphs: Graphs,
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
        let recordings = training_recordings(setup, &settings.data)?;
        let budget = CacheBudget::of_job(setup, settings.data.cache_bytes);
        Ok(Self {
            settings,
            network: Policy::new(weights),
            adam,
            graphs: Graphs::new(setup.compute),
            recorded: SegmentLoader::new(recordings, false, budget),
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
    pub fn reward(
        &self,
        rollout: &mut Rollout,
        buffer: &RolloutBuffer,
        session: &mut Session,
    ) -> Result<f64> {
        let compute = self.network.weights.compute();
        let judge = |input: &PolicyInput| self.network.infer(&without_time_bars(input)).values;
        let logits = rollout.map(buffer, compute, session, judge)?;
        let bonuses = -logits.log_sigmoid() * self.settings.reward;
        add_bonuses(&mut rollout.experience, &download(&bonuses));
        session.spent_on("discriminator");
        Ok(scalar(&bonuses.mean(None)))
    }

    /// `played` is the buffer, and the number of steps in it.
    pub fn learn(
        &mut self,
        (buffer, played): (&RolloutBuffer, usize),
        task: &PpoTask,
        classifier: &Classifier,
        rng: &mut Generator,
        session: &mut Session,
    ) -> Result<f64> {
        let compute = self.network.weights.compute();
        let Self { settings, network, adam, graphs, recorded, broken } = self;
        let lengths = recorded.store.lengths();
        let draw = || {
            let span = lengths.draw(settings.segment_steps, rng);
            // Augmented like the policy's frames, or the discriminator would learn that.
            let jitter = task.augment.then(|| Jitter::draw(rng));
            let mirror = task.augment && rng.random();
            Segment { span, augmentation: Augmentation { jitter, mirror } }
        };
        let most = settings.segments * settings.segment_steps;
        let recorded =
            broken.draw_batch(session, settings.segments, draw, |segments, session| {
                recorded.load(segments, most, classifier, &mut || session.poll())
            })?;
        session.spent_on("data");

        let mut own = Minibatches::new(played as i64, batch_size(task));
        let mut theirs = Minibatches::new(recorded.actions.len() as i64, task.batch.min(most));
        let mut first_loss = None;
        for _ in 0..settings.steps {
            session.poll()?;
            let steps = compute.upload(&own.draw(rng));
            let other = recorded.input.select(&compute.upload(&theirs.draw(rng)));
            let inputs = [&steps, &other.frames, &other.memories];
            let [gradient, loss] = graphs.run(0, inputs, |[steps, frames, memories]| {
                let [played, recorded] =
                    [buffer.input(steps), PolicyInput::sharing(frames, memories)]
                        .map(|input| network.forward(&without_time_bars(&input)).values);
                let loss = -played.log_sigmoid().mean(None) - (-recorded).log_sigmoid().mean(None);
                [network.weights.gradient(&loss), loss]
            });
            adam.descend(&network.weights, gradient, session.rate());
            first_loss.get_or_insert(loss);
        }
        let loss = first_loss.map_or(0.0, |loss| scalar(&loss));
        session.spent_on("discriminator");
        Ok(loss)
    }
}

/// They would tell a slow agent from a quick player.
fn without_time_bars(input: &PolicyInput) -> PolicyInput {
    let hidden = PolicyInput::sharing(&input.frames.copy(), &input.memories);
    let _ = hidden.time_bars().zero_();
    hidden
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
