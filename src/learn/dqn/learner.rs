//! The algorithm: act, store, and every few steps learn from a replayed batch.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{
    Backup, Cut, Environment, Observation, Options, Priorities, QLearning, QNetwork, QPolicy,
    Recollection, Replay, Step, mostly_best,
};
use crate::{Generator, stream, training::Report};

/// Episodes that `avg_reward` is the mean of.
const RECENT_EPISODES: usize = 100;

/// What an exploration policy chooses from.
pub struct Situation<'a, E> {
    pub network: &'a QNetwork,
    pub environment: &'a E,
    pub observation: &'a Observation,
    /// The network sees every observation, so a random action leaves no gap in its memory.
    pub action_values: &'a [f32],
    /// Counted from 1, over the whole run.
    pub step: u64,
    /// The chance of a random action that `eps_fraction` and `eps_end` give for this step.
    pub epsilon: f64,
}

/// The default exploration.
pub fn epsilon_greedy<E>(situation: &Situation<E>, generator: &mut Generator) -> usize {
    mostly_best(situation.action_values, situation.epsilon, generator)
}

/// What the learner needs from whoever runs it.
pub(crate) trait Host<E> {
    fn explore(&mut self, situation: &Situation<E>, generator: &mut Generator) -> usize;

    /// Called between steps, with what the time since the last call went to.
    fn pace(&mut self, _spent_on: &'static str) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Learner {
    pub options: Options,
    pub learning: QLearning,
    pub replay: Replay,
    pub place: Place,
}

/// How far the learner has come, apart from its networks and its buffer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Place {
    generator: Generator,
    pub steps: u64,
    mind: Recollection,
    episode_return: f64,
    recent_returns: VecDeque<f64>,
}

impl Learner {
    pub fn new(options: Options, network: QNetwork, own_discount: f64, seed: u64) -> Self {
        let backup = if options.double_q { Backup::Double } else { Backup::Max };
        let priorities = options.prioritized_replay.then_some(Priorities {
            alpha: options.prioritized_replay_alpha,
            epsilon: options.prioritized_replay_epsilon,
        });
        let trace = options.recurrence.then_some(options.trace_length);
        Self {
            learning: QLearning::new(network, backup, options.discount.unwrap_or(own_discount)),
            replay: Replay::new(options.buffer_size, trace, priorities),
            place: Place {
                generator: stream(seed, 0),
                steps: 0,
                mind: Recollection::default(),
                episode_return: 0.0,
                recent_returns: VecDeque::new(),
            },
            options,
        }
    }

    /// Shares the online network's weights, and has a memory of its own.
    pub fn policy(&self) -> QPolicy {
        QPolicy::new(self.learning.online.over(self.learning.online.weights().flat()))
    }

    pub fn updates_between_evaluations(&self) -> u64 {
        self.options.eval_freq.div_ceil(self.options.log_freq)
    }

    /// Whether a multiple of `save_freq` has passed since the last regular evaluation.
    pub fn is_save_due(&self) -> bool {
        let period = self.updates_between_evaluations().saturating_mul(self.options.log_freq);
        self.place.steps % self.options.save_freq < period
    }

    /// Plays `log_freq` steps.
    pub fn update<E: Environment>(
        &mut self,
        environment: &mut E,
        host: &mut impl Host<E>,
    ) -> Result<Report> {
        self.fill_buffer(environment, host)?;
        let Options { log_freq, max_steps, train_freq, target_update_freq, .. } = self.options;
        let (first, mut lessons) = (self.place.steps, Vec::new());
        for step in first + 1..=first.saturating_add(log_freq).min(max_steps) {
            self.place.steps = step;
            self.explore(environment, host)?;
            host.pace("acting")?;
            if step.is_multiple_of(train_freq) {
                lessons.push(self.learn());
                host.pace("learning")?;
            }
            if step.is_multiple_of(target_update_freq) {
                self.learning.update_target();
            }
        }

        let mut report = Report {
            frames: self.place.steps - first,
            completion: Some(self.share_done()),
            ..Report::default()
        };
        report.add("eps", self.epsilon());
        report.add("rate", self.rate());
        report.add_mean("avg_reward", self.place.recent_returns.iter().copied());
        report.add_mean("loss", lessons.iter().map(|&(loss, _)| loss));
        let largest = lessons.iter().map(|&(_, gradient)| gradient).reduce(f64::max);
        report.metrics.extend(largest.map(|gradient| ("grad_val".into(), gradient)));
        Ok(report)
    }

