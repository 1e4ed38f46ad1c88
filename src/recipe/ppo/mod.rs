//! PPO (Schulman et al., 2017), and prierarchy (Nichol, 2019), which is PPO with the entropy bonus
//! replaced by the KL divergence from a prior. GAIL is prierarchy with one more reward.

pub(crate) mod advantage;
mod gail;
mod held_out;
pub(crate) mod objective;
mod rollout;

use anyhow::{Result, bail};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_kinds::{ModelRole, PpoTask, Regularizer, Task};
use towerctl_learn::{
    Adam, Compute, Download, Generator, Weights, clip_grad_norm,
    cuda::Graphs,
    download,
    training::{Algorithm, Report, Session, Setup},
};
use towerctl_run::{Episode, Role, checkpoint::Score};

use self::{
    gail::Discriminator,
    held_out::HeldOutPlay,
    objective::{Losses, PpoBatch, regularizer_weight},
    rollout::{Actor, Rollout},
};
use crate::{
    Classifier, Policy,
    episodes::{EpisodeWindow, Estimate},
    inference::{Agent, Inference},
    network::trainable,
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
    graphs: Graphs,
    inference: Inference,
    envs: VecEnv,
    rng: Generator,
    window: EpisodeWindow,
    /// As it stood in the last update.
    held_out_every: Option<u64>,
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
        Self { total, size, left: Vec::new() }
    }

    fn draw(&mut self, rng: &mut Generator) -> Vec<i64> {
        if self.left.len() < self.size {
            // Fewer steps than a batch are each taken several times.
            self.left = (0..self.total).cycle().take(self.size.max(self.total as usize)).collect();
            self.left.shuffle(rng);
        }
        self.left.split_off(self.left.len() - self.size)
    }
}

/// Read for each update, as the user can adjust it.
fn present_task(session: &Session) -> Result<PpoTask> {
    let Task::Ppo(task) = &session.settings().task else { bail!("this is no PPO job") };
    Ok(task.clone())
}

/// No more than every rollout holds.
fn batch_size(task: &PpoTask) -> usize {
    task.batch.min(task.steps * task.env.workers)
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
            graphs: Graphs::new(setup.compute),
            inference: Inference::new(&task.env, Actor::room(task), setup.compute),
            envs: VecEnv::open(session, &task.env, envs)?.0,
            rng,
            window,
            held_out_every: None,
        })
    }

    fn prior_logits(&self, rollout: &Rollout, session: &mut Session) -> Result<Option<Tensor>> {
        let Some(prior) = &self.prior else { return Ok(None) };
        let buffer = self.inference.buffer();
        rollout.map(buffer, self.compute, session, |input| prior.infer(input).logits).map(Some)
    }

    fn compute_advantages(
        &self,
        task: &PpoTask,
        rollout: &mut Rollout,
        prior_logits: Option<Tensor>,
    ) -> PpoBatch {
        let log_probabilities = Tensor::cat(&rollout.logits, 0).log_softmax(1, Kind::Float);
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
        let prior_logits = prior_logits.map(|logits| logits.narrow(0, 0, played as i64));
        PpoBatch { actions, old_log_probabilities, advantages, value_targets, prior_logits }
    }

    fn learn(
        &mut self,
        task: &PpoTask,
        samples: PpoBatch,
        session: &mut Session,
        report: &mut Report,
    ) -> Result<()> {
        let Self { compute, policy, adam, graphs, inference, rng, .. } = self;
        let table = samples.into_table();
        let weight = compute.upload(&[regularizer_weight(task)]).squeeze();
        let mut minibatches = Minibatches::new(table.size()[0], batch_size(task));
        let mut metrics = Vec::new();
        for minibatch in 1..=task.minibatches {
            session.poll()?;
            let steps = compute.upload(&minibatches.draw(rng));
            let inputs = [&steps, &table.index_select(0, &steps), &weight];
            let [gradient, before, after] = graphs.run(0, inputs, |[steps, samples, weight]| {
                let output = policy.forward(&inference.buffer().input(steps));
                let losses = Losses::of(&output, &PpoBatch::from_table(samples), task, weight);
                let mut gradient = policy.weights.gradient(&losses.loss);
                if let Some(max_norm) = task.max_grad_norm {
                    gradient = clip_grad_norm(&gradient, max_norm);
                }
                let [before, after] = losses.metrics();
                [gradient, before, after]
            });
            adam.descend(&policy.weights, gradient, session.rate());
            if minibatch == 1 {
                metrics.push((Losses::BEFORE.as_slice(), Download::start(&before)));
            }
            if minibatch == task.minibatches {
                metrics.push((Losses::AFTER.as_slice(), Download::start(&after)));
            }
        }
        for (names, values) in metrics {
            for (&name, value) in names.iter().zip(values.wait()) {
                report.add(name, value.into());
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
        let task = &present_task(session)?;
        self.held_out_every = task.held_out.every;
        let Self { classifier, policy, inference, envs, rng, window, .. } = self;
        let agent = Agent { classifier, low: policy, tail: None };
        let mut rollout = Actor { task, agent, inference, envs, rng, window }.play(session)?;
        let mut report = Report { frames: rollout.actions.len() as u64, ..Report::default() };
        if let Some(discriminator) = &mut self.discriminator {
            let buffer = inference.buffer();
            report.add("imitation_reward", discriminator.reward(&mut rollout, buffer, session)?);
            let played = (buffer, rollout.experience.len());
            let loss = discriminator.learn(played, task, classifier, rng, session)?;
            report.add("discriminator_loss", loss);
        }
        let prior_logits = self.prior_logits(&rollout, session)?;
        let samples = self.compute_advantages(task, &mut rollout, prior_logits);
        session.spent_on(if self.prior.is_some() { "prior" } else { "learning" });
        self.learn(task, samples, session, &mut report)?;
        report.episodes = rollout.episodes;
        report.replays = rollout.replays;
        let climbed = f64::from(rollout.floors_climbed);
        report.add("floors_per_1k", 1000.0 * climbed / report.frames as f64);
        self.report_episodes(task.window, &mut report);
        Ok(report)
    }

    fn test_every(&self) -> Option<u64> {
        self.held_out_every
    }

    fn test(&mut self, session: &mut Session, report: &mut Report) -> Result<()> {
        let task = &present_task(session)?;
        let Self { classifier, policy, inference, envs, .. } = self;
        let agent = Agent { classifier, low: policy, tail: None };
        HeldOutPlay { task, agent, inference, envs }.evaluate(session, report)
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
        &["floor", "reward", "floors_per_1k", "held_out_floor", "entropy", "kl", "explained"]
    }
}
