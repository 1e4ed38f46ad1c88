//! PPO (Schulman et al., 2017), and prierarchy (Nichol, 2019), which is PPO with the entropy bonus
//! replaced by the KL divergence from a prior.

pub(crate) mod advantage;
pub(crate) mod objective;

use std::collections::VecDeque;

use anyhow::Result;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_run::{
    Episode, Role,
    checkpoint::{ModelRole, Score},
    settings::{PpoTask, Regularizer, Task},
};
use towerctl_tower::Action;

use self::{
    advantage::{Experience, Sequel},
    objective::{Samples, Terms},
};
use super::INFERENCE_BATCH;
use crate::{
    Classifier, Compute, Generator, Policy,
    adam::Adam,
    arena::{Arena, ArenaState, draw_start, sample_outputs},
    augment::{Augmentation, Jitter},
    compute::{download, scalar},
    network::{Sight, Weights},
    training::{Algorithm, Report, Session, Setup},
};

pub(super) struct Ppo {
    task: PpoTask,
    compute: Compute,
    classifier: Classifier,
    prior: Option<Policy>,
    policy: Policy,
    adam: Adam,
    arena: Arena,
    generator: Generator,
    /// The last `window` episodes that were played to their end.
    recent: VecDeque<Episode>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    arena: ArenaState,
    generator: Generator,
    recent: VecDeque<Episode>,
}

/// Every list goes step by step, and within a step worker by worker.
struct Rollout {
    sight: Sight,
    logits: Tensor,
    outputs: Vec<i64>,
    experience: Vec<Experience>,
    /// For each worker, the value of the state after the last step.
    final_values: Vec<f32>,
}

impl Ppo {
    pub fn new(setup: &Setup, task: &PpoTask, session: &Session) -> Result<Self> {
        let (weights, adam) = setup.trainee(ModelRole::Policy, task.network)?;
        let (arena, generator, recent) = match setup.state()? {
            Some(State { arena, generator, recent }) => (Some(arena), generator, recent),
            None => (None, setup.generator(), VecDeque::new()),
        };
        Ok(Self {
            task: task.clone(),
            compute: setup.compute,
            classifier: setup.classifier()?,
            prior: setup.has(Role::Prior).then(|| setup.policy(Role::Prior)).transpose()?,
            policy: Policy(weights),
            adam,
            arena: Arena::open(session, arena)?.0,
            generator,
            recent,
        })
    }

    fn look(&mut self, session: &mut Session) -> Result<Sight> {
        let (env, generator) = (&session.settings().shared.env, &mut self.generator);
        self.arena.fill(|| {
            let jitter = self.task.augment.then(|| Jitter::draw(generator));
            Some((draw_start(env, generator), Augmentation { jitter, mirror: false }))
        })?;
        session.spent_on("game");
        Ok(self.arena.look(&self.classifier, self.compute))
    }

    fn play(&mut self, session: &mut Session, report: &mut Report) -> Result<Rollout> {
        let (mut sights, mut logits, mut outputs, mut experience) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for _ in 0..self.task.steps {
            session.pace()?;
            let sight = self.look(session)?;
            let judgement = self.policy.infer(&sight);
            self.arena.show(session, Some(&judgement));
            let chosen = sample_outputs(&judgement.logits, &mut self.generator);
            let actions: Vec<_> =
                chosen.iter().map(|&output| Action::from_policy(output)).collect();

            for (transition, value) in
                self.arena.step(&actions, session)?.into_iter().zip(download(&judgement.values))
            {
                let bonus = if transition.took_orb { self.task.orb_reward as f32 } else { 0.0 };
                let sequel = match &transition.ended {
                    None => Sequel::Continues,
                    Some(episode) if episode.is_cut() => Sequel::Cut,
                    Some(_) => Sequel::Ends,
                };
                experience.push(Experience { reward: transition.reward + bonus, value, sequel });
                report.episodes.extend(transition.ended);
            }
            sights.push(sight);
            logits.push(judgement.logits);
            outputs.extend(chosen.into_iter().map(|output| output as i64));
        }
        let last_sight = self.look(session)?;
        let final_values = download(&self.policy.infer(&last_sight).values);
        session.spent_on("acting");
        Ok(Rollout {
            sight: Sight::concatenate(&sights),
            logits: Tensor::cat(&logits, 0),
            outputs,
            experience,
            final_values,
        })
    }

    fn prior_logits(&self, sight: &Sight, session: &mut Session) -> Result<Option<Tensor>> {
        let Some(prior) = &self.prior else { return Ok(None) };
        let [frames, memories] =
            [&sight.frames, &sight.memories].map(|all| all.split(INFERENCE_BATCH as i64, 0));
        let mut logits = Vec::new();
        for (frames, memories) in frames.into_iter().zip(memories) {
            session.pace()?;
            logits.push(prior.infer(&Sight { frames, memories }).logits);
        }
        session.spent_on("prior");
        Ok(Some(Tensor::cat(&logits, 0)))
    }

