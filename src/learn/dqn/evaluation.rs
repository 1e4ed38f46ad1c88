//! Scoring a policy between updates.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Cut, Environment, Options, QPolicy, argmax_or_random};
use crate::{Generator, stream, training::Report};

/// What an evaluation is asked to do.
pub struct Trial {
    pub episodes: usize,
    pub max_episode_length: usize,
    /// The chance of a random action.
    pub epsilon: f64,
    pub discount: f64,
    pub verbose: bool,
    /// The same in every evaluation of a run, so that their scores compare well.
    pub generator: Generator,
}

/// Means over the episodes.
#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    /// The score by which the best weights are chosen.
    pub reward: f64,
    pub steps: f64,
    /// Each becomes a curve.
    pub extras: BTreeMap<String, f64>,
}

impl Evaluation {
    /// The extra that [`greedy_rollouts`] gives: the mean discounted return.
    pub const DISCOUNTED: &str = "eval_discounted";

    pub(crate) fn add_to(self, report: &mut Report, trial: &Trial, steps_trained: u64) {
        if trial.verbose {
            // No `=`, or a job that runs this would get the curve twice.
            println!("after {steps_trained} steps, the mean reward is {:.3}", self.reward);
        }
        report.add("eval_reward", self.reward);
        report.add("eval_steps", self.steps);
        self.extras.into_iter().for_each(|(name, value)| report.add(name, value));
    }
}

/// The default evaluation, whose score is the mean undiscounted return.
pub fn greedy_rollouts(
    policy: &mut QPolicy,
    environment: &mut impl Environment,
    trial: &mut Trial,
) -> Result<Evaluation> {
    trial.play(policy, environment, || Ok(()))
}

impl Trial {
    pub fn new(options: &Options, environment: &impl Environment, seed: u64) -> Self {
        Self {
            episodes: options.num_ep_eval,
            max_episode_length: options.eval_episode_length.unwrap_or(options.max_episode_length),
            epsilon: options.eval_eps,
            discount: options.discount.unwrap_or(environment.discount()),
            verbose: options.verbose,
            generator: stream(seed, 2),
        }
    }

    /// `poll` is called before each step.
    pub(crate) fn play(
        &mut self,
        policy: &mut QPolicy,
        environment: &mut impl Environment,
        mut poll: impl FnMut() -> Result<()>,
    ) -> Result<Evaluation> {
        let mut played = 0;
        let mut totals = [0.0; 3];
        while played < self.episodes {
            match self.episode(policy, environment, &mut poll) {
                Err(error) if error.is::<Cut>() => {}
                figures => {
                    totals.iter_mut().zip(figures?).for_each(|(total, figure)| *total += figure);
                    played += 1;
                }
            }
        }
        let [reward, discounted, steps] = totals.map(|total| total / played as f64);
        let extras = [(Evaluation::DISCOUNTED.to_owned(), discounted)].into();
        Ok(Evaluation { reward, steps, extras })
    }

    /// Its return, its discounted return and its length.
    fn episode(
        &mut self,
        policy: &mut QPolicy,
        environment: &mut impl Environment,
        mut poll: impl FnMut() -> Result<()>,
    ) -> Result<[f64; 3]> {
        policy.reset();
        let mut observation = environment.reset(&mut self.generator)?;
        let [mut total, mut discounted, mut steps] = [0.0; 3];
        for _ in 0..self.max_episode_length {
            poll()?;
            let values = policy.action_values(&observation)?;
            let action = argmax_or_random(&values, self.epsilon, &mut self.generator);
            policy.took(action);
            let step = environment.act(action, &mut self.generator)?;
            total += step.reward;
            discounted += self.discount.powf(steps) * step.reward;
            steps += 1.0;
            if step.terminal || environment.is_truncated() {
                break;
            }
            observation = step.observation;
        }
        Ok([total, discounted, steps])
    }
}
