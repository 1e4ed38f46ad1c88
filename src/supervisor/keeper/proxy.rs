//! Stands in for a user's command toward the run directory, as the trainer does for itself:
//! obeys `control.json` with signals, and writes `status.json` and events.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use towerctl_curves::{LogParser, rebuild_status, update_status};
use towerctl_kinds::{ExecTask, RunFile};
use towerctl_run::{
    Activity, Event, EventKind, Exit, MetricLine, RunDir, Status, TensorBoard, Wanted,
    alert::Alert, files, files::Durability, jsonl::Follower, secrets::hide_secrets,
    settings::Shared,
};

use super::tree::Tree;
use crate::shutdown::Shutdown;

pub struct Proxy {
    run: RunDir,
    settings: Shared,
    task: ExecTask,
    status: Status,
    metrics: Follower,
    tensorboard: Option<TensorBoard>,
    looked: Instant,
    /// What the job will be called once the signal that it was sent has ended it.
    ending: Option<Activity>,
    has_diverged: bool,
    has_warned: bool,
    has_rolled_back: bool,
}

impl Proxy {
    pub fn new(run: &RunDir, file: &RunFile, task: ExecTask) -> Self {
        let known = run.metrics_path().metadata().map_or(0, |metadata| metadata.len());
        let status = run.read_status().ok().flatten().unwrap_or_default();
        let mirror = || TensorBoard::begin(&run.tensorboard_dir(), status.step).ok();
        let proxy = Self {
            run: run.clone(),
            settings: file.settings.shared.clone(),
            tensorboard: file.settings.shared.tensorboard.then(mirror).flatten(),
            task,
            status,
            metrics: Follower::from_offset(run.metrics_path(), known),
            looked: Instant::now(),
            ending: None,
            has_diverged: false,
            has_warned: false,
            has_rolled_back: false,
        };
        proxy.record(
            EventKind::Started,
            &format!("started {}", hide_secrets(&file.command).join(" ")),
        );
        proxy
    }

    pub fn parser(&self) -> LogParser {
        if self.status.metrics.is_empty() {
            LogParser::default()
        } else {
            LogParser::after(self.status.step)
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
        }
        if self.ending.is_none() {
            self.obey(tree);
            self.check_limits(tree);
        }
        self.status.pid = tree.child_pid();
        self.publish();
    }

    pub fn end(&mut self, ending: Activity, tree: &mut Tree) {
        self.ending.get_or_insert(ending);
        tree.shut_down(self.task.stop_signal, self.task.stop_grace);
    }

    /// Returns the job's last status. A command that fails leaves its activity as it was, which the
    /// supervisor reads as a crash.
    pub fn finish(mut self, exit: &Exit, tree: &Tree) -> Status {
        self.read_metrics();
        if self.has_rolled_back
            && let Ok(status) = rebuild_status(&self.status, &self.run.metrics_path())
        {
            self.status = status;
        }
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
            None => {}
        }
        Status { heartbeat: chrono::Utc::now(), ..self.status }
    }

    fn obey(&mut self, tree: &mut Tree) {
        let Ok(control) = self.run.read_control() else { return };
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

    fn check_limits(&mut self, tree: &mut Tree) {
        let stop = &self.settings.stop;
        let status = &self.status;
        let by_time = stop.time.map(|limit| status.active_seconds / limit.as_secs_f64());
        let by_steps = stop.updates.map(|limit| status.step as f64 / limit as f64);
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

    /// Lines come from the output's parser and from the command itself.
    fn read_metrics(&mut self) {
        let status = &mut self.status;
        let mut diverged = None;
        let mut unread = None;
        let visit = |bytes: &[u8]| {
            let parsed = MetricLine::parse(bytes).map_err(|error| unread = Some(error));
            let Ok(line) = parsed else { return ControlFlow::Continue(()) };
            self.has_rolled_back |= update_status(status, &line);
            if let Some(tensorboard) = &mut self.tensorboard {
                tensorboard.append(&line).ok();
            }
            if let Some((name, value)) = line.values.iter().find(|(_, value)| !value.is_finite()) {
                diverged.get_or_insert_with(|| format!("{name} is {value} at step {}", line.step));
            }
            ControlFlow::Continue(())
        };
        self.metrics.read_lines(visit).ok();
        if let Some(error) = unread
            && !std::mem::replace(&mut self.has_warned, true)
        {
            let text = format!(
                "a line of metrics.jsonl is passed over ({error}): each must be an object of \
                 numbers with a whole step"
            );
            self.record(EventKind::Warning, &text);
        }
        if let Some(text) = diverged
            && !std::mem::replace(&mut self.has_diverged, true)
        {
            self.alert("non_finite", text);
        }
    }

    /// Writes fail on a full disk, which must not end a command that may not even use this disk.
    fn publish(&mut self) {
        self.read_metrics();
        self.status.heartbeat = chrono::Utc::now();
        self.run.write_status(&self.status, Durability::Cached).ok();
    }

    fn enter(&mut self, activity: Activity, kind: EventKind, text: &str) {
        self.status.activity = activity;
        self.record(kind, text);
    }

    fn record(&self, kind: EventKind, text: &str) {
        self.run.record(&Event::new(kind, self.status.step, text)).ok();
    }

    fn alert(&self, rule: &'static str, text: String) {
        Alert { rule, text }.raise(&self.run, &self.settings.guards, self.status.step).ok();
    }
}
