//! The logs that each finished update adds to.

use anyhow::Result;
use towerctl_kinds::{Kind, Settings};
use towerctl_run::{
    MetricLine, RunDir, TensorBoard,
    jsonl::Appender,
    replays::{Keep, ReplayWriter},
};

use super::Report;

pub(super) struct Journal {
    metrics: Appender,
    episodes: Appender,
    replays: ReplayWriter,
    tensorboard: Option<TensorBoard>,
}

impl Journal {
    /// For a job that goes on after update `step`.
    pub fn open(run: &RunDir, settings: &Settings, step: u64) -> Result<Self> {
        run.abandon_episodes_after(step)?;
        let keep = if settings.kind() == Kind::Eval { Keep::All } else { Keep::Recent };
        Ok(Self {
            metrics: Appender::open(&run.metrics_path())?,
            episodes: Appender::open(&run.episodes_path())?,
            replays: ReplayWriter::resume(run, step, keep)?,
            tensorboard: None,
        })
    }

    /// Once the job is sure to run, which abandons the metrics after `step`.
    pub fn begin(&mut self, run: &RunDir, settings: &Settings, step: u64) -> Result<()> {
        if run.metrics_path().metadata()?.len() > 0 {
            self.metrics.append(&MetricLine::resumed_at(step))?;
        }
        let mirror = || TensorBoard::begin(&run.tensorboard_dir(), step);
        self.tensorboard = settings.shared.tensorboard.then(mirror).transpose()?;
        Ok(())
    }

    pub fn append(&mut self, step: u64, report: &Report) -> Result<()> {
        // First, so that an episode can be replayed as soon as it is listed.
        report.replays.iter().try_for_each(|replay| self.replays.append(replay))?;
        report.episodes.iter().try_for_each(|episode| self.episodes.append(episode))?;
        let line = MetricLine::now(step, report.metrics.clone());
        self.metrics.append(&line)?;
        self.tensorboard.iter_mut().try_for_each(|mirror| mirror.append(&line))
    }

    pub fn sync(&self) -> Result<()> {
        self.metrics.sync()?;
        self.episodes.sync()?;
        self.replays.sync()
    }
}
