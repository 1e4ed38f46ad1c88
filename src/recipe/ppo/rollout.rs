//! Playing the games for one update.

use anyhow::Result;
use tch::Tensor;
use towerctl_kinds::PpoTask;
use towerctl_learn::{Compute, Generator, training::Session};
use towerctl_run::{Episode, replays::Replay};
use towerctl_tower::Action;

use super::advantage::{Experience, StepEnd};
use crate::{
    augment::{Augmentation, Jitter},
    episodes::EpisodeWindow,
    inference::{Agent, Decision, Inference},
    inference_batch,
    network::PolicyInput,
    rollout_buffer::RolloutBuffer,
    vec_env::{Transition, VecEnv},
    workers::draw_start,
};

/// The steps that were played, and after them the states that the games were left in. Those have
/// an input and a value to bootstrap from, but no action. The inputs are in the rollout buffer.
#[derive(Default)]
pub(super) struct Rollout {
    /// In batches.
    pub logits: Vec<Tensor>,
    pub experience: Vec<Experience>,
    pub actions: Vec<i64>,
    /// Those that ended or were cut.
    pub episodes: Vec<Episode>,
    pub replays: Vec<Replay>,
    pub floors_climbed: u32,
}

pub(super) struct Actor<'a> {
    pub task: &'a PpoTask,
    pub agent: Agent<'a>,
    pub inference: &'a mut Inference,
    pub envs: &'a mut VecEnv,
    pub rng: &'a mut Generator,
    pub window: &'a mut EpisodeWindow,
}

impl Actor<'_> {
    /// The steps for each game that the buffer must hold: the last batch can overshoot the count,
    /// and the final states follow.
    pub fn room(task: &PpoTask) -> usize {
        task.steps + 2
    }

    /// A slow game plays fewer steps than its share, and the others play more.
    pub fn play(mut self, session: &mut Session) -> Result<Rollout> {
        let workers = self.task.env.workers;
        let mut rollout = Rollout::default();
        // For each worker, the step whose result is still to come.
        let mut pending = vec![None; workers];
        self.inference.clear();
        while rollout.actions.len() < self.task.steps * workers {
            self.submit(session)?;
            let mut played = Vec::new();
            for decision in self.collect(&mut rollout, session).unwrap_or_default() {
                let action = decision.sample(self.rng);
                pending[decision.worker] = Some(rollout.actions.len());
                rollout.actions.push(action as i64);
                played.push((decision.worker, Action::from_policy(action)));
            }
            for transition in self.envs.step(&played, session)? {
                let step = pending[transition.worker].take();
                self.record(transition, step, &mut rollout);
            }
        }
        self.submit(session)?;
        while self.collect(&mut rollout, session).is_some() {}
        self.envs.running(session.step()).for_each(|episode| self.window.advance(&episode));
        session.spent_on("acting");
        Ok(rollout)
    }

    fn submit(&mut self, session: &mut Session) -> Result<()> {
        session.poll()?;
        let env = &self.task.env;
        self.envs.fill(|worker| {
            let jitter = self.task.augment.then(|| Jitter::draw(self.rng));
            let start = draw_start(env, self.rng);
            self.window.begin(Episode::beginning(worker, start.seed, start.floor));
            Some((start, Augmentation { jitter, mirror: false }))
        })?;
        session.spent_on("game");
        self.inference.submit(self.envs, self.agent);
        Ok(())
    }

    fn collect(&mut self, rollout: &mut Rollout, session: &mut Session) -> Option<Vec<Decision>> {
        let (decisions, logits) = self.inference.collect(self.envs)?;
        self.envs.publish_frame(session, Some(&decisions));
        rollout.logits.push(logits);
        rollout.experience.extend(decisions.iter().map(|&Decision { worker, value, .. }| {
            Experience { worker, reward: 0.0, value, end: StepEnd::Truncated }
        }));
        Some(decisions)
    }

    /// A reply to the last rollout's action belongs to no `step` of this one.
    fn record(&mut self, transition: Transition, step: Option<usize>, rollout: &mut Rollout) {
        if let Some(step) = step.map(|step| &mut rollout.experience[step]) {
            let bonus = if transition.took_orb { self.task.orb_reward as f32 } else { 0.0 };
            step.reward = transition.reward + bonus;
            step.end = match &transition.ended {
                None => StepEnd::Continues,
                Some(episode) if episode.is_cut() => StepEnd::Truncated,
                Some(_) => StepEnd::Terminated,
            };
        }
        rollout.floors_climbed += u32::from(transition.climbed);
        if let Some(episode) = transition.ended {
            self.window.advance(&episode);
            rollout.replays.extend(self.envs.replay(&episode));
            rollout.episodes.push(episode);
        }
    }
}

