//! Steps and resets that run on threads of their own, so that a slow game holds up no other.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use anyhow::Result;

use super::{Interrupts, WorkerReply, worker::Worker};

type Finished = (Worker, thread::Result<Result<WorkerReply>>);

pub(super) struct PendingSteps {
    count: usize,
    sender: mpsc::Sender<Finished>,
    finished: mpsc::Receiver<Finished>,
    abandon: Arc<AtomicBool>,
}

impl PendingSteps {
    pub fn new(abandon: Arc<AtomicBool>) -> Self {
        let (sender, finished) = mpsc::channel();
        Self { count: 0, sender, finished, abandon }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// `pool` has a thread for each worker, so a call never waits for another.
    pub fn send(
        &mut self,
        pool: &rayon::ThreadPool,
        mut worker: Worker,
        call: impl FnOnce(&mut Worker) -> Result<WorkerReply> + Send + 'static,
    ) {
        let sender = self.sender.clone();
        pool.spawn(move || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| call(&mut worker)));
            sender.send((worker, outcome)).ok();
        });
        self.count += 1;
    }

    /// The finished calls, once half have finished or after a moment. The caller then runs its
    /// network on a batch worth having, while the other half plays.
    pub fn gather(&mut self) -> Vec<(Worker, Result<WorkerReply>)> {
        let deadline = Instant::now() + Interrupts::SLICE;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let next = |_| self.finished.recv_timeout(time_left()).ok();
        let mut back: Vec<_> = (0..self.count.div_ceil(2)).map_while(next).collect();
        back.extend(self.finished.try_iter());
        self.count -= back.len();
        let unwind = |(worker, outcome): Finished| {
            (worker, outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)))
        };
        back.into_iter().map(unwind).collect()
    }

    /// Abandons every call, and waits for its worker.
    pub fn abandon_all(&mut self) -> impl Iterator<Item = Worker> {
        self.abandon.store(true, Ordering::Relaxed);
        self.finished.iter().take(std::mem::take(&mut self.count)).map(|(worker, _)| worker)
    }
}