    fn appraise(&self, rollout: &mut Rollout, prior_logits: Option<Tensor>) -> Samples {
        let log_probabilities = rollout.logits.log_softmax(1, Kind::Float);
        if let (Some(prior), Regularizer::Prior { reward_weight, .. }) =
            (&prior_logits, self.task.regularizer)
        {
            let penalties =
                download(&(objective::divergence(&log_probabilities, prior) * reward_weight));
            rollout
                .experience
                .iter_mut()
                .zip(penalties)
                .for_each(|(step, penalty)| step.reward -= penalty);
        }
        let (gamma, lambda) = (self.task.gamma as f32, self.task.lambda as f32);
        let mut advantages = self.compute.upload(&advantage::estimate(
            &rollout.experience,
            &rollout.final_values,
            gamma,
            lambda,
        ));
        let values: Vec<_> = rollout.experience.iter().map(|step| step.value).collect();
        let value_targets = &advantages + self.compute.upload(&values);
        if self.task.normalize_advantages {
            advantages = (&advantages - advantages.mean(None)) / (advantages.std(true) + 1e-8);
        }
        let outputs = self.compute.upload(&rollout.outputs);
        let old_log_probabilities = objective::chosen(&log_probabilities, &outputs);
        Samples { outputs, old_log_probabilities, advantages, value_targets, prior_logits }
    }

    fn learn(
        &mut self,
        sight: &Sight,
        samples: &Samples,
        session: &mut Session,
        report: &mut Report,
    ) -> Result<()> {
        let total = samples.outputs.size()[0];
        let (batch, mut order) = (self.task.batch.min(total as usize), Vec::new());
        for minibatch in 1..=self.task.minibatches {
            session.pace()?;
            if order.len() < batch {
                order = (0..total).collect();
                order.shuffle(&mut self.generator);
            }
            let steps = self.compute.upload(&order.split_off(order.len() - batch));
            let terms = Terms::of(
                &self.policy.judge(&sight.select(&steps)),
                &samples.select(&steps),
                &self.task,
            );
            self.adam.minimize(&self.policy.0, &terms.loss, session.rate());

            // The critic is judged before it has fitted this rollout, and the policy after.
            if minibatch == 1 {
                report.add("value_loss", scalar(&terms.value_loss));
                report.add("explained", scalar(&terms.explained));
                report.metrics.extend(terms.kl.map(|kl| ("kl".into(), scalar(&kl))));
            }
            if minibatch == self.task.minibatches {
                report.add("loss", scalar(&terms.loss));
                report.add("policy_loss", scalar(&terms.policy_loss));
                report.add("entropy", scalar(&terms.entropy));
                report.add("clipped", scalar(&terms.clip_fraction));
            }
        }
        session.spent_on("learning");
        Ok(())
    }

    fn report_episodes(&mut self, report: &mut Report) {
        self.recent.extend(report.episodes.iter().filter(|episode| !episode.is_cut()).cloned());
        self.recent.drain(..self.recent.len().saturating_sub(self.task.window));
        if self.recent.is_empty() {
            return;
        }
        let mean = |of: fn(&Episode) -> f64| {
            self.recent.iter().map(of).sum::<f64>() / self.recent.len() as f64
        };
        let gained = mean(|episode| f64::from(episode.floor) - f64::from(episode.start_floor));
        report.add("floor", mean(|episode| episode.floor.into()));
        report.add("gained", gained);
        report.add("reward", mean(|episode| episode.reward.into()));
        report.add("episode_steps", mean(|episode| episode.steps as f64));
        // Fewer episodes would let luck pick the best checkpoint.
        let full_window = self.recent.len() == self.task.window;
        report.score = full_window.then(|| Score {
            metric: "gained".into(),
            value: gained,
            higher_is_better: true,
        });
    }
}

impl Algorithm for Ppo {
    type State = State;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        if let Task::Finetune(adjusted) | Task::Ppo(adjusted) = &session.settings().task {
            self.task.regularizer = adjusted.regularizer;
        }
        let mut report = Report::default();
        let mut rollout = self.play(session, &mut report)?;
        let prior_logits = self.prior_logits(&rollout.sight, session)?;
        let samples = self.appraise(&mut rollout, prior_logits);
        self.learn(&rollout.sight, &samples, session, &mut report)?;
        report.frames = rollout.outputs.len() as u64;
        self.report_episodes(&mut report);
        Ok(report)
    }

    fn state(&self) -> State {
        State {
            arena: self.arena.state(),
            generator: self.generator.clone(),
            recent: self.recent.clone(),
        }
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.policy.0, &self.adam))
    }

    fn featured(&self) -> &'static [&'static str] {
        &["floor", "reward", "entropy", "kl", "explained"]
    }
}
