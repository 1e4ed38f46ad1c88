//! Training from a program of your own.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use towerctl_run::{MetricLine, TensorBoard, files, jsonl::Appender};

use super::{
    Environment, Evaluation, Options, QNetwork, QPolicy, Situation, Trial, epsilon_greedy,
    greedy_rollouts,
    learner::{Hooks, Learner},
};
use crate::{Compute, Generator, stream};

type Explore<'a, E> = Box<dyn FnMut(&Situation<E>, &mut Generator) -> usize + 'a>;
type Evaluate<'a, E> = Box<dyn FnMut(&mut QPolicy, &mut E, &mut Trial) -> Result<Evaluation> + 'a>;

pub struct Solver<'a, E> {
    options: Options,
    seed: u64,
    compute: Compute,
    logdir: Option<PathBuf>,
    exploration: Explore<'a, E>,
    evaluation: Evaluate<'a, E>,
}

impl<E> Hooks<E> for Explore<'_, E> {
    fn explore(&mut self, situation: &Situation<E>, rng: &mut Generator) -> usize {
        self(situation, rng)
    }
}

impl<'a, E: Environment + Clone + 'a> Solver<'a, E> {
    /// The best weights, in the log folder. [`QPolicy::load`] reads them.
    pub const WEIGHTS_FILE: &'static str = "qnetwork.safetensors";

    /// With seed 0, on the CPU. Under `towerctl exec` it logs to the job's folder, so that the
    /// console draws its curves. Otherwise it logs nothing.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            seed: 0,
            compute: Compute::CPU,
            logdir: std::env::var_os("TOWERCTL_RUN_DIR").map(PathBuf::from),
            exploration: Box::new(epsilon_greedy),
            evaluation: Box::new(greedy_rollouts),
        }
    }

    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    #[must_use]
    pub fn on(self, compute: Compute) -> Self {
        Self { compute, ..self }
    }

    /// The folder for `metrics.jsonl`, TensorBoard's files and [`Self::WEIGHTS_FILE`].
    #[must_use]
    pub fn logdir(self, folder: impl Into<PathBuf>) -> Self {
        Self { logdir: Some(folder.into()), ..self }
    }

    #[must_use]
    pub fn exploration(
        self,
        choose: impl FnMut(&Situation<E>, &mut Generator) -> usize + 'a,
    ) -> Self {
        Self { exploration: Box::new(choose), ..self }
    }

    #[must_use]
    pub fn evaluation(
        self,
        evaluate: impl FnMut(&mut QPolicy, &mut E, &mut Trial) -> Result<Evaluation> + 'a,
    ) -> Self {
        Self { evaluation: Box::new(evaluate), ..self }
    }

    /// Trains for `max_steps`, and returns the policy that scored best. Evaluations play a clone
    /// of `environment`.
    pub fn solve(mut self, mut environment: E) -> Result<QPolicy> {
        let shape = self.options.fit(environment.spaces())?;
        let network = QNetwork::new(shape, &mut stream(self.seed, 1), self.compute)?;
        let mut learner = Learner::new(self.options, network, environment.discount(), self.seed);
        let mut log = self.logdir.map(Log::open).transpose()?;
        let mut eval_env = environment.clone();
        let mut best = None;
        for update in 1_u64.. {
            let rate = learner.options.learning_rate;
            let mut report = learner.update(&mut environment, rate, &mut self.exploration)?;
            let steps = learner.state.steps;
            let loss = report.get("loss").unwrap_or(0.0);
            ensure!(loss.is_finite(), "the loss is {loss} at step {steps}: lower learning_rate");
            let is_last = steps >= learner.options.max_steps;
            if is_last || update.is_multiple_of(learner.updates_between_evaluations()) {
                let mut trial = Trial::new(&learner.options, &eval_env, self.seed);
                let evaluation =
                    (self.evaluation)(&mut learner.policy(), &mut eval_env, &mut trial)?;
                let improved = best.as_ref().is_none_or(|&(score, _)| evaluation.reward >= score);
                if improved && (is_last || learner.is_save_due()) {
                    let policy = QPolicy::new(learner.learning.online.deep_copy());
                    if let Some(log) = &log {
                        policy.save(log.folder.join(Self::WEIGHTS_FILE))?;
                    }
                    best = Some((evaluation.reward, policy));
                }
                evaluation.add_to(&mut report, &trial, steps);
            }
            report.add("frames", steps as f64);
            if let Some(log) = &mut log {
                log.append(&MetricLine::now(update, report.metrics))?;
            }
            if is_last {
                break;
            }
        }
        Ok(best.map_or_else(|| learner.policy(), |(_, policy)| policy))
    }
}

struct Log {
    folder: PathBuf,
    metrics: Appender,
    tensorboard: TensorBoard,
}

impl Log {
    fn open(folder: PathBuf) -> Result<Self> {
        files::create_private_dir(&folder)?;
        let metrics = Appender::open(&folder.join("metrics.jsonl"))?;
        let tensorboard = TensorBoard::begin(&folder.join("tensorboard"), 0)?;
        Ok(Self { folder, metrics, tensorboard })
    }

    fn append(&mut self, line: &MetricLine) -> Result<()> {
        self.metrics.append(line).and_then(|()| self.tensorboard.append(line))
    }
}
