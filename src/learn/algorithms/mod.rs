//! One algorithm for each kind of job.

mod classifier;
pub(crate) mod clone;
mod demos;
mod dqn;
mod eval;
pub(crate) mod ppo;

use anyhow::{Result, bail};
use towerctl_run::settings::Task;

use crate::training::{Session, Setup, train};

/// Evaluating a network keeps no activations, so this many frames fit wherever training does.
const INFERENCE_BATCH: usize = 128;

const NO_TEST_SPLIT: &str =
    "the test split is empty, so there is no test loss and stop.patience never applies";

/// Runs the job's algorithm, and returns why it is done.
pub fn run_task(setup: &Setup, session: &mut Session) -> Result<String> {
    match &setup.settings.task {
        Task::Demos(task) => train(demos::Demos::new(setup, task)?, session),
        Task::Classifier(task) => {
            train(classifier::ClassifierTraining::new(setup, task, session)?, session)
        }
        Task::Clone(task) => train(clone::Cloning::new(setup, task, session)?, session),
        Task::Ppo(task) => train(ppo::Ppo::new(setup, task, session)?, session),
        Task::Eval(task) => eval::run(setup, task, session),
        Task::Dqn(task) => dqn::run(setup, task, session),
        _ => bail!("the trainer does not run {} jobs", setup.settings.kind()),
    }
}
