//! Decision-focused RL and learning in games, which share the training loop with the recipe.

mod decision_focused;
pub mod games;
mod tensors;

use anyhow::Result;
use towerctl_learn::training::{Session, Setup};
use towerctl_run::settings::Task;

/// Runs a job of any kind, and returns why it is done.
pub fn run_task(setup: &Setup, session: &mut Session) -> Result<String> {
    match &setup.settings.task {
        Task::DecisionFocused(task) => decision_focused::run(setup, task, session),
        Task::Dynamics(task) => games::job::run(setup, task, session),
        _ => towerctl_learn::run_task(setup, session),
    }
}
