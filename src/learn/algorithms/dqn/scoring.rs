//! A saved Q-network in an `eval` job.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use towerctl_run::{
    Checkpoint, Kind, Role, RunDir,
    checkpoint::WEIGHTS_FILE,
    settings::{DqnTask, EvalTask, Layers, Problem, Protocol, Task},
};
use towerctl_tower::{Action, Frame};

use super::{Resumable, tabular, tower::pixels};
use crate::{
    Generator,
    dqn::{
        Evaluation, QNetwork, QPolicy, Recollection, Trial, mostly_best,
        problems::{TestMdp, Tiger},
    },
    training::{Algorithm, Report, Session, Setup, train},
};

/// A Q-network with the job that trained it.
pub struct SavedNetwork {
    network: QNetwork,
    task: DqnTask,
    run: RunDir,
}

/// One tower episode, as a Q-network plays it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Climb {
    mind: Recollection,
    action: Action,
    /// Frames for which the action still holds.
    repeats: u32,
}

impl SavedNetwork {
    /// `None` unless the job is to score a checkpoint of a `dqn` job.
    pub fn of_job(setup: &Setup) -> Result<Option<Self>> {
        let Ok(reference) = setup.input(Role::From) else { return Ok(None) };
        let checkpoint = Checkpoint::open(&setup.home, reference)?;
        let manifest = &checkpoint.manifest;
        if manifest.kind != Kind::Dqn {
            return Ok(None);
        }
        let settings = Layers::stored(Kind::Dqn, &manifest.settings).job(Kind::Dqn)?;
        let Task::Dqn(task) = settings.task else { return Ok(None) };
        let file = checkpoint.read(&setup.home, WEIGHTS_FILE)?;
        let network = QNetwork::from_safetensors(&file, setup.compute)?;
        Ok(Some(Self { network, task, run: setup.home.run(&manifest.job) }))
    }

    pub fn plays_tower(&self) -> bool {
        matches!(self.task.problem, Problem::Tower { .. })
    }

    pub fn climb(
        &self,
        climb: &mut Climb,
        frame: &Frame,
        generator: &mut Generator,
    ) -> Result<Action> {
        if let (0, Problem::Tower { action_repeat }) = (climb.repeats, &self.task.problem) {
            let values = self.network.look(&mut climb.mind, &pixels(frame))?;
            let choice = mostly_best(&values, self.task.options.eval_eps, generator);
            (climb.action, climb.repeats) = (Action::from_policy(choice), *action_repeat);
        }
        climb.repeats -= 1;
        Ok(climb.action)
    }

    /// Scores it on its own problem, which is not the tower.
    pub fn score(self, setup: &Setup, eval: &EvalTask, session: &mut Session) -> Result<String> {
        let is_plain = eval.protocol == Protocol::Seeds && !eval.blank_frames;
        ensure!(is_plain, "protocol and blank_frames are only for the tower");
        match self.task.problem {
            Problem::Tiger { rewards, accuracy, shows_action } => train(
                Scoring::new(
                    self,
                    Tiger::new(rewards, accuracy).showing_action(shows_action),
                    setup,
                    eval,
                ),
                session,
            ),
            Problem::TestMdp { side, stack, max_time } => {
                train(Scoring::new(self, TestMdp::new(side, stack, max_time), setup, eval), session)
            }
            _ => {
                let world = tabular(&self.task.problem, &self.run)?;
                train(Scoring::new(self, world, setup, eval), session)
            }
        }
    }
}

/// One update plays every episode: these problems take microseconds a step.
struct Scoring<E> {
    policy: QPolicy,
    environment: E,
    trial: Trial,
}

impl<E: Resumable> Scoring<E> {
    fn new(saved: SavedNetwork, environment: E, setup: &Setup, eval: &EvalTask) -> Self {
        let trial = Trial {
            episodes: eval.seeds.len(),
            // Not the episodes by which training chose its best checkpoint.
            generator: crate::stream(setup.settings.shared.seed, 4 + u64::from(eval.seeds.start)),
            ..Trial::new(&saved.task.options, &environment, 0)
        };
        Self { policy: QPolicy::new(saved.network), environment, trial }
    }
}

impl<E: Resumable> Algorithm for Scoring<E> {
    type State = ();

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let scored = self.trial.play(&mut self.policy, &mut self.environment, || session.pace())?;
        let episodes = self.trial.episodes as f64;
        let frames = (scored.steps * episodes).round() as u64;
        let mut report = Report { frames, completion: Some(1.0), ..Report::default() };
        report.add("mean_reward", scored.reward);
        report.add("mean_discounted", scored.extras[Evaluation::DISCOUNTED]);
        report.add("mean_steps", scored.steps);
        report.add("episodes", episodes);
        self.environment.judge(&mut self.policy, &mut report)?;
        Ok(report)
    }

    fn state(&self) {}

    fn featured(&self) -> &'static [&'static str] {
        &["mean_reward", "mean_discounted"]
    }
}
