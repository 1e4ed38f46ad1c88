//! The algorithm for each kind of job.

use anyhow::{Result, bail};
use towerctl_kinds::{DqnTask, EvalTask, Problem, Task, problems::Mdp, problems::kept_problem};
use towerctl_learn::{
    dqn::{
        job,
        problems::{GymEnv, Tabular, TestMdp, Tiger},
        scoring::SavedNetwork,
    },
    training::{Interrupted, Session, Setup, train},
};
use towerctl_recipe::{ClassifierTraining, Cloning, Demos, Ppo, TowerEnv, TowerEval};
use towerctl_run::RunDir;
use towerctl_tower::Abandoned;

use crate::fast_path;

/// Runs the job's algorithm, and returns why it is done.
pub fn run_task(setup: &mut Setup, session: &mut Session) -> Result<String> {
    setup.compute.is_fast = fast_path::is_usable(setup, session)?;
    // The training loop knows nothing of the tower, whose workers have an error of their own.
    dispatch(setup, session)
        .map_err(|error| if error.is::<Abandoned>() { Interrupted.into() } else { error })
}

fn dispatch(setup: &Setup, session: &mut Session) -> Result<String> {
    match &setup.settings.task {
        Task::Demos(task) => train(Demos::new(setup, task)?, session),
        Task::Classifier(task) => train(ClassifierTraining::new(setup, task, session)?, session),
        Task::Clone(task) => train(Cloning::new(setup, task, session)?, session),
        Task::Ppo(task) => train(Ppo::new(setup, task, session)?, session),
        Task::Eval(task) => evaluate(setup, task, session),
        Task::Dqn(task) => dqn(setup, task, session),
        Task::DecisionFocused(task) => towerctl_studies::run_decision_focused(setup, task, session),
        Task::Dynamics(task) => towerctl_studies::run_dynamics(setup, task, session),
        Task::Exec(_) | Task::Import => {
            bail!("the trainer does not run {} jobs", setup.settings.kind())
        }
    }
}

fn dqn(setup: &Setup, task: &DqnTask, session: &mut Session) -> Result<String> {
    fn twice<E: Clone>(environment: E) -> [E; 2] {
        [environment.clone(), environment]
    }
    match task.problem {
        Problem::Tiger { rewards, accuracy } => {
            let tiger = Tiger::new(rewards, accuracy).seen_by(job::origin(setup)?.as_ref());
            job::run(setup, task, twice(tiger), session)
        }
        Problem::TestMdp { side, stack, max_time } => {
            job::run(setup, task, twice(TestMdp::new(side, stack, max_time)), session)
        }
        Problem::Gridworld => job::run(setup, task, twice(Tabular::gridworld()), session),
        Problem::File(_) => job::run(setup, task, twice(own_mdp(&setup.run)?), session),
        Problem::Gym(ref gym) => job::run(setup, task, GymEnv::pair(gym, session)?, session),
        Problem::Tower { action_repeat } => {
            job::run(setup, task, TowerEnv::pair(session, &task.env, action_repeat)?, session)
        }
    }
}

/// A Q-network plays the problem that it trained on, and everything else plays the tower.
fn evaluate(setup: &Setup, task: &EvalTask, session: &mut Session) -> Result<String> {
    let Some(saved) = SavedNetwork::of_job(setup)? else {
        return train(TowerEval::new(setup, task, None, session)?, session);
    };
    match saved.task.problem {
        Problem::Tiger { rewards, accuracy } => {
            let tiger = Tiger::new(rewards, accuracy).seen_by(Some(&saved.network));
            saved.score(setup, task, tiger, session)
        }
        Problem::TestMdp { side, stack, max_time } => {
            saved.score(setup, task, TestMdp::new(side, stack, max_time), session)
        }
        Problem::Gridworld => saved.score(setup, task, Tabular::gridworld(), session),
        Problem::File(_) => saved.score(setup, task, own_mdp(&saved.run)?, session),
        Problem::Gym(ref gym) => {
            saved.score(setup, task, GymEnv::start(gym, &saved.run, session)?, session)
        }
        Problem::Tower { .. } => train(TowerEval::new(setup, task, Some(saved), session)?, session),
    }
}

fn own_mdp(run: &RunDir) -> Result<Tabular> {
    Mdp::read(&kept_problem(run)).map(Tabular::new)
}
