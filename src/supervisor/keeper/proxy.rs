//! Stands in for a user's command toward the run directory, as the trainer does for itself:
//! obeys `control.json` with signals, and writes `status.json` and events.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::Result;
use bytesize::ByteSize;
use towerctl_curves::sources::WHAT_IS_READ;
use towerctl_kinds::{ExecTask, RunFile, adjust};
use towerctl_run::{
    Activity, EventKind, Exit, Failure, NumberedRequest, Request, RunDir, SettingValue, Status,
    TensorBoard, Wanted, alert::Alert, files, files::Durability, jsonl::Appender, settings::Shared,
};

use super::{Gauges, exception, metrics::Metrics, printed::PrintedCurves, tree::Tree};
use crate::{process::describe_exit, shutdown::Shutdown};

pub struct Proxy {
    run: RunDir,
    settings: Shared,
    task: ExecTask,
    status: Status,
    metrics: Metrics,
    gauges: Arc<Gauges>,
    /// Of the status's step, the part that only joins this launch's lines to earlier ones.
    carried_steps: u64,
    looked: Instant,
    /// What the job will be called once the signal that it was sent has ended it.
    ending: Option<Activity>,
    quiet: Quiet,
}

/// How long the program has neither printed nor logged, pauses left out.
#[derive(Default)]
struct Quiet {
    /// The bytes of its output and of its metrics when they last grew.
    bytes: u64,
    time: Duration,
    is_reported: bool,
}

impl Proxy {
    pub fn new(
        run: &RunDir,
        file: &RunFile,
        task: &ExecTask,
        printed: &PrintedCurves,
        gauges: Arc<Gauges>,
    ) -> Self {
        let status = run.read_status().ok().flatten().unwrap_or_default();
        let mirror = || TensorBoard::begin(&run.tensorboard_dir(), status.step).ok();
        gauges.step.store(status.step, Relaxed);
        Self {
            run: run.clone(),
            settings: file.settings.shared.clone(),
            task: task.clone(),
            metrics: Metrics::new(run, file.settings.shared.tensorboard.then(mirror).flatten()),
            status,
            gauges,
            carried_steps: printed.carried_steps(),
            looked: Instant::now(),
            ending: None,
            quiet: Quiet::default(),
        }
    }

    /// Since it last followed the job.
    pub fn idle(&self) -> Duration {
        self.looked.elapsed()
    }

    pub fn follow(&mut self, tree: &mut Tree) {
        let elapsed = std::mem::replace(&mut self.looked, Instant::now()).elapsed();
        if self.status.activity == Activity::Running {
            self.status.active_seconds += elapsed.as_secs_f64();
            self.quiet.time += elapsed;
        }
        self.read_metrics();
        if self.ending.is_none() {
            self.obey(tree);
            self.check_limits(tree);
            self.check_stall();
        }
        self.status.pid = tree.child_pid();
        self.publish();
    }

    pub fn end(&mut self, ending: Activity, tree: &mut Tree) {
        self.ending.get_or_insert(ending);
        tree.shut_down(self.task.stop_signal, self.task.stop_grace);
    }

    /// Once nothing writes to the metrics any more.
    pub fn read_to_the_end(&mut self) {
        // The program's last line is whole, even without its newline.
        if self.run.metrics_path().exists() {
            Appender::open(&self.run.metrics_path()).ok();
        }
        self.read_metrics();
        self.metrics.settle(&self.run);
        self.describe();
        if self.metrics.latest.is_empty() && self.gauges.output_bytes.load(Relaxed) > 0 {
            self.record(EventKind::Note, &format!("it gave no curves. {WHAT_IS_READ}"));
        }
    }

    /// Returns the job's last status.
    pub fn finish(mut self, exit: &Exit, tree: &Tree) -> Status {
        if let Some(trouble) = self.ending.and(tree.shutdown()).and_then(Shutdown::trouble) {
            let text = format!("asked to end, the program {trouble}, so it may not have saved");
            self.status.farewell = Some(text.clone());
            self.alert("bad_exit", text);
        }
        match self.ending.or((exit.code == Some(0)).then_some(Activity::Done)) {
            Some(Activity::Parked) => {
                let text = "parked: its processes were ended, and resume runs the command again";
                self.enter(Activity::Parked, EventKind::Parked, text);
            }
            Some(Activity::Stopped) => self.enter(Activity::Stopped, EventKind::Stopped, "stopped"),
            Some(_) => self.enter(Activity::Done, EventKind::Done, "done"),
            None => {
                let output = self.gauges.output_bytes.load(Relaxed);
                let exception = exception::last_in(&self.run.output_path(), output);
                let cause = exception.map(|line| format!(": {line}")).unwrap_or_default();
                let message = format!("{}{cause}", describe_exit(exit));
                self.status.activity = Activity::Failed;
                self.status.failure = Some(Failure { message, retry: true });
            }
        }
        Status { heartbeat: chrono::Utc::now(), ..self.status }
    }

