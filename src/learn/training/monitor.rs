//! The thread that reads control requests and writes heartbeats while the main thread computes.

use std::{
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use towerctl_kinds::Settings;
use towerctl_run::{
    Activity, Control, FolderWatch, Request, RunDir, Status, Wanted, WorkerStatus, alert::Alert,
    files::Durability, settings::Guards,
};

use super::guards::{self, ActiveAlerts};

/// How often control.json is read when no event announces a change.
const POLL: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// A job's environments, as the monitor's thread sees them. No call may wait for one of them.
pub trait WorkerPool: Send + Sync {
    fn statuses(&self) -> Vec<WorkerStatus>;
    fn restart(&self, worker: usize);
    /// The step that the workers' events carry from now on.
    fn set_step(&self, step: u64);
}

/// What the two threads share.
pub(super) struct MonitorState {
    pub control: Control,
    pub status: Status,
    /// Why the job must park although nobody asked it to.
    pub emergency: Option<String>,
    pub workers: Option<Arc<dyn WorkerPool>>,
    /// The worker whose frames someone is looking at, and when they last asked.
    pub watched: Option<(usize, Instant)>,
    /// When an update last finished or a pause last ended.
    pub last_progress: Instant,
    alerts: Vec<JoinHandle<()>>,
}

pub(super) struct MonitorHandle {
    run: RunDir,
    settings: Settings,
    guards: Guards,
    state: Mutex<MonitorState>,
    control_changed: Condvar,
    /// Set when the job is to exit, so that no wait for a game delays that.
    pub abandon: Arc<AtomicBool>,
}

enum Wake {
    Control,
    Publish,
    Finish,
}

pub(super) struct Monitor {
    pub handle: Arc<MonitorHandle>,
    wake: mpsc::Sender<Wake>,
    thread: JoinHandle<()>,
}

impl MonitorHandle {
    pub fn state(&self) -> MutexGuard<'_, MonitorState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wait_for_control(&self) {
        drop(self.control_changed.wait_timeout(self.state(), POLL));
    }

    /// Returns at once: the user's command may be slow.
    pub fn raise(&self, alert: Alert) {
        eprintln!("alert: {alert}");
        let run = self.run.clone();
        let guards = self.guards.clone();
        let mut state = self.state();
        let step = state.status.step;
        state.alerts.retain(|thread| !thread.is_finished());
        state.alerts.push(thread::spawn(move || {
            if let Err(error) = alert.raise(&run, &guards, step) {
                eprintln!("{error:#}");
            }
        }));
    }

    /// Requests that cannot wait for the main thread, which a hung game may be holding.
    fn read_control(&self, served: &mut u64) {
        // A failed read keeps the last control state, and the next poll tries again.
        let Ok(control) = self.run.read_control() else { return };
        let mut state = self.state();
        for numbered in &control.requests {
            if numbered.number > *served {
                *served = numbered.number;
                match (&numbered.request, &state.workers) {
                    (Request::RestartWorker { id }, Some(workers)) => workers.restart(*id),
                    (Request::Frames { worker }, _) => {
                        state.watched = Some((*worker, Instant::now()));
                    }
                    _ => {}
                }
            }
        }
        if matches!(control.wanted, Wanted::Parked | Wanted::Stopped) {
            self.abandon.store(true, Ordering::Relaxed);
        }
        state.control = control;
        self.control_changed.notify_all();
    }

    fn park_because(&self, reason: String) {
        self.state().emergency.get_or_insert(reason);
        self.abandon.store(true, Ordering::Relaxed);
        self.control_changed.notify_all();
    }

    fn check_health(&self, alerts: &mut ActiveAlerts) {
        let state = self.state();
        let silence =
            (state.status.activity != Activity::Paused).then(|| state.last_progress.elapsed());
        drop(state);
        let stall = silence.and_then(|silence| guards::stall(&self.guards, silence));
        let low_disk = self
            .settings
            .free_bytes(&self.run)
            .and_then(|free| guards::low_disk(&self.guards, free));
        if let Some(alert) = &low_disk {
            self.park_because(alert.text.clone());
        }
        alerts.newly_raised([stall, low_disk]).into_iter().for_each(|alert| self.raise(alert));
    }

    fn publish(&self, durability: Durability) -> Result<()> {
        let state = self.state();
        let mut status = state.status.clone();
        let workers = state.workers.clone();
        drop(state);
        status.heartbeat = chrono::Utc::now();
        status.workers = workers.map(|workers| workers.statuses()).unwrap_or_default();
        self.run.write_status(&status, durability)
    }

    fn watch(&self, wakes: &mpsc::Receiver<Wake>, terminated: &AtomicBool, mut served: u64) {
        let mut last_heartbeat = None::<Instant>;
        let mut alerts = ActiveAlerts::default();
        loop {
            self.read_control(&mut served);
            if terminated.load(Ordering::Relaxed) {
                self.park_because("the process was asked to terminate".to_owned());
            }
            if last_heartbeat.is_none_or(|last| last.elapsed() >= HEARTBEAT) {
                last_heartbeat = Some(Instant::now());
                self.check_health(&mut alerts);
                // A missed heartbeat shows as old data, and is no reason to stop training.
                self.publish(Durability::Cached).ok();
            }
            match wakes.recv_timeout(POLL) {
                Ok(Wake::Finish) => return,
                Ok(Wake::Publish) => last_heartbeat = None,
                Ok(Wake::Control) | Err(_) => {}
            }
        }
    }
}

impl Monitor {
    pub fn start(run: &RunDir, settings: &Settings, status: Status) -> Result<Self> {
        let terminated = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register(signal, Arc::clone(&terminated))?;
        }
        // Once caught, this no longer kills, and a file size limit reads as a full disk.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        let served = status.met;
        let state = MonitorState {
            control: run.read_control()?,
            status,
            emergency: None,
            workers: None,
            watched: None,
            last_progress: Instant::now(),
            alerts: Vec::new(),
        };
        let handle = Arc::new(MonitorHandle {
            run: run.clone(),
            settings: settings.clone(),
            guards: settings.shared.guards.clone(),
            state: Mutex::new(state),
            control_changed: Condvar::new(),
            abandon: Arc::default(),
        });

        let (wake, wakes) = mpsc::channel();
        let on_change = wake.clone();
        let mut folder = FolderWatch::new(move |path| {
            if path.ends_with("control.json") {
                on_change.send(Wake::Control).ok();
            }
        });
        folder.add(run.path());
        let shared = Arc::clone(&handle);
        let thread = thread::spawn(move || {
            let _folder = folder;
            shared.watch(&wakes, &terminated, served);
        });
        Ok(Self { handle, wake, thread })
    }

    /// Changes the status, and publishes it ahead of the next heartbeat.
    pub fn announce(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.handle.state().status);
        self.wake.send(Wake::Publish).ok();
    }

    /// Waits for the alerts to be delivered, then writes the job's last status.
    pub fn finish(self, change: impl FnOnce(&mut Status)) -> Result<()> {
        self.wake.send(Wake::Finish).ok();
        self.thread.join().ok();
        let alerts = std::mem::take(&mut self.handle.state().alerts);
        for alert in alerts {
            alert.join().ok();
        }
        let mut state = self.handle.state();
        state.workers = None;
        change(&mut state.status);
        drop(state);
        self.handle.publish(Durability::Synced)
    }
}
