//! The games that a job plays side by side, and their replacement when one fails.

mod instance;
mod interrupts;
mod monitor;
mod pending;
mod single;
mod trail;
mod worker;

use std::sync::{Arc, atomic::AtomicBool};

use crate::settings::Env;
use anyhow::{Context, Result, ensure};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use serde::{Deserialize, Serialize};
use towerctl_run::{Episode, RunDir, replays::Replay};

pub use self::interrupts::Abandoned;
pub(crate) use self::interrupts::Interrupts;
pub use self::monitor::WorkerMonitor;
pub use self::single::SingleGame;
use self::{
    instance::Source,
    pending::PendingSteps,
    worker::{SavedGame, Worker},
};
use crate::{Action, Observation, Step, Tower};

/// Where an episode begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub seed: u32,
    pub floor: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkerReply {
    /// The first frame of an episode that [`Workers::reset`] did not wait for.
    Began(Observation),
    Stepped(Step),
    /// The worker was replaced. Its episode stops here without having ended.
    Cut,
}

/// The whole state of the built-in towers. Unity's games cannot be saved, so theirs is empty.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedGames(Vec<Option<SavedGame>>);

/// Dropping it ends every process that it started.
pub struct Workers {
    /// Those without a pending step. Built-in towers never have one, so theirs stay in order.
    workers: Vec<Worker>,
    pending: PendingSteps,
    source: Arc<Source>,
    pool: ThreadPool,
    monitor: WorkerMonitor,
}

impl Workers {
    /// Launches one game, so that a game that cannot run is tried once and not by every worker.
    /// The others are launched by their first [`Self::reset`].
    ///
    /// Once `abandon` is set, this and every later wait fails with [`Abandoned`].
    pub fn launch(
        env: &Env,
        run: &RunDir,
        threads: usize,
        abandon: Arc<AtomicBool>,
    ) -> Result<Self> {
        let source = Arc::new(Source::new(env, &run.workers_dir())?);
        let threads = match *source {
            Source::Builtin(_) => threads.min(env.workers),
            // These threads only wait, each with its own deadline.
            Source::Unity(_) => env.workers,
        };
        let pool = ThreadPoolBuilder::new().num_threads(threads.max(1)).build()?;
        let monitor = WorkerMonitor::new(env.workers);
        let worker = |id| Worker::new(id, &source, run, &monitor, &abandon);
        let mut workers: Vec<_> = (0..env.workers).map(worker).collect();
        if let Some(first) = workers.first_mut() {
            first.launch()?;
            first.report_caveats();
        }
        Ok(Self { workers, pending: PendingSteps::new(abandon), source, pool, monitor })
    }

    /// Begins an episode, replacing the worker's game while that fails. A start on which several
    /// games fail gives a black frame, and its first step is a cut.
    ///
    /// Unity's game is not waited for: its first frame comes from [`Self::step`].
    pub fn reset(&mut self, worker: usize, start: Start) -> Result<Option<Observation>> {
        self.monitor.set_idle(worker, false);
        if let Source::Builtin(_) = *self.source {
            return self.workers[worker].reset(start).map(Some);
        }
        self.send(worker, move |worker| worker.reset(start).map(WorkerReply::Began))?;
        Ok(None)
    }

    /// The worker has nothing to play. Until its next reset it is not listed, so that nobody takes
    /// its silence for a fault.
    pub fn set_idle(&self, worker: usize) {
        self.monitor.set_idle(worker, true);
    }

    /// Gives each worker its action, if it has one, and returns the outcomes that are in, by
    /// worker. After an end or a cut, reset the worker.
    ///
    /// Built-in towers all answer at once. Unity's games each go at their own pace, so an outcome
    /// may come from a later call, and until then its worker takes no action.
    pub fn step(&mut self, actions: &[Option<Action>]) -> Result<Vec<Option<WorkerReply>>> {
        let count = self.workers.len() + self.pending.len();
        ensure!(actions.len() == count, "{} actions for {count} workers", actions.len());
        if let Source::Builtin(_) = *self.source {
            let step = |worker: &mut Worker| actions[worker.id()].map(|action| worker.step(action));
            let outcomes = map_workers(&mut self.workers, &self.pool, step);
            return outcomes.into_iter().map(Option::transpose).collect();
        }
        for (worker, &action) in actions.iter().enumerate() {
            if let Some(action) = action {
                self.send(worker, move |worker| worker.step(action))?;
            }
        }
        let mut outcomes = vec![None; count];
        for (worker, outcome) in self.pending.gather() {
            outcomes[worker.id()] = Some(outcome?);
            self.workers.push(worker);
        }
        Ok(outcomes)
    }

    fn send(
        &mut self,
        id: usize,
        call: impl FnOnce(&mut Worker) -> Result<WorkerReply> + Send + 'static,
    ) -> Result<()> {
        let index = self.workers.iter().position(|worker| worker.id() == id);
        let index = index.with_context(|| format!("worker {id} has yet to answer"))?;
        self.pending.send(&self.pool, self.workers.swap_remove(index), call);
        Ok(())
    }

    /// Whether some game has yet to answer.
    pub fn is_busy(&self) -> bool {
        self.pending.len() > 0
    }

    /// Of an episode that has just ended or is broken off, until its worker's next reset.
    pub fn replay(&self, episode: &Episode) -> Option<Replay> {
        self.workers.iter().find(|worker| worker.id() == episode.worker)?.replay(episode)
    }

    pub fn save(&self) -> SavedGames {
        match *self.source {
            Source::Builtin(_) => SavedGames(self.workers.iter().map(Worker::save).collect()),
            Source::Unity(_) => SavedGames::default(),
        }
    }

    /// `false` if the saved episodes cannot go on, and every worker needs a reset.
    pub fn restore(&mut self, SavedGames(games): SavedGames) -> bool {
        let fits = matches!(*self.source, Source::Builtin(_)) && games.len() == self.workers.len();
        if fits {
            self.workers.iter_mut().zip(games).for_each(|(worker, game)| worker.restore(game));
        }
        fits
    }

    /// `None` for a Unity game, and before the first reset.
    pub fn tower(&self, worker: usize) -> Option<&Tower> {
        self.workers.get(worker)?.tower()
    }

    pub fn monitor(&self) -> WorkerMonitor {
        self.monitor.clone()
    }
}

impl Drop for Workers {
    /// Side by side, as each game is given a moment to quit by itself.
    fn drop(&mut self) {
        self.workers.extend(self.pending.abandon_all());
        map_workers(&mut self.workers, &self.pool, Worker::close);
    }
}

/// The result of `work` for each worker, in order.
fn map_workers<T: Send>(
    workers: &mut [Worker],
    pool: &ThreadPool,
    work: impl Fn(&mut Worker) -> T + Sync,
) -> Vec<T> {
    match pool.current_num_threads() {
        1 => workers.iter_mut().map(work).collect(),
        _ => pool.install(|| workers.par_iter_mut().with_max_len(1).map(&work).collect()),
    }
}
