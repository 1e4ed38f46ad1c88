//! A saved Q-network, and its scoring in an `eval` job.

use anyhow::{Result, ensure};
use towerctl_kinds::{Checkpoint, DqnTask, EvalTask, Kind, Layers, Protocol, Task};
use towerctl_run::{CheckpointRef, Home, Role, RunDir, checkpoint::WEIGHTS_FILE};

use super::{Evaluation, QNetwork, QPolicy, Trial, job::Resumable};
use crate::{
    Compute,
    training::{Algorithm, Report, Session, Setup, train},
};

/// A Q-network with the job that trained it.
pub struct SavedNetwork {
    pub network: QNetwork,
    pub task: DqnTask,
    pub run: RunDir,
}

impl SavedNetwork {
    /// `None` unless the job is to score a checkpoint of a `dqn` job.
    pub fn of_job(setup: &Setup) -> Result<Option<Self>> {
        let Ok(reference) = setup.input(Role::From) else { return Ok(None) };
        Self::open(&setup.home, reference, setup.compute)
    }

    /// `None` unless it is a checkpoint of a `dqn` job.
    pub fn open(home: &Home, reference: &CheckpointRef, compute: Compute) -> Result<Option<Self>> {
        let checkpoint = Checkpoint::open(home, reference)?;
        let manifest = &checkpoint.manifest;
        if manifest.contents.kind != Kind::Dqn {
            return Ok(None);
        }
        let settings = Layers::stored(&manifest.settings).job(Kind::Dqn)?;
        let Task::Dqn(task) = settings.task else { return Ok(None) };
        let file = checkpoint.read(home, WEIGHTS_FILE)?;
        let network = QNetwork::from_safetensors(&file, compute)?;
        Ok(Some(Self { network, task, run: home.run(&manifest.job) }))
    }

    /// Scores it on `environment`, which is the problem that it trained on.
    pub fn score(
        &self,
        setup: &Setup,
        eval: &EvalTask,
        environment: impl Resumable,
        session: &mut Session,
    ) -> Result<String> {
        let is_plain = eval.protocol == Protocol::Seeds && !eval.blank_frames;
        ensure!(is_plain, "protocol and blank_frames are only for the tower");
        let trial = Trial {
            episodes: eval.seeds().len(),
            // Not the episodes by which training chose its best checkpoint.
            generator: crate::stream(setup.settings.shared.seed, 4 + u64::from(eval.seeds().start)),
            ..Trial::new(&self.task.options, &environment, 0)
        };
        let policy = QPolicy::new(self.network.deep_copy());
        train(Scoring { policy, environment, trial }, session)
    }
}

/// One update plays every episode.
struct Scoring<E> {
    policy: QPolicy,
    environment: E,
    trial: Trial,
}

impl<E: Resumable> Algorithm for Scoring<E> {
    type State = ();

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let scored = self.trial.play(&mut self.policy, &mut self.environment, || session.poll())?;
        let episodes = self.trial.episodes as f64;
        let frames = (scored.steps * episodes).round() as u64;
        let mut report = Report { frames, completion: Some(1.0), ..Report::default() };
        report.add("mean_reward", scored.reward);
        report.add("mean_discounted", scored.extras[Evaluation::DISCOUNTED]);
        report.add("mean_steps", scored.steps);
        report.add("episodes", episodes);
        self.environment.report_exact_values(&mut self.policy, &mut report)?;
        Ok(report)
    }

    fn state(&self) {}

    fn featured(&self) -> &'static [&'static str] {
        &["mean_reward", "mean_discounted"]
    }
}
