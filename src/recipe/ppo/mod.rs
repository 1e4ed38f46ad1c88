//! PPO (Schulman et al., 2017), and prierarchy (Nichol, 2019), which is PPO with the entropy bonus
//! replaced by the KL divergence from a prior. GAIL is prierarchy with one more reward.

pub(crate) mod advantage;
mod gail;
pub(crate) mod objective;
mod rollout;

use anyhow::{Result, bail};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_kinds::{ModelRole, PpoTask, Regularizer, Task};
use towerctl_learn::{
    Adam, Compute, Generator, Weights, clip_grad_norm, download, scalar,
    training::{Algorithm, Report, Session, Setup},
};
use towerctl_run::{Episode, Role, checkpoint::Score};

use self::{
    gail::Discriminator,
    objective::{Losses, PpoBatch},
    rollout::{Actor, Rollout, map_in_batches},
};
use crate::{
    Classifier, Policy,
    episodes::{EpisodeWindow, Estimate},
    network::{PolicyInput, trainable},
    vec_env::{VecEnv, VecEnvState},
};

/// Fewer episodes would let luck pick the best checkpoint.
const MIN_SCORED_EPISODES: usize = 100;

pub struct Ppo {
    compute: Compute,
    classifier: Classifier,
    prior: Option<Policy>,
    discriminator: Option<Discriminator>,
    policy: Policy,
    adam: Adam,
    envs: VecEnv,
    rng: Generator,
    window: EpisodeWindow,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    #[serde(rename = "arena")]
    envs: VecEnvState,
    #[serde(rename = "generator")]
    rng: Generator,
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

    fn draw(&mut self, rng: &mut Generator) -> Vec<i64> {
        if self.left.len() < self.size {
            self.left = (0..self.total).collect();
            self.left.shuffle(rng);
        }
        self.left.split_off(self.left.len() - self.size)
    }
}

impl Ppo {
    pub fn new(setup: &Setup, task: &PpoTask, session: &Session) -> Result<Self> {
        let (weights, adam) = trainable(setup, ModelRole::Policy, task.network)?;
        let policy = Policy::new(weights);
        let (envs, rng, window, saved) = match setup.state::<State>()? {
            Some(saved) => (Some(saved.envs), saved.rng, saved.window, saved.discriminator),
            None => (None, setup.rng(), EpisodeWindow::default(), None),
        };
        let discriminator =
            task.gail().map(|gail| Discriminator::new(setup, gail.clone(), &policy, saved));
        let prior = setup.has(Role::Prior).then(|| Policy::of_job(setup, Role::Prior));
        Ok(Self {
            compute: setup.compute,
            classifier: Classifier::of_job(setup)?,
            prior: prior.transpose()?,
            discriminator: discriminator.transpose()?,
            policy,
            adam,
            envs: VecEnv::open(session, &task.env, envs)?.0,
            rng,
            window,
        })
    }

    fn prior_logits(&self, input: &PolicyInput, session: &mut Session) -> Result<Option<Tensor>> {
        let Some(prior) = &self.prior else { return Ok(None) };
        let logits = map_in_batches(input, session, |part| prior.infer(part).logits)?;
        session.spent_on("prior");
        Ok(Some(logits))
    }

    fn compute_advantages(
        &self,
        task: &PpoTask,
        rollout: &mut Rollout,
        prior_logits: Option<Tensor>,
    ) -> PpoBatch {
        let log_probabilities = rollout.logits.log_softmax(1, Kind::Float);
        if let (Some(prior), Regularizer::Prior { reward_weight, .. }) =
            (&prior_logits, task.regularizer)
        {
            let penalties = objective::divergence(&log_probabilities, prior) * reward_weight;
            for (step, penalty) in rollout.experience.iter_mut().zip(download(&penalties)) {
                step.reward -= penalty;
            }
        }
        let (gamma, lambda) = (task.gamma as f32, task.lambda as f32);
        let played = rollout.actions.len();
        let advantages = advantage::estimate(&rollout.experience, gamma, lambda);
        let mut advantages = self.compute.upload(&advantages[..played]);
        let values: Vec<_> = rollout.experience[..played].iter().map(|step| step.value).collect();
        let value_targets = &advantages + self.compute.upload(&values);
        if task.normalize_advantages {
            advantages = (&advantages - advantages.mean(None)) / (advantages.std(true) + 1e-8);
        }
        let actions = self.compute.upload(&rollout.actions);
        let old_log_probabilities = objective::of_actions(&log_probabilities, &actions);
        PpoBatch { actions, old_log_probabilities, advantages, value_targets, prior_logits }
    }

