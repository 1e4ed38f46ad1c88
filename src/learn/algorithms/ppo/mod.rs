//! PPO (Schulman et al., 2017), and prierarchy (Nichol, 2019), which is PPO with the entropy bonus
//! replaced by the KL divergence from a prior. GAIL is prierarchy with one more reward.

pub(crate) mod advantage;
mod gail;
pub(crate) mod objective;
mod rollout;

use anyhow::Result;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_run::{
    Episode, Role,
    checkpoint::{ModelRole, Score},
    settings::{PpoTask, Regularizer, Task},
};

use self::{
    gail::Discriminator,
    objective::{Samples, Terms},
    rollout::{Actor, Rollout, map_in_batches},
};
use super::INFERENCE_BATCH;
use crate::{
    Classifier, Compute, Generator, Policy,
    adam::Adam,
    arena::{Arena, ArenaState},
    compute::{download, scalar},
    episodes::{EpisodeWindow, Estimate},
    network::{Sight, Weights},
    training::{Algorithm, Report, Session, Setup},
};

/// Fewer episodes would let luck pick the best checkpoint.
const MIN_SCORED_EPISODES: usize = 100;

pub(super) struct Ppo {
    task: PpoTask,
    compute: Compute,
    classifier: Classifier,
    prior: Option<Policy>,
    discriminator: Option<Discriminator>,
    policy: Policy,
    adam: Adam,
    arena: Arena,
    generator: Generator,
    window: EpisodeWindow,
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    arena: ArenaState,
    generator: Generator,
    #[serde(default)]
    window: EpisodeWindow,
    discriminator: Option<gail::State>,
}

/// Batches of steps, drawn without replacement while enough are left.
struct Minibatches {
    total: i64,
    size: usize,
    left: Vec<i64>,
}

impl Minibatches {
    fn new(total: i64, size: usize) -> Self {
        Self { total, size: size.min(total as usize), left: Vec::new() }
    }

    fn draw(&mut self, generator: &mut Generator) -> Vec<i64> {
        if self.left.len() < self.size {
            self.left = (0..self.total).collect();
            self.left.shuffle(generator);
        }
        self.left.split_off(self.left.len() - self.size)
    }
}

impl Ppo {
    pub fn new(setup: &Setup, task: &PpoTask, session: &Session) -> Result<Self> {
        let (weights, adam) = setup.trainee(ModelRole::Policy, task.network)?;
        let policy = Policy(weights);
        let (arena, generator, window, saved) = match setup.state()? {
            Some(State { arena, generator, window, discriminator }) => {
                (Some(arena), generator, window, discriminator)
            }
            None => (None, setup.generator(), EpisodeWindow::default(), None),
        };
        let discriminator = task.gail.map(|gail| Discriminator::new(setup, gail, &policy, saved));
        Ok(Self {
            task: task.clone(),
            compute: setup.compute,
            classifier: setup.classifier()?,
            prior: setup.has(Role::Prior).then(|| setup.policy(Role::Prior)).transpose()?,
            discriminator: discriminator.transpose()?,
            policy,
            adam,
            arena: Arena::open(session, arena)?.0,
            generator,
            window,
        })
    }

    fn prior_logits(&self, sight: &Sight, session: &mut Session) -> Result<Option<Tensor>> {
        let Some(prior) = &self.prior else { return Ok(None) };
        let logits = map_in_batches(sight, session, |part| prior.infer(part).logits)?;
        session.spent_on("prior");
        Ok(Some(logits))
    }

    fn appraise(&self, rollout: &mut Rollout, prior_logits: Option<Tensor>) -> Samples {
        let log_probabilities = rollout.logits.log_softmax(1, Kind::Float);
        if let (Some(prior), Regularizer::Prior { reward_weight, .. }) =
            (&prior_logits, self.task.regularizer)
        {
            let penalties = objective::divergence(&log_probabilities, prior) * reward_weight;
            for (step, penalty) in rollout.experience.iter_mut().zip(download(&penalties)) {
                step.reward -= penalty;
            }
        }
        let (gamma, lambda) = (self.task.gamma as f32, self.task.lambda as f32);
        let played = rollout.outputs.len();
        let advantages = advantage::estimate(&rollout.experience, gamma, lambda);
        let mut advantages = self.compute.upload(&advantages[..played]);
        let values: Vec<_> = rollout.experience[..played].iter().map(|step| step.value).collect();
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
        let mut minibatches = Minibatches::new(samples.outputs.size()[0], self.task.batch);
        for minibatch in 1..=self.task.minibatches {
            session.pace()?;
            let steps = self.compute.upload(&minibatches.draw(&mut self.generator));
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
        let scored_episodes = self.task.window.max(MIN_SCORED_EPISODES);
        self.window.trim(scored_episodes);
        let floor = |episode: &Episode| f64::from(episode.floor);
        let gained = |episode: &Episode| f64::from(episode.floor) - f64::from(episode.start_floor);

        let drawn = self.window.estimate(self.task.window);
        if drawn.is_sound(self.task.window.min(Estimate::MIN_EPISODES)) {
            report.add_estimate("floor", &drawn, floor);
            report.add_margin("floor_margin", &drawn, floor);
            report.add_estimate("gained", &drawn, gained);
            report.add_estimate("reward", &drawn, |episode| episode.reward.into());
            report.add_estimate("episode_steps", &drawn, |episode| episode.steps as f64);
            report.add("episodes", drawn.episodes() as f64);
        }
        let scored = self.window.estimate(scored_episodes);
        report.score = scored.is_sound(MIN_SCORED_EPISODES).then(|| Score {
            metric: "gained".into(),
            value: scored.mean(gained),
            higher_is_better: true,
        });
    }
}

impl Algorithm for Ppo {
    type State = State;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        if let Task::Ppo(adjusted) = &session.settings().task {
            self.task.regularizer = adjusted.regularizer;
        }
        let Self { task, classifier, policy, arena, generator, window, .. } = self;
        let mut rollout =
            Actor { task, classifier, policy, arena, generator, window }.play(session)?;
        let mut report = Report { frames: rollout.outputs.len() as u64, ..Report::default() };
        if let Some(discriminator) = &mut self.discriminator {
            discriminator.reward(&mut rollout, session, &mut report)?;
            let loss = discriminator.learn(&rollout.sight, task, classifier, generator, session)?;
            report.add("discriminator_loss", loss);
        }
        let prior_logits = self.prior_logits(&rollout.sight, session)?;
        let samples = self.appraise(&mut rollout, prior_logits);
        self.learn(&rollout.sight, &samples, session, &mut report)?;
        report.episodes = rollout.episodes;
        report.add(
            "floors_per_1k",
            1000.0 * f64::from(rollout.floors_climbed) / report.frames as f64,
        );
        self.report_episodes(&mut report);
        Ok(report)
    }

    fn state(&self) -> State {
        State {
            arena: self.arena.state(),
            generator: self.generator.clone(),
            window: self.window.clone(),
            discriminator: self.discriminator.as_ref().map(Discriminator::state),
        }
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.policy.0, &self.adam))
    }

    fn adversary(&self) -> Option<(&Weights, &Adam)> {
        self.discriminator.as_ref().map(Discriminator::trained)
    }

    fn featured(&self) -> &'static [&'static str] {
        &["floor", "reward", "floors_per_1k", "entropy", "kl", "explained"]
    }
}
