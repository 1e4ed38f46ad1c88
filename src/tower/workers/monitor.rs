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
    gauges: Arc<[Gauge]>,
    job_step: Arc<AtomicU64>,
}

struct Gauge {
    reading: Mutex<Reading>,
    restart: Arc<AtomicBool>,
}

pub(super) struct Reading {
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
        let gauge = |id| {
            let status = WorkerStatus { id, ..WorkerStatus::default() };
            let reading =
                Reading { status, is_idle: true, created: now, last_step: now, recent_steps: 0.0 };
            Gauge { reading: Mutex::new(reading), restart: Arc::default() }
        };
        Self { gauges: (0..workers).map(gauge).collect(), job_step: Arc::default() }
    }

    /// Of the workers that have something to play.
    pub fn statuses(&self) -> Vec<WorkerStatus> {
        let readings = (0..self.gauges.len()).map(|worker| self.reading(worker));
        readings.filter(|it| !it.is_idle).map(|it| it.at(Instant::now())).collect()
    }

    /// Cuts the worker's current or next step and replaces its game. An unknown worker is ignored.
    pub fn restart(&self, worker: usize) {
        if let Some(gauge) = self.gauges.get(worker) {
            gauge.restart.store(true, Ordering::Relaxed);
        }
    }

    /// The step that the workers' events carry from now on.
    pub fn set_step(&self, step: u64) {
        self.job_step.store(step, Ordering::Relaxed);
    }

    pub(super) fn set_idle(&self, worker: usize, is_idle: bool) {
        let mut reading = self.reading(worker);
        // Time without work is not silence.
        if reading.is_idle && !is_idle {
            reading.created = Instant::now();
            reading.last_step = reading.created;
            reading.recent_steps = 0.0;
        }
        reading.is_idle = is_idle;
    }

    pub(super) fn job_step(&self) -> u64 {
        self.job_step.load(Ordering::Relaxed)
    }

    pub(super) fn restart_flag(&self, worker: usize) -> Arc<AtomicBool> {
        Arc::clone(&self.gauges[worker].restart)
    }

    pub(super) fn reading(&self, worker: usize) -> MutexGuard<'_, Reading> {
        self.gauges[worker].reading.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reading {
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
        let mut reading = monitor.reading(0);
        let born = reading.created;
        (1..=100).for_each(|step| reading.count_step(born + Duration::from_millis(10 * step)));

        assert!((reading.at(born + Duration::from_secs(1)).steps_per_second - 100.0).abs() < 1.0);
        let later = reading.at(born + Duration::from_secs(61));
        assert!(later.steps_per_second < 0.1 && later.seconds_since_step == 60.0, "{later:?}");
    }
}