impl Rollout {
    /// `forward` of each step, without gradients, a batch at a time so that the job can pause.
    pub fn map(
        &self,
        buffer: &RolloutBuffer,
        compute: Compute,
        session: &mut Session,
        forward: impl Fn(&PolicyInput) -> Tensor,
    ) -> Result<Tensor> {
        let most = inference_batch(compute);
        let steps = Vec::from_iter(0..self.experience.len() as i64);
        let mut outputs = Vec::new();
        for batch in steps.chunks(most) {
            session.poll()?;
            let mut entries = batch.to_vec();
            entries.resize(compute.padded(batch.len(), most), 0);
            let output = tch::no_grad(|| forward(&buffer.input(&compute.upload(&entries))));
            outputs.push(output.narrow(0, 0, batch.len() as i64));
        }
        Ok(Tensor::cat(&outputs, 0))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use towerctl_kinds::{Kind, Layers, Model, ModelRole, Network, RunFile, Task};
    use towerctl_learn::{device_waits, stream, training::launch};
    use towerctl_run::{Activity, Home};

    use super::*;
    use crate::{Classifier, Memory, Policy, network::initial_weights};

    const GAMES: usize = 4;
    const STEPS: usize = 60;

    /// Gives `inspect` each of three rollouts in a row, and the waits for the device that it took.
    fn play(groups: usize, mut inspect: impl FnMut(&Rollout, &RolloutBuffer, &VecEnv, u64)) {
        let changes =
            format!("device=cpu threads=1 env.workers={GAMES} steps={STEPS} augment=true");
        let changes = Vec::from_iter(changes.split(' ').map(|change| change.parse().unwrap()));
        let settings = Layers::preset("quick").unwrap().with(&changes).job(Kind::Ppo).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let run = Home::at(folder.path().to_owned()).run(&"ppo".parse().unwrap());
        RunFile::new(settings, Default::default()).write(&run).unwrap();

        let ended = launch(&run, |setup, session| {
            let Task::Ppo(task) = &setup.settings.task else { panic!("it is no PPO job") };
            let weights =
                |role| initial_weights(Model { role, network: Network::Small }, 0, Compute::CPU);
            let classifier = Classifier::new(weights(ModelRole::Classifier));
            let policy = Policy::new(weights(ModelRole::Policy));
            let agent = Agent { classifier: &classifier, low: &policy, tail: None };
            let inference =
                &mut Inference::in_groups(GAMES, groups, Actor::room(task), Compute::CPU);
            let envs = &mut VecEnv::open(session, &task.env, None)?.0;
            let (rng, window) = (&mut stream(0, 0), &mut EpisodeWindow::default());
            for _ in 0..3 {
                let before = device_waits();
                let rollout = Actor { task, agent, inference, envs, rng, window }.play(session)?;
                inspect(&rollout, inference.buffer(), envs, device_waits() - before);
            }
            Ok(String::new())
        });
        assert_eq!(ended.unwrap(), Activity::Done);
    }

    #[test]
    fn a_step_waits_for_the_device_once() {
        for groups in [1, 2] {
            // One step more gives the values to bootstrap from.
            play(groups, |_, _, _, waits| assert_eq!(waits as usize, groups * (STEPS + 1)));
        }
    }

    #[test]
    fn the_buffer_carries_frames_and_memories_from_step_to_step_and_across_rollouts() {
        for groups in [1, 2] {
            let mut last = HashMap::<usize, PolicyInput>::new();
            play(groups, |rollout, buffer, envs, _| {
                let mut is_first = [true; GAMES];
                for (entry, step) in (0i64..).zip(&rollout.experience) {
                    let now = buffer.input(&Tensor::from_slice(&[entry]));
                    let [previous, current] = [0, 3].map(|first| now.frames.narrow(3, first, 3));
                    let older = now.memories.slice(1, 0, -(Memory::ROW as i64), 1);
                    match (last.get(&step.worker), std::mem::take(&mut is_first[step.worker])) {
                        (None, _) => {
                            assert!(previous.equal(&current) && older.equal(&older.zeros_like()));
                        }
                        (Some(same), true) => assert!(
                            same.frames.equal(&now.frames) && same.memories.equal(&now.memories)
                        ),
                        (Some(before), false) => {
                            assert!(previous.equal(&before.frames.narrow(3, 3, 3)));
                            assert!(older.equal(&before.memories.slice(
                                1,
                                Memory::ROW as i64,
                                None,
                                1
                            )));
                        }
                    }
                    last.insert(step.worker, now);
                    if step.end == StepEnd::Terminated {
                        last.remove(&step.worker);
                    }
                }
                for (&worker, input) in &last {
                    assert_eq!(
                        towerctl_learn::download(&input.memories),
                        envs.slot(worker).memory().numbers()
                    );
                }
            });
        }
    }
}