    fn obey(&mut self, tree: &mut Tree) {
        let Ok(control) = self.run.read_control() else { return };
        for NumberedRequest { number, request } in control.requests {
            if let Request::Adjust { key, value } = request
                && number > self.status.met
                // On a full disk it is tried again.
                && self.adjust(&key, &value).is_ok()
            {
                self.status.met = number;
            }
        }
        match (control.wanted, self.status.activity) {
            (Wanted::Parked, _) => self.end(Activity::Parked, tree),
            (Wanted::Stopped, _) => self.end(Activity::Stopped, tree),
            (Wanted::Paused, Activity::Paused) => {}
            (Wanted::Paused, _) => {
                tree.freeze();
                self.enter(Activity::Paused, EventKind::Paused, "paused: its processes are frozen");
            }
            (Wanted::Running, Activity::Paused) => {
                tree.thaw();
                self.enter(Activity::Running, EventKind::Unpaused, "its processes run again");
            }
            (Wanted::Running, _) => self.status.activity = Activity::Running,
        }
    }

    fn adjust(&mut self, key: &str, value: &SettingValue) -> Result<()> {
        let mut file = RunFile::read(&self.run)?;
        let event = adjust(&self.run, &mut file, key, value, self.status.elapsed())?;
        self.settings.stop = file.settings.shared.stop;
        self.run.record(&event)
    }

    fn check_limits(&mut self, tree: &mut Tree) {
        let stop = &self.settings.stop;
        let status = &self.status;
        let by_time = stop.time.map(|limit| status.active_seconds / limit.as_secs_f64());
        let latest = &self.metrics.latest;
        let carried = if latest.is_only_printed() { self.carried_steps } else { 0 };
        let step = latest.step_of_launch().unwrap_or(0).saturating_sub(carried);
        let by_steps = stop.updates.map(|limit| step as f64 / limit as f64);
        self.status.progress = by_time.into_iter().chain(by_steps).reduce(f64::max);
        if self.status.progress.is_some_and(|progress| progress >= 1.0) {
            self.status.progress = Some(1.0);
            self.end(Activity::Done, tree);
        }
        if let Some(floor) = self.settings.guards.disk_bytes
            && let Some(free) = files::free_bytes(self.run.path()).ok()
            && free < floor
        {
            self.end(Activity::Parked, tree);
            let (free, floor) = (ByteSize(free).display().si(), ByteSize(floor).display().si());
            let text = format!("{free} of disk is left, below {floor}, so the job parks");
            self.status.farewell = Some(text.clone());
            self.alert("low_disk", text);
        }
    }

    fn check_stall(&mut self) {
        let bytes = self.gauges.output_bytes.load(Relaxed) + self.metrics.bytes_read();
        if bytes != self.quiet.bytes {
            self.quiet = Quiet { bytes, ..Quiet::default() };
        } else if let Some(limit) = self.settings.guards.stall.filter(|&it| self.quiet.time >= it)
            && !std::mem::replace(&mut self.quiet.is_reported, true)
        {
            let limit = humantime::format_duration(limit);
            self.alert("stall", format!("the program has neither printed nor logged for {limit}"));
        }
    }

    fn read_metrics(&mut self) {
        let before = self.metrics.bytes_read();
        let findings = self.metrics.read();
        if self.metrics.bytes_read() != before {
            self.describe();
        }
        if let Some(text) = findings.warning {
            self.record(EventKind::Warning, &text);
        }
        for text in findings.diverged {
            self.alert("non_finite", text);
        }
    }

    fn describe(&mut self) {
        self.metrics.latest.describe(&mut self.status, self.task.curves.headline.as_deref());
        self.gauges.step.store(self.status.step, Relaxed);
    }

    /// Writes fail on a full disk, which must not end a command that may not even use this disk.
    fn publish(&mut self) {
        self.status.heartbeat = chrono::Utc::now();
        self.run.write_status(&self.status, Durability::Cached).ok();
    }

    fn enter(&mut self, activity: Activity, kind: EventKind, text: &str) {
        self.status.activity = activity;
        self.record(kind, text);
    }

    fn record(&self, kind: EventKind, text: &str) {
        self.gauges.record(&self.run, kind, text);
    }

    fn alert(&self, rule: &'static str, text: String) {
        Alert { rule, text }.raise(&self.run, &self.settings.guards, self.status.step).ok();
    }
}
