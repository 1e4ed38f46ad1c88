//! One algorithm for each kind of job.

mod classifier;
pub(crate) mod clone;
mod demos;
mod eval;
pub(crate) mod ppo;

use anyhow::{Result, bail};
use towerctl_run::{Activity, RunDir, settings::Task};

use crate::training::{launch, train};

/// Evaluating a network keeps no activations, so this many frames fit wherever training does.
const INFERENCE_BATCH: usize = 128;

const NO_TEST_SPLIT: &str =
    "the test split is empty, so there is no test loss and stop.patience never applies";

/// Runs the job in `run`, from its last checkpoint if it has one, and returns how it ended.
pub fn run_job(run: &RunDir) -> Result<Activity> {
    launch(run, |setup, session| match &setup.settings.task {
        Task::Demos(task) => train(demos::Demos::new(setup, task)?, session),
        Task::Classifier(task) => {
            train(classifier::ClassifierTraining::new(setup, task, session)?, session)
        }
        Task::Clone(task) => train(clone::Cloning::new(setup, task, session)?, session),
        Task::Ppo(task) => train(ppo::Ppo::new(setup, task, session)?, session),
        Task::Eval(task) => train(eval::Evaluation::new(setup, task, session)?, session),
        Task::External => bail!("the trainer does not run {} jobs", setup.settings.kind()),
    })
}
