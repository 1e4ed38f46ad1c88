//! Finding and following the files that a command writes: its logs and its checkpoints.
//!
//! It has a thread of its own, since a search or a large file must not hold up a pause.

mod checkpoints;
mod family;
mod logs;
mod rivals;
mod search;
mod step_in_name;

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::JoinHandle,
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use towerctl_curves::sources::{FileSet, MetricWriter, Reading};
use towerctl_kinds::{ExecTask, RunFile};
use towerctl_run::{
    Event, EventKind, MetricLine, RunDir,
    files::{self, Durability},
    jsonl::Appender,
};

pub use self::family::CHECKPOINTS_VARIABLE;
use self::{
    checkpoints::{Checkpoints, Resumption},
    family::Family,
    logs::Logs,
    rivals::Places,
};
use super::Gauges;

const LOOK: Duration = Duration::from_secs(1);
/// A script that ends within seconds must still be seen with its files open.
const EARLY_LOOK: Duration = Duration::from_millis(100);
const EARLY: Duration = Duration::from_secs(10);
/// Looking at processes and searching folders each take at most one part in this many of the time.
const IDLE_PARTS: u32 = 100;
/// A file's time comes from a clock that ticks this coarsely.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// `sources.json`: what a later launch needs in order to go on.
#[derive(Default, Serialize, Deserialize)]
struct State {
    logs: FileSet,
    /// When the launch began, until its files have been looked at for the last time.
    unswept_since: Option<SystemTime>,
}

pub struct ProgramFiles {
    state: State,
    writer: MetricWriter,
    family: Family,
    logs: Logs,
    checkpoints: Option<Checkpoints>,
    notes: Notes,
}

/// Says each thing once.
struct Notes {
    run: RunDir,
    gauges: Arc<Gauges>,
    said: HashSet<String>,
}

/// The thread, until it is stopped.
pub struct Following(Sender<()>, JoinHandle<ProgramFiles>);

impl ProgramFiles {
    /// Before the command starts. `launch` names its processes.
    pub fn new(
        run: &RunDir,
        file: &RunFile,
        task: &ExecTask,
        (directory, launch): (PathBuf, &str),
        gauges: Arc<Gauges>,
    ) -> Result<Self> {
        let now = SystemTime::now() - CLOCK_TICK;
        let mut state: State =
            files::read_json(&state_path(run)).ok().flatten().unwrap_or_default();
        let since = *state.unswept_since.get_or_insert(now);
        let places = Places::new(directory, &file.command, task);
        let files = Self {
            state,
            writer: MetricWriter::new(run.metrics_path()),
            family: Family::new(launch)?,
            checkpoints: Checkpoints::new(run, file, &places, since)?,
            logs: Logs::new(run, places, task, now),
            notes: Notes { run: run.clone(), gauges, said: HashSet::new() },
        };
        files.save();
        Ok(files)
    }

    /// The newest whole checkpoint of earlier launches. The curves go back to it.
    pub fn checkpoint_to_resume(&mut self) -> Result<Option<PathBuf>> {
        self.look_at_checkpoints(Reading::Final);
        let Some(checkpoints) = &mut self.checkpoints else { return Ok(None) };
        let Notes { run, gauges, .. } = &self.notes;
        let reached = gauges.step.load(Relaxed);
        let Some(Resumption { path, step }) = checkpoints.newest_whole()? else {
            if let Some(cause) = checkpoints.absence().filter(|_| reached > 0) {
                gauges.record(
                    run,
                    EventKind::Warning,
                    &format!("{cause}, so it starts from the beginning"),
                );
            }
            return Ok(None);
        };
        // One that is far from the job's step counts in another unit.
        let step = step.filter(|step| (reached / 2..=reached).contains(step));
        if let Some(step) = step {
            Appender::open(&run.metrics_path())?.append(&MetricLine::resumed_at(step))?;
        }
        let text = format!("resumed from {}", path.display());
        run.record(&Event::new(EventKind::Resumed, step.unwrap_or(reached), text)).ok();
        Ok(Some(path))
    }

    pub fn follow(mut self) -> Following {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let begun = Instant::now();
            let mut next_look = begun;
            let mut next_search = begun;
            loop {
                let is_early = begun.elapsed() < EARLY;
                when_due(&mut next_look, is_early, || self.family.look());
                when_due(&mut next_search, false, || {
                    self.find_logs(true);
                    self.look_at_checkpoints(Reading::Live);
                });
                self.find_logs(false);
                self.read_logs(Reading::Live);
                let pause = if is_early { EARLY_LOOK } else { LOOK };
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return self;
                }
            }
        });
        Following(stop, thread)
    }

    /// After the processes have ended.
    pub fn read_last_logs(&mut self) {
        self.find_logs(true);
        self.read_logs(Reading::Final);
        let path = self.notes.run.metrics_path();
        std::mem::replace(&mut self.writer, MetricWriter::new(path)).finish().ok();
    }

    /// After the job's last step is known.
    pub fn finish(mut self) {
        self.look_at_checkpoints(Reading::Final);
        if let Some(text) = self.checkpoints.as_ref().and_then(Checkpoints::absence) {
            self.notes.say(EventKind::Warning, &text);
        }
        self.state.unswept_since = None;
        self.save();
    }

    fn find_logs(&mut self, searches: bool) {
        let set = &mut self.state.logs;
        let doubts = if searches { self.logs.search(&mut self.family, set) } else { Vec::new() };
        self.logs.take_open(&self.family, set);
        doubts.iter().for_each(|text| self.notes.say(EventKind::Warning, text));
        for path in set.paths() {
            self.notes.say(EventKind::Note, &format!("curves are read from {}", path.display()));
        }
    }

    fn read_logs(&mut self, reading: Reading) {
        let before = self.state.logs.bytes_read();
        for problem in self.state.logs.read(reading, &mut self.writer, None) {
            self.notes.say(EventKind::Warning, &problem);
        }
        if self.writer.flush() && self.state.logs.bytes_read() != before {
            self.save();
        }
    }

    fn look_at_checkpoints(&mut self, reading: Reading) {
        let Some(checkpoints) = &mut self.checkpoints else { return };
        let step = self.notes.gauges.step.load(Relaxed);
        for problem in checkpoints.look(reading, step, &self.family, &self.state.logs) {
            self.notes.say(EventKind::Warning, &problem);
        }
    }

    fn save(&self) {
        files::write_json(&state_path(&self.notes.run), &self.state, Durability::Cached).ok();
    }
}

impl Following {
    pub fn stop(self) -> Option<ProgramFiles> {
        drop(self.0);
        self.1.join().ok()
    }
}

impl Notes {
    const MOST: usize = 50;

    fn say(&mut self, kind: EventKind, text: &str) {
        if self.said.len() < Self::MOST && self.said.insert(text.to_owned()) {
            self.gauges.record(&self.run, kind, text);
        }
    }
}

/// Does `work` if its time has come, and the less often the longer it takes.
fn when_due(next: &mut Instant, is_urgent: bool, work: impl FnOnce()) {
    let begun = Instant::now();
    if is_urgent || begun >= *next {
        work();
        *next = begun + (begun.elapsed() * IDLE_PARTS).clamp(LOOK / 2, 30 * LOOK);
    }
}

fn state_path(run: &RunDir) -> PathBuf {
    run.path().join("sources.json")
}
