//! Playing the games for one update.

use anyhow::Result;
use tch::Tensor;
use towerctl_run::{Episode, settings::PpoTask};
use towerctl_tower::Action;

use super::advantage::{Experience, Sequel};
use crate::{
    Classifier, Generator, Policy,
    arena::{Arena, draw_start, sample_outputs},
    augment::{Augmentation, Jitter},
    compute::download,
    episodes::EpisodeWindow,
    network::Sight,
    training::Session,
};

/// The steps that were played, and after them the states that the games were left in. Those have
/// a sight and an experience, but no output.
pub(super) struct Rollout {
    pub sight: Sight,
    pub logits: Tensor,
    pub experience: Vec<Experience>,
    pub outputs: Vec<i64>,
    /// Those that ended or were cut.
    pub episodes: Vec<Episode>,
    pub floors_climbed: u32,
}

pub(super) struct Actor<'a> {
    pub task: &'a PpoTask,
    pub classifier: &'a Classifier,
    pub policy: &'a Policy,
    pub arena: &'a mut Arena,
    pub generator: &'a mut Generator,
    pub window: &'a mut EpisodeWindow,
}

impl Actor<'_> {
    /// A slow game plays fewer steps than its share, and the others play more.
    pub fn play(mut self, session: &mut Session) -> Result<Rollout> {
        let workers = session.settings().shared.env.workers;
        let (mut sights, mut logits, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut experience, mut episodes) = (Vec::new(), Vec::new());
        let mut floors_climbed = 0;
        // For each worker, the step whose result is still to come.
        let mut unanswered = vec![None; workers];
        loop {
            session.pace()?;
            let is_full = outputs.len() >= self.task.steps * workers;
            let mut chosen = Vec::new();
            if let Some(sight) = self.look(session)? {
                let judgement = self.policy.infer(&sight);
                self.arena.show(session, Some(&judgement));
                for (worker, value) in self.arena.ready().zip(download(&judgement.values)) {
                    unanswered[worker] = Some(experience.len());
                    experience.push(Experience {
                        worker,
                        reward: 0.0,
                        value,
                        sequel: Sequel::Unknown,
                    });
                }
                chosen = sample_outputs(&judgement.logits, self.generator);
                sights.push(sight);
                logits.push(judgement.logits);
            }
            if is_full {
                break;
            }
            outputs.extend(chosen.iter().map(|&output| output as i64));

            let actions: Vec<_> = chosen.into_iter().map(Action::from_policy).collect();
            for transition in self.arena.step(&actions, session)? {
                // An answer to the last rollout's action belongs to no step of this one.
                if let Some(index) = unanswered[transition.worker].take() {
                    let bonus = if transition.took_orb { self.task.orb_reward as f32 } else { 0.0 };
                    experience[index].reward = transition.reward + bonus;
                    experience[index].sequel = match &transition.ended {
                        None => Sequel::Continues,
                        Some(episode) if episode.is_cut() => Sequel::Unknown,
                        Some(_) => Sequel::Ends,
                    };
                }
                floors_climbed += u32::from(transition.climbed);
                if let Some(episode) = transition.ended {
                    self.window.advance(&episode);
                    episodes.push(episode);
                }
            }
        }
        self.arena.running(session.step()).for_each(|episode| self.window.advance(&episode));
        let (sight, logits) = (Sight::concatenate(&sights), Tensor::cat(&logits, 0));
        session.spent_on("acting");
        Ok(Rollout { sight, logits, experience, outputs, episodes, floors_climbed })
    }

    fn look(&mut self, session: &mut Session) -> Result<Option<Sight>> {
        let env = &session.settings().shared.env;
        self.arena.fill(|worker| {
            let jitter = self.task.augment.then(|| Jitter::draw(self.generator));
            let start = draw_start(env, self.generator);
            self.window.begin(Episode::beginning(worker, start.seed, start.floor));
            Some((start, Augmentation { jitter, mirror: false }))
        })?;
        session.spent_on("game");
        Ok(self.arena.look(self.classifier, self.policy.0.compute()))
    }
}

/// `output` for each step of `sight`, a batch at a time so that the job can pause.
pub(super) fn map_in_batches(
    sight: &Sight,
    session: &mut Session,
    output: impl Fn(&Sight) -> Tensor,
) -> Result<Tensor> {
    let batch = if sight.frames.device().is_cuda() { 1024 } else { super::INFERENCE_BATCH };
    let outputs =
        sight.split(batch).map(|part| session.pace().map(|()| tch::no_grad(|| output(&part))));
    Ok(Tensor::cat(&outputs.collect::<Result<Vec<_>>>()?, 0))
}