    fn learn(
        &mut self,
        task: &PpoTask,
        input: &PolicyInput,
        samples: &PpoBatch,
        session: &mut Session,
        report: &mut Report,
    ) -> Result<()> {
        let mut minibatches = Minibatches::new(samples.actions.size()[0], task.batch);
        for minibatch in 1..=task.minibatches {
            session.poll()?;
            let steps = self.compute.upload(&minibatches.draw(&mut self.rng));
            let output = self.policy.forward(&input.select(&steps));
            let losses = Losses::of(&output, &samples.select(&steps), task);
            let mut gradient = self.policy.weights.gradient(&losses.loss);
            if let Some(max_norm) = task.max_grad_norm {
                gradient = clip_grad_norm(&gradient, max_norm);
            }
            self.adam.descend(&self.policy.weights, gradient, session.rate());

            // The critic's metrics are taken before it has fitted this rollout, the policy's after.
            if minibatch == 1 {
                report.add("value_loss", scalar(&losses.value_loss));
                report.add("explained", scalar(&losses.explained));
                report.metrics.extend(losses.kl.as_ref().map(|kl| ("kl".into(), scalar(kl))));
            }
            if minibatch == task.minibatches {
                report.add("loss", scalar(&losses.loss));
                report.add("policy_loss", scalar(&losses.policy_loss));
                report.add("entropy", scalar(&losses.entropy));
                report.add("clipped", scalar(&losses.clip_fraction));
                report.add("approx_kl", scalar(&losses.approx_kl()));
            }
        }
        session.spent_on("learning");
        Ok(())
    }

    fn report_episodes(&mut self, window: usize, report: &mut Report) {
        let scored_episodes = window.max(MIN_SCORED_EPISODES);
        self.window.trim(scored_episodes);
        let floor = |episode: &Episode| f64::from(episode.floor);
        let gained = |episode: &Episode| f64::from(episode.floor) - f64::from(episode.start_floor);

        let drawn = self.window.estimate(window);
        if drawn.is_sound(window.min(Estimate::MIN_EPISODES)) {
            drawn.report_mean(report, "floor", floor);
            drawn.report_floor_margin(report);
            drawn.report_mean(report, "gained", gained);
            drawn.report_mean(report, "reward", |episode| episode.reward.into());
            drawn.report_mean(report, "episode_steps", |episode| episode.steps as f64);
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
        // Read for each update, as the user can adjust it.
        let Task::Ppo(task) = &session.settings().task.clone() else { bail!("this is no PPO job") };
        let Self { classifier, policy, envs, rng, window, .. } = self;
        let mut rollout = Actor { task, classifier, policy, envs, rng, window }.play(session)?;
        let mut report = Report { frames: rollout.actions.len() as u64, ..Report::default() };
        if let Some(discriminator) = &mut self.discriminator {
            report.add("imitation_reward", discriminator.reward(&mut rollout, session)?);
            let loss = discriminator.learn(&rollout.input, task, classifier, rng, session)?;
            report.add("discriminator_loss", loss);
        }
        let prior_logits = self.prior_logits(&rollout.input, session)?;
        let samples = self.compute_advantages(task, &mut rollout, prior_logits);
        self.learn(task, &rollout.input, &samples, session, &mut report)?;
        report.episodes = rollout.episodes;
        let climbed = f64::from(rollout.floors_climbed);
        report.add("floors_per_1k", 1000.0 * climbed / report.frames as f64);
        self.report_episodes(task.window, &mut report);
        Ok(report)
    }

    fn state(&self) -> State {
        State {
            envs: self.envs.state(),
            rng: self.rng.clone(),
            window: self.window.clone(),
            discriminator: self.discriminator.as_ref().map(Discriminator::state),
        }
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.policy.weights, &self.adam))
    }

    fn adversary(&self) -> Option<(&Weights, &Adam)> {
        self.discriminator.as_ref().map(Discriminator::trained)
    }

    fn featured(&self) -> &'static [&'static str] {
        &["floor", "reward", "floors_per_1k", "entropy", "kl", "explained"]
    }
}
