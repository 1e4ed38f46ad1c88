//! The algorithm: act, store, and every few steps learn from a replayed batch.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{
    Backup, Cut, Environment, Observation, Options, Priorities, QLearning, QNetwork, QPolicy,
    RecurrentState, Replay, Step, argmax_or_random, replay::MultiStep,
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
pub fn epsilon_greedy<E>(situation: &Situation<E>, rng: &mut Generator) -> usize {
    argmax_or_random(situation.action_values, situation.epsilon, rng)
}

/// What the learner needs from whoever runs it.
pub(crate) trait Hooks<E> {
    fn explore(&mut self, situation: &Situation<E>, rng: &mut Generator) -> usize;

    /// Called between steps, with what the time since the last call went to.
    fn poll(&mut self, _spent_on: &'static str) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Learner {
    pub options: Options,
    pub learning: QLearning,
    pub replay: Replay,
    pub state: LearnerState,
}

/// How far the learner has come, apart from its networks and its buffer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LearnerState {
    #[serde(rename = "generator")]
    rng: Generator,
    pub steps: u64,
    #[serde(rename = "mind")]
    recurrent: RecurrentState,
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
            state: LearnerState {
                rng: stream(seed, 0),
                steps: 0,
                recurrent: RecurrentState::default(),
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
        self.state.steps % self.options.save_freq < period
    }

    /// Plays `log_freq` steps. `learning_rate` is that option's present value, which can be adjusted.
    pub fn update<E: Environment>(
        &mut self,
        environment: &mut E,
        learning_rate: f64,
        hooks: &mut impl Hooks<E>,
    ) -> Result<Report> {
        self.prefill(environment, hooks)?;
        let Options { log_freq, max_steps, train_freq, target_update_freq, .. } = self.options;
        let first = self.state.steps;
        let mut td_steps = Vec::new();
        for step in first + 1..=first.saturating_add(log_freq).min(max_steps) {
            self.state.steps = step;
            self.explore(environment, hooks)?;
            hooks.poll("acting")?;
            if step.is_multiple_of(train_freq) {
                td_steps.push(self.learn(self.rate(learning_rate)));
                hooks.poll("learning")?;
            }
            if step.is_multiple_of(target_update_freq) {
                self.learning.update_target();
            }
        }

        let frames = self.state.steps - first;
        let mut report =
            Report { frames, completion: Some(self.share_done()), ..Report::default() };
        report.add("eps", self.epsilon());
        report.add("rate", self.rate(learning_rate));
        report.add_mean("avg_reward", self.state.recent_returns.iter().copied());
        report.add_mean("loss", td_steps.iter().map(|&(loss, _)| loss));
        let largest = td_steps.iter().map(|&(_, gradient)| gradient).reduce(f64::max);
        report.metrics.extend(largest.map(|gradient| ("grad_val".into(), gradient)));
        Ok(report)
    }

    fn share_done(&self) -> f64 {
        self.state.steps as f64 / self.options.max_steps as f64
    }

    fn rate(&self, initial: f64) -> f64 {
        initial * (1.0 - (1.0 - self.options.final_rate_share) * self.share_done())
    }

    fn epsilon(&self) -> f64 {
        let Options { eps_fraction, eps_end, .. } = self.options;
        (1.0 - (1.0 - eps_end) * self.share_done() / eps_fraction).max(eps_end)
    }

    /// With random steps, which do not count toward `max_steps`.
    fn prefill<E: Environment>(&mut self, env: &mut E, hooks: &mut impl Hooks<E>) -> Result<()> {
        let wanted = self.options.train_start.min(self.options.buffer_size);
        if self.replay.stock() < wanted {
            let actions = self.learning.online.shape().spaces.actions;
            while self.replay.stock() < wanted {
                self.observe(env)?;
                let action = self.state.rng.random_range(0..actions);
                for _ in 0..hold_time(self.options.start_hold, &mut self.state.rng) {
                    self.act(env, action)?;
                    hooks.poll("acting")?;
                    if self.replay.present().is_none() {
                        break;
                    }
                }
            }
            // The network has seen nothing of this episode.
            self.replay.close();
        }
        Ok(())
    }

    fn explore<E: Environment>(&mut self, env: &mut E, hooks: &mut impl Hooks<E>) -> Result<()> {
        let observation = self.observe(env)?;
        let network = &self.learning.online;
        let values = network.step(&mut self.state.recurrent, &observation)?;
        let situation = Situation {
            network,
            environment: &*env,
            observation: &observation,
            action_values: &values,
            step: self.state.steps,
            epsilon: self.epsilon(),
        };
        let action = hooks.explore(&situation, &mut self.state.rng);
        ensure!(action < values.len(), "exploration chose action {action} of {}", values.len());
        self.state.recurrent.took(action);
        if self.act(env, action)? {
            let recent = &mut self.state.recent_returns;
            recent.push_back(self.state.episode_return);
            recent.drain(..recent.len().saturating_sub(RECENT_EPISODES));
        }
        Ok(())
    }

    /// Begins an episode if none is under way.
    fn observe(&mut self, env: &mut impl Environment) -> Result<Observation> {
        if let Some((observation, _)) = self.replay.present() {
            return Ok(observation.clone());
        }
        let first = env.reset(&mut self.state.rng)?;
        self.state.recurrent = RecurrentState::default();
        self.state.episode_return = 0.0;
        self.learning.online.check(&first)?;
        self.replay.begin(first.clone());
        Ok(first)
    }

    /// Returns whether that played the episode to its end or its time limit.
    fn act(&mut self, env: &mut impl Environment, action: usize) -> Result<bool> {
        let step = match env.act(action, &mut self.state.rng) {
            Err(error) if error.is::<Cut>() => {
                self.replay.close();
                return Ok(false);
            }
            step => step?,
        };
        self.learning.online.check(&step.observation)?;
        self.state.episode_return += step.reward;
        self.replay
            .record(action, Step { reward: step.reward * self.options.reward_scale, ..step });
        let limit = self.options.max_episode_length;
        if env.is_truncated() || self.replay.present().is_some_and(|(_, steps)| steps >= limit) {
            self.replay.close();
        }
        Ok(self.replay.present().is_none())
    }

    /// Returns the loss and the gradient's largest entry.
    fn learn(&mut self, rate: f64) -> (f64, f64) {
        let Options { batch_size, history, prioritized_replay_beta: beta, .. } = self.options;
        let beta = beta + (1.0 - beta) * self.share_done();
        let multi_step =
            MultiStep { steps: self.options.multi_step, discount: self.learning.discount as f32 };
        let batch =
            self.replay.sample_long(batch_size, history, beta, multi_step, &mut self.state.rng);
        let td_step = self.learning.learn(batch, rate);
        self.replay.refresh(td_step.errors());
        (td_step.loss(), td_step.largest_gradient())
    }
}

/// For how many steps a random action is held: at least n with chance 1/n. Such actions get much
/// further from the start than ones that change at every step (Dabney et al., 2021).
fn hold_time(longest: u32, rng: &mut Generator) -> u32 {
    if longest > 1 { (rng.random::<f64>().recip() as u32).min(longest) } else { 1 }
}
