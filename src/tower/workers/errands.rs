//! Workers that are away on threads of their own, so that a slow game holds up no other.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use anyhow::Result;

use super::{Interrupts, Outcome, worker::Worker};

type Answer = (Worker, thread::Result<Result<Outcome>>);

pub(super) struct Errands {
    away: usize,
    sender: mpsc::Sender<Answer>,
    answers: mpsc::Receiver<Answer>,
    abandon: Arc<AtomicBool>,
}

impl Errands {
    pub fn new(abandon: Arc<AtomicBool>) -> Self {
        let (sender, answers) = mpsc::channel();
        Self { away: 0, sender, answers, abandon }
    }

    pub fn len(&self) -> usize {
        self.away
    }

    pub fn send(
        &mut self,
        mut worker: Worker,
        errand: impl FnOnce(&mut Worker) -> Result<Outcome> + Send + 'static,
    ) {
        let sender = self.sender.clone();
        thread::spawn(move || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| errand(&mut worker)));
            sender.send((worker, outcome)).ok();
        });
        self.away += 1;
    }

    /// Those that are back once half of them are, or after a moment. The caller then runs its
    /// network on a batch worth having, while the other half plays.
    pub fn gather(&mut self) -> Vec<(Worker, Result<Outcome>)> {
        let deadline = Instant::now() + Interrupts::SLICE;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let next = |_| self.answers.recv_timeout(time_left()).ok();
        let mut back: Vec<_> = (0..self.away.div_ceil(2)).map_while(next).collect();
        back.extend(self.answers.try_iter());
        self.away -= back.len();
        let unwind = |(worker, outcome): Answer| {
            (worker, outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)))
        };
        back.into_iter().map(unwind).collect()
    }

    /// Abandons every errand, and waits for its worker.
    pub fn recall(&mut self) -> impl Iterator<Item = Worker> {
        self.abandon.store(true, Ordering::Relaxed);
        self.answers.iter().take(std::mem::take(&mut self.away)).map(|(worker, _)| worker)
    }
}
