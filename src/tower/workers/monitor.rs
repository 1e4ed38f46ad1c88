//! The workers as other threads see them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use towerctl_run::WorkerStatus;

/// Seconds over which a worker's speed is averaged.
const SPEED_WINDOW: f64 = 10.0;

/// Never waits for a game, however long a step takes.
#[derive(Clone)]
pub struct WorkerMonitor {
    handles: Arc<[WorkerHandle]>,
    job_step: Arc<AtomicU64>,
}

struct WorkerHandle {
    stats: Mutex<WorkerStats>,
    restart: Arc<AtomicBool>,
}

pub(super) struct WorkerStats {
    pub status: WorkerStatus,
    is_idle: bool,
    created: Instant,
    last_step: Instant,
    /// Steps up to `last_step`, each faded by its age.
    recent_steps: f64,
}

impl WorkerMonitor {
    pub(super) fn new(workers: usize) -> Self {
        let now = Instant::now();
        let handle = |id| {
            let status = WorkerStatus { id, ..WorkerStatus::default() };
            let stats = WorkerStats {
                status,
                is_idle: true,
                created: now,
                last_step: now,
                recent_steps: 0.0,
            };
            WorkerHandle { stats: Mutex::new(stats), restart: Arc::default() }
        };
        Self { handles: (0..workers).map(handle).collect(), job_step: Arc::default() }
    }

    /// Of the workers that have something to play.
    pub fn statuses(&self) -> Vec<WorkerStatus> {
        let all = (0..self.handles.len()).map(|worker| self.stats(worker));
        all.filter(|it| !it.is_idle).map(|it| it.at(Instant::now())).collect()
    }

    /// Cuts the worker's current or next step and replaces its game. An unknown worker is ignored.
    pub fn restart(&self, worker: usize) {
        if let Some(handle) = self.handles.get(worker) {
            handle.restart.store(true, Ordering::Relaxed);
        }
    }

    /// The step that the workers' events carry from now on.
    pub fn set_step(&self, step: u64) {
        self.job_step.store(step, Ordering::Relaxed);
    }

    pub(super) fn set_idle(&self, worker: usize, is_idle: bool) {
        let mut stats = self.stats(worker);
        // Idle time must not count as time since the last step.
        if stats.is_idle && !is_idle {
            stats.created = Instant::now();
            stats.last_step = stats.created;
            stats.recent_steps = 0.0;
        }
        stats.is_idle = is_idle;
    }

    pub(super) fn job_step(&self) -> u64 {
        self.job_step.load(Ordering::Relaxed)
    }

    pub(super) fn restart_flag(&self, worker: usize) -> Arc<AtomicBool> {
        Arc::clone(&self.handles[worker].restart)
    }

    pub(super) fn stats(&self, worker: usize) -> MutexGuard<'_, WorkerStats> {
        self.handles[worker].stats.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl WorkerStats {
    pub fn count_step(&mut self, now: Instant) {
        self.recent_steps = self.recent_steps * fade(self.last_step, now) + 1.0;
        self.last_step = now;
    }

    fn at(&self, now: Instant) -> WorkerStatus {
        // A young worker has had only part of the window to step in.
        let recent_seconds = SPEED_WINDOW * (1.0 - fade(self.created, now));
        let recent_steps = self.recent_steps * fade(self.last_step, now);
        WorkerStatus {
            steps_per_second: recent_steps / recent_seconds.max(1e-3),
            seconds_since_step: (now - self.last_step).as_secs_f64(),
            ..self.status.clone()
        }
    }
}

fn fade(then: Instant, now: Instant) -> f64 {
    (-(now - then).as_secs_f64() / SPEED_WINDOW).exp()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn speed_is_right_from_the_first_second_and_falls_in_silence() {
        let monitor = WorkerMonitor::new(1);
        let mut stats = monitor.stats(0);
        let born = stats.created;
        (1..=100).for_each(|step| stats.count_step(born + Duration::from_millis(10 * step)));

        assert!((stats.at(born + Duration::from_secs(1)).steps_per_second - 100.0).abs() < 1.0);
        let later = stats.at(born + Duration::from_secs(61));
        assert!(later.steps_per_second < 0.1 && later.seconds_since_step == 60.0, "{later:?}");
    }
}
