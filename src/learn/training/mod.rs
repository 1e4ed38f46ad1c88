//! The loop that every algorithm runs in. It owns pause, park, single step, stop rules, metrics,
//! guards, checkpoints and resume, so that an algorithm is only its update.

mod guards;
mod journal;
mod launch;
mod monitor;
mod progress;
mod saver;
mod session;
mod stopwatch;

use std::borrow::Cow;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use towerctl_run::{
    Episode,
    checkpoint::{Evaluation, Score},
    replays::Replay,
};

use self::saver::{Snapshot, largest_weight};
use crate::{Adam, Weights};

pub use launch::{Setup, catching_panics, launch};
pub use monitor::WorkerPool;
pub use session::{Interrupted, Session};

pub trait Algorithm {
    /// All that the next update depends on, apart from the weights and the optimizer.
    type State: Serialize + DeserializeOwned + 'static;

    /// One update. It calls [`Session::poll`] between game steps and between minibatches.
    fn update(&mut self, session: &mut Session) -> Result<Report>;

    /// How many updates lie between tests, for an algorithm that has a test set.
    fn test_every(&self) -> Option<u64> {
        None
    }

    /// Adds the results on the test set to `report`. It must leave the state as it is.
    fn test(&mut self, _session: &mut Session, _report: &mut Report) -> Result<()> {
        Ok(())
    }

    /// What the job has found, in a line. Asked once, when a stop rule holds.
    fn conclude(&mut self, _session: &mut Session) -> Result<Option<String>> {
        Ok(None)
    }

    fn state(&self) -> Self::State;

    /// The network that is being trained, if there is one.
    fn trained(&self) -> Option<(&Weights, &Adam)> {
        None
    }

    /// A second network that is trained against the first, and is of no use without the job.
    fn adversary(&self) -> Option<(&Weights, &Adam)> {
        None
    }

    /// Further files for its checkpoints.
    fn attachments(&self) -> Vec<Attachment> {
        Vec::new()
    }

    /// The metrics that best tell whether it is learning, the headline first.
    fn featured(&self) -> &'static [&'static str];
}

/// Asked for after every update, and encoded only if that update is saved.
pub struct Attachment {
    pub name: &'static str,
    pub encode: Box<dyn Fn() -> Result<Vec<u8>>>,
}

/// What one update produced. Nothing of it is written unless the update finishes.
#[derive(Default)]
pub struct Report {
    pub metrics: Vec<(Cow<'static, str>, f64)>,
    /// How many episodes stand behind each metric that is a mean over them.
    pub sample_sizes: Vec<(&'static str, usize)>,
    pub episodes: Vec<Episode>,
    pub replays: Vec<Replay>,
    pub score: Option<Score>,
    /// Of the weights after this update, which are then saved with it.
    pub evaluation: Option<Evaluation>,
    /// Frames played or trained on.
    pub frames: u64,
    /// From 0 to 1, for an algorithm with an end of its own. At 1 the job is done.
    pub completion: Option<f64>,
}

impl Report {
    pub fn add(&mut self, name: impl Into<Cow<'static, str>>, value: f64) {
        self.metrics.push((name.into(), value));
    }

    /// Adds nothing if there are no values.
    pub fn add_mean(
        &mut self,
        name: impl Into<Cow<'static, str>>,
        values: impl Iterator<Item = f64>,
    ) {
        let (count, total) =
            values.fold((0.0, 0.0), |(count, total), value| (count + 1.0, total + value));
        if count > 0.0 {
            self.add(name, total / count);
        }
    }

    /// Adds the metric by which checkpoints are ranked, and `stop.patience` is counted.
    pub fn add_test_loss(&mut self, value: f64) {
        self.add("test_loss", value);
        self.score = Some(Score { metric: "test_loss".into(), value, higher_is_better: false });
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.metrics.iter().find(|(found, _)| found == name).map(|&(_, value)| value)
    }
}

/// Updates until a stop rule holds, and returns the reason. Park and stop arrive as errors.
pub fn train<A: Algorithm>(mut algorithm: A, session: &mut Session) -> Result<String> {
    let first_size = algorithm.trained().map_or(0.0, |(weights, _)| largest_weight(weights));
    session.begin(algorithm.featured(), first_size)?;
    loop {
        if let Some(reason) = session.begin_update()? {
            session.save()?;
            let conclusion = algorithm.conclude(session)?;
            session.conclude(conclusion);
            return Ok(reason);
        }
        let mut report = algorithm.update(session)?;
        if report.frames > 0 {
            report.add("fps", report.frames as f64 / session.update_time().as_secs_f64());
        }
        // The last update is tested too, so that the final weights have a score.
        let is_due = |every| session.step().is_multiple_of(every) || session.ends_with(&report);
        let tested = algorithm.test_every().is_some_and(is_due);
        if tested {
            algorithm.test(session, &mut report)?;
            session.spent_on("testing");
        }
        session.finish_update(report, tested, Snapshot::of(&algorithm))?;
    }
}
