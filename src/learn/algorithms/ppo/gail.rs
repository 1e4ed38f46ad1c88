//! GAIL (Ho and Ermon, 2016): a reward for steps that a discriminator takes for recorded ones.

use std::collections::HashMap;

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::Tensor;
use towerctl_run::settings::{Gail, PpoTask};
use towerctl_tower::data::{RecordingSet, Split};

use super::{
    Minibatches,
    advantage::{Experience, Sequel},
    rollout::{Rollout, map_in_batches},
};
use crate::{
    Classifier, Generator, Policy,
    adam::Adam,
    augment::{Augmentation, Jitter},
    compute::{download, scalar},
    footage::{Broken, Footage},
    network::{Sight, Weights},
    scenes::{Scenes, Staging, TIME_BAR_ROWS},
    training::{Report, Session, Setup},
};

pub(super) struct Discriminator {
    settings: Gail,
    /// A policy's body. Its critic gives the logit that a step is the policy's own.
    network: Policy,
    adam: Adam,
    recorded: Scenes,
    broken: Broken,
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    adam_steps: u64,
    broken: Broken,
}

impl Discriminator {
    pub fn new(
        setup: &Setup,
        settings: Gail,
        policy: &Policy,
        saved: Option<State>,
    ) -> Result<Self> {
        let (weights, adam) = match &saved {
            Some(saved) => setup.adversary(policy.0.model(), saved.adam_steps)?,
            None => {
                let weights = setup.fresh_weights(policy.0.model());
                weights.copy_trunk(&policy.0);
                let adam = Adam::new(&weights);
                (weights, adam)
            }
        };
        let data = &setup.settings.shared.data;
        let mut recordings = RecordingSet::open(&data.recordings_dir(&setup.home))?.recordings;
        recordings.retain(|recording| recording.split() == Split::Train);
        Ok(Self {
            settings,
            network: Policy(weights),
            adam,
            recorded: Scenes::new(Footage::for_training(recordings, data.cache_bytes)?, None),
            broken: saved.map(|saved| saved.broken).unwrap_or_default(),
        })
    }

    pub fn state(&self) -> State {
        State { adam_steps: self.adam.steps(), broken: self.broken.clone() }
    }

    pub fn trained(&self) -> (&Weights, &Adam) {
        (&self.network.0, &self.adam)
    }

    pub fn reward(
        &self,
        rollout: &mut Rollout,
        session: &mut Session,
        report: &mut Report,
    ) -> Result<()> {
        let logits = map_in_batches(&rollout.sight, session, |sight| self.logits(sight))?;
        let bonuses = -logits.log_sigmoid() * self.settings.reward;
        credit(&mut rollout.experience, &download(&bonuses));
        report.add("imitation_reward", scalar(&bonuses.mean(None)));
        session.spent_on("discriminator");
        Ok(())
    }

    pub fn learn(
        &mut self,
        played: &Sight,
        task: &PpoTask,
        classifier: &Classifier,
        generator: &mut Generator,
        session: &mut Session,
    ) -> Result<f64> {
        let compute = self.network.0.compute();
        let mut scenes = Vec::new();
        for _ in 0..self.settings.segments {
            session.pace()?;
            scenes.push(self.broken.retry(session, || {
                let segment = self.recorded.footage().draw(self.settings.segment_steps, generator);
                // As the policy's frames are, or the augmentation alone would tell them apart.
                let jitter = task.augment.then(|| Jitter::draw(generator));
                let augmentation =
                    Augmentation { jitter, mirror: task.augment && generator.random() };
                self.recorded.scene(&segment, augmentation, classifier)
            })?);
        }
        let recorded = Staging::of(&scenes, compute).sight;
        session.spent_on("data");

        let mut sides =
            [played, &recorded].map(|sight| (sight, Minibatches::new(sight.len(), task.batch)));
        let mut first_loss = None;
        for _ in 0..self.settings.steps {
            session.pace()?;
            let [played, recorded] = sides.each_mut().map(|(sight, batches)| {
                self.logits(&sight.select(&compute.upload(&batches.draw(generator))))
            });
            let loss = -played.log_sigmoid().mean(None) - (-recorded).log_sigmoid().mean(None);
            self.adam.minimize(&self.network.0, &loss, session.rate());
            first_loss.get_or_insert_with(|| loss.detach());
        }
        session.spent_on("discriminator");
        Ok(first_loss.map_or(0.0, |loss| scalar(&loss)))
    }

    /// Without the time bar, which would tell a slow agent from a quick player.
    fn logits(&self, sight: &Sight) -> Tensor {
        let frames = sight.frames.copy();
        let _ = frames.narrow(1, TIME_BAR_ROWS.start as i64, TIME_BAR_ROWS.len() as i64).zero_();
        self.network.judge(&Sight { frames, memories: sight.memories.shallow_clone() }).values
    }
}

/// Pays each state's bonus to the action that led to it, which is the newest one in its memory.
fn credit(experience: &mut [Experience], bonuses: &[f32]) {
    let mut next_bonus = HashMap::new();
    for (step, &bonus) in experience.iter_mut().zip(bonuses).rev() {
        if let (Some(earned), Sequel::Continues) =
            (next_bonus.insert(step.worker, bonus), step.sequel)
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
            (0, Sequel::Continues),
            (1, Sequel::Ends),
            (0, Sequel::Continues),
            (1, Sequel::Unknown),
            (0, Sequel::Unknown),
        ]
        .map(|(worker, sequel)| Experience { worker, reward: 0.0, value: 0.0, sequel });

        credit(&mut experience, &[1.0, 2.0, 3.0, 4.0, 5.0]);

        assert_eq!(experience.map(|step| step.reward), [3.0, 0.0, 5.0, 0.0, 0.0]);
    }
}
