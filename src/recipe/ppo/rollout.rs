//! Playing the games for one update.

use anyhow::Result;
use tch::Tensor;
use towerctl_kinds::PpoTask;
use towerctl_learn::{Generator, download, training::Session};
use towerctl_run::Episode;
use towerctl_tower::Action;

use super::advantage::{Experience, StepEnd};
use crate::{
    Classifier, Policy,
    augment::{Augmentation, Jitter},
    episodes::EpisodeWindow,
    network::PolicyInput,
    vec_env::{VecEnv, sample_actions},
    workers::draw_start,
};

/// The steps that were played, and after them the states that the games were left in. Those have
/// an input and a value to bootstrap from, but no action.
pub(super) struct Rollout {
    pub input: PolicyInput,
    pub logits: Tensor,
    pub experience: Vec<Experience>,
    pub actions: Vec<i64>,
    /// Those that ended or were cut.
    pub episodes: Vec<Episode>,
    pub floors_climbed: u32,
}

pub(super) struct Actor<'a> {
    pub task: &'a PpoTask,
    pub classifier: &'a Classifier,
    pub policy: &'a Policy,
    pub envs: &'a mut VecEnv,
    pub rng: &'a mut Generator,
    pub window: &'a mut EpisodeWindow,
}

impl Actor<'_> {
    /// A slow game plays fewer steps than its share, and the others play more.
    pub fn play(mut self, session: &mut Session) -> Result<Rollout> {
        let workers = self.task.env.workers;
        let (mut inputs, mut logits, mut actions) = (Vec::new(), Vec::new(), Vec::new());
        let mut experience = Vec::new();
        let mut episodes = Vec::new();
        let mut floors_climbed = 0;
        // For each worker, the step whose result is still to come.
        let mut pending = vec![None; workers];
        loop {
            session.poll()?;
            let is_full = actions.len() >= self.task.steps * workers;
            let mut sampled = Vec::new();
            if let Some(input) = self.observe(session)? {
                let output = self.policy.infer(&input);
                self.envs.publish_frame(session, Some(&output));
                for (worker, value) in self.envs.ready().zip(download(&output.values)) {
                    pending[worker] = Some(experience.len());
                    let end = StepEnd::Truncated;
                    experience.push(Experience { worker, reward: 0.0, value, end });
                }
                sampled = sample_actions(&output.logits, self.rng);
                inputs.push(input);
                logits.push(output.logits);
            }
            if is_full {
                break;
            }
            actions.extend(sampled.iter().map(|&action| action as i64));

            let played: Vec<_> = sampled.into_iter().map(Action::from_policy).collect();
            for transition in self.envs.step(&played, session)? {
                // A reply to the last rollout's action belongs to no step of this one.
                if let Some(index) = pending[transition.worker].take() {
                    let bonus = if transition.took_orb { self.task.orb_reward as f32 } else { 0.0 };
                    experience[index].reward = transition.reward + bonus;
                    experience[index].end = match &transition.ended {
                        None => StepEnd::Continues,
                        Some(episode) if episode.is_cut() => StepEnd::Truncated,
                        Some(_) => StepEnd::Terminated,
                    };
                }
                floors_climbed += u32::from(transition.climbed);
                if let Some(episode) = transition.ended {
                    self.window.advance(&episode);
                    episodes.push(episode);
                }
            }
        }
        self.envs.running(session.step()).for_each(|episode| self.window.advance(&episode));
        let input = PolicyInput::concatenate(&inputs);
        let logits = Tensor::cat(&logits, 0);
        session.spent_on("acting");
        Ok(Rollout { input, logits, experience, actions, episodes, floors_climbed })
    }

    fn observe(&mut self, session: &mut Session) -> Result<Option<PolicyInput>> {
        let env = &self.task.env;
        self.envs.fill(|worker| {
            let jitter = self.task.augment.then(|| Jitter::draw(self.rng));
            let start = draw_start(env, self.rng);
            self.window.begin(Episode::beginning(worker, start.seed, start.floor));
            Some((start, Augmentation { jitter, mirror: false }))
        })?;
        session.spent_on("game");
        Ok(self.envs.observe(self.classifier))
    }
}

/// `forward` of each step of `input`, a batch at a time so that the job can pause.
pub(super) fn map_in_batches(
    input: &PolicyInput,
    session: &mut Session,
    forward: impl Fn(&PolicyInput) -> Tensor,
) -> Result<Tensor> {
    let batch = if input.frames.device().is_cuda() { 1024 } else { crate::INFERENCE_BATCH };
    let outputs =
        input.split(batch).map(|part| session.poll().map(|()| tch::no_grad(|| forward(&part))));
    Ok(Tensor::cat(&outputs.collect::<Result<Vec<_>>>()?, 0))
}
