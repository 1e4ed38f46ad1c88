//! The thread that keeps a job in touch with its run directory while the main thread computes.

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
use towerctl_run::{
    Activity, Control, FolderWatch, Kind, Request, RunDir, Settings, Status, Wanted, alert::Alert,
    files::Durability, settings::Guards,
};
use towerctl_tower::WorkerMonitor;

use super::guards::{self, Latch};

/// How often control.json is read when no event announces a change.
const POLL: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// What the two threads share.
pub(super) struct Board {
    pub control: Control,
    pub status: Status,
    /// Why the job must park although nobody asked it to.
    pub emergency: Option<String>,
    pub workers: Option<WorkerMonitor>,
    /// The worker whose frames someone is looking at, and when they last asked.
    pub watched: Option<(usize, Instant)>,
    /// When an update last finished or a pause last ended.
    pub last_progress: Instant,
    alerts: Vec<JoinHandle<()>>,
}

pub(super) struct Link {
    run: RunDir,
    kind: Kind,
    guards: Guards,
    board: Mutex<Board>,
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
    pub link: Arc<Link>,
    wake: mpsc::Sender<Wake>,
    thread: JoinHandle<()>,
}

impl Link {
    pub fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wait_for_control(&self) {
        drop(self.control_changed.wait_timeout(self.board(), POLL));
    }

    /// Returns at once: the user's command may be slow.
    pub fn raise(&self, alert: Alert) {
        eprintln!("alert: {alert}");
        let (run, guards) = (self.run.clone(), self.guards.clone());
        let mut board = self.board();
        let step = board.status.step;
        board.alerts.retain(|thread| !thread.is_finished());
        board.alerts.push(thread::spawn(move || {
            if let Err(error) = alert.raise(&run, &guards, step) {
                eprintln!("{error:#}");
            }
        }));
    }

    /// Requests that cannot wait for the main thread, which a hung game may be holding.
    fn read_control(&self, served: &mut u64) {
        // A failed read leaves the last orders standing, and the next poll tries again.
        let Ok(control) = self.run.read_control() else { return };
        let mut board = self.board();
        for numbered in &control.requests {
            if numbered.number > *served {
                *served = numbered.number;
                match (&numbered.request, &board.workers) {
                    (Request::RestartWorker { id }, Some(workers)) => workers.restart(*id),
                    (Request::Frames { worker }, _) => {
                        board.watched = Some((*worker, Instant::now()));
                    }
                    _ => {}
                }
            }
        }
        if matches!(control.wanted, Wanted::Parked | Wanted::Stopped) {
            self.abandon.store(true, Ordering::Relaxed);
        }
        board.control = control;
        self.control_changed.notify_all();
    }

    fn park_because(&self, reason: String) {
        self.board().emergency.get_or_insert(reason);
        self.abandon.store(true, Ordering::Relaxed);
        self.control_changed.notify_all();
    }

    fn check_health(&self, latch: &mut Latch) {
        let board = self.board();
        let silence =
            (board.status.activity != Activity::Paused).then(|| board.last_progress.elapsed());
        drop(board);
        let stall = silence.and_then(|silence| guards::stall(&self.guards, silence));
        let low_disk =
            self.run.free_bytes(self.kind).and_then(|free| guards::low_disk(&self.guards, free));
        if let Some(alert) = &low_disk {
            self.park_because(alert.text.clone());
        }
        latch.fresh([stall, low_disk]).into_iter().for_each(|alert| self.raise(alert));
    }

    fn publish(&self, durability: Durability) -> Result<()> {
        let board = self.board();
        let (mut status, workers) = (board.status.clone(), board.workers.clone());
        drop(board);
        status.heartbeat = chrono::Utc::now();
        status.workers = workers.map(|workers| workers.statuses()).unwrap_or_default();
        self.run.write_status(&status, durability)
    }

    fn watch(&self, wakes: &mpsc::Receiver<Wake>, terminated: &AtomicBool, mut served: u64) {
        let (mut last_heartbeat, mut latch) = (None::<Instant>, Latch::default());
        loop {
            self.read_control(&mut served);
            if terminated.load(Ordering::Relaxed) {
                self.park_because("the process was asked to terminate".to_owned());
            }
            if last_heartbeat.is_none_or(|last| last.elapsed() >= HEARTBEAT) {
                last_heartbeat = Some(Instant::now());
                self.check_health(&mut latch);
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
        let board = Board {
            control: run.read_control()?,
            status,
            emergency: None,
            workers: None,
            watched: None,
            last_progress: Instant::now(),
            alerts: Vec::new(),
        };
        let link = Arc::new(Link {
            run: run.clone(),
            kind: settings.kind(),
            guards: settings.shared.guards.clone(),
            board: Mutex::new(board),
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
        let shared = Arc::clone(&link);
        let thread = thread::spawn(move || {
            let _folder = folder;
            shared.watch(&wakes, &terminated, served);
        });
        Ok(Self { link, wake, thread })
    }

    /// Changes the status, and publishes it ahead of the next heartbeat.
    pub fn announce(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.link.board().status);
        self.wake.send(Wake::Publish).ok();
    }

    /// Waits for the alerts to be delivered, then writes the job's last status.
    pub fn finish(self, change: impl FnOnce(&mut Status)) -> Result<()> {
        self.wake.send(Wake::Finish).ok();
        self.thread.join().ok();
        let alerts = std::mem::take(&mut self.link.board().alerts);
        for alert in alerts {
            alert.join().ok();
        }
        let mut board = self.link.board();
        board.workers = None;
        change(&mut board.status);
        drop(board);
        self.link.publish(Durability::Synced)
    }
}