    fn share_done(&self) -> f64 {
        self.place.steps as f64 / self.options.max_steps as f64
    }

    fn rate(&self) -> f64 {
        let Options { learning_rate, final_rate_share, .. } = self.options;
        learning_rate * (1.0 - (1.0 - final_rate_share) * self.share_done())
    }

    fn epsilon(&self) -> f64 {
        let Options { eps_fraction, eps_end, .. } = self.options;
        (1.0 - (1.0 - eps_end) * self.share_done() / eps_fraction).max(eps_end)
    }

    /// With random steps, which do not count toward `max_steps`.
    fn fill_buffer<E: Environment>(
        &mut self,
        world: &mut E,
        host: &mut impl Host<E>,
    ) -> Result<()> {
        let wanted = self.options.train_start.min(self.options.buffer_size);
        if self.replay.stock() < wanted {
            let actions = self.learning.online.shape().spaces.actions;
            while self.replay.stock() < wanted {
                self.observe(world)?;
                let action = self.place.generator.random_range(0..actions);
                self.act(world, action)?;
                host.pace("acting")?;
            }
            // The network has seen nothing of this episode.
            self.replay.close();
        }
        Ok(())
    }

    fn explore<E: Environment>(&mut self, world: &mut E, host: &mut impl Host<E>) -> Result<()> {
        let (observation, network) = (self.observe(world)?, &self.learning.online);
        let values = network.look(&mut self.place.mind, &observation)?;
        let situation = Situation {
            network,
            environment: &*world,
            observation: &observation,
            action_values: &values,
            step: self.place.steps,
            epsilon: self.epsilon(),
        };
        let action = host.explore(&situation, &mut self.place.generator);
        ensure!(action < values.len(), "exploration chose action {action} of {}", values.len());
        if self.act(world, action)? {
            let recent = &mut self.place.recent_returns;
            recent.push_back(self.place.episode_return);
            recent.drain(..recent.len().saturating_sub(RECENT_EPISODES));
        }
        Ok(())
    }

    /// Begins an episode if none is under way.
    fn observe(&mut self, world: &mut impl Environment) -> Result<Observation> {
        if let Some((observation, _)) = self.replay.present() {
            return Ok(observation.clone());
        }
        let first = world.reset(&mut self.place.generator)?;
        (self.place.mind, self.place.episode_return) = Default::default();
        self.learning.online.check(&first)?;
        self.replay.begin(first.clone());
        Ok(first)
    }

    /// Returns whether that played the episode to its end or its time limit.
    fn act(&mut self, world: &mut impl Environment, action: usize) -> Result<bool> {
        let step = match world.act(action, &mut self.place.generator) {
            Err(error) if error.is::<Cut>() => {
                self.replay.close();
                return Ok(false);
            }
            step => step?,
        };
        self.learning.online.check(&step.observation)?;
        self.place.episode_return += step.reward;
        self.replay
            .record(action, Step { reward: step.reward * self.options.reward_scale, ..step });
        if self.replay.present().is_some_and(|(_, steps)| steps >= self.options.max_episode_length)
        {
            self.replay.close();
        }
        Ok(self.replay.present().is_none())
    }

    /// Returns the loss and the gradient's largest entry.
    fn learn(&mut self) -> (f64, f64) {
        let Options { batch_size, history, prioritized_replay_beta: beta, .. } = self.options;
        let beta = beta + (1.0 - beta) * self.share_done();
        let rate = self.rate();
        let batch = self.replay.sample(batch_size, history, beta, &mut self.place.generator);
        let lesson = self.learning.learn(batch, rate);
        self.replay.refresh(lesson.errors());
        (lesson.loss(), lesson.largest_gradient())
    }
}
