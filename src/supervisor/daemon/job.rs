//! One job as the supervisor holds it, and `job.json`, the part that outlives the supervisor.

use std::{borrow::Cow, collections::BTreeMap, path::PathBuf, process::Child, time::Instant};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use towerctl_kinds::{Kind, Phase, PhaseName, Pipeline, RunFile, Settings};
use towerctl_run::{
    Activity, Control, Event, EventKind, RunDir, SettingValue, Status, Wanted,
    files::{self, Durability},
    secrets::hide_secrets,
    settings::{Assignment, Stop},
};

use super::{cluster::SlurmLaunch, data_stamps::DataStamps};
use crate::{
    JobState, JobView, Schedule, Usage,
    catalog::Catalog,
    launch::{KeeperFile, Launch},
    machine::CpuSample,
    shutdown::Shutdown,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Queued,
    /// A keeper was started, and its end has not been dealt with.
    Launched,
    Parked,
    Done,
    Stopped,
    Failed,
}

/// What the user asked for while the job's processes were still there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    Kill,
    /// Resumed while it was saving to park or stop.
    Relaunch,
    /// It stops, and then counts as done.
    Finish,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub stage: Stage,
    pub reason: Option<String>,
    pub since: DateTime<Utc>,
    pub phase: Option<PhaseName>,
    /// For a phase of a user's pipeline.
    pub own_phase: Option<OwnPhase>,
    /// Its predecessors are dropped once it has started.
    pub schedule: Schedule,
    /// It has failed because a predecessor has, and is queued again when that one is.
    pub is_blocked: bool,
    /// Its input checkpoints are looked up when it starts, since its predecessors may make them.
    pub awaits_inputs: bool,
    /// The metric that the user has chosen for it since it was made.
    pub headline: Option<String>,
    /// When it was last started.
    pub launched: Option<DateTime<Utc>>,
    pub archived: bool,
    /// The present launch, or the last.
    pub launch: Option<Launch>,
    pub intent: Option<Intent>,
    pub exit_code: Option<i32>,
    pub restarts: u64,
    /// Crashes in a row, and the step of the newest checkpoint at the last of them.
    pub crashes: u32,
    pub saved_at_crash: Option<u64>,
    /// Values that the user changed since the job was made.
    pub adjusted: BTreeMap<String, SettingValue>,
    pub visible_gpus: Option<Vec<usize>>,
    /// Its data sets as they were when it was made.
    pub data: DataStamps,
    /// As in `run.toml`, for when that cannot be read.
    pub kind: Option<Kind>,
    /// Where its run directory was when this was written, by which a copy knows that it is one.
    pub place: Option<PathBuf>,
    /// It is done, but the disk had no room for the tag of its result.
    pub owes_tag: bool,
}

/// What a job remembers of the phase that it was made for, as the file may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnPhase {
    pub file: PathBuf,
    pub digest: String,
    pub tag: Option<String>,
}

pub struct Job {
    pub run: RunDir,
    pub file: RunFile,
    pub record: Record,
    pub control: Control,
    pub status: Status,
    /// The revision in which clients were told of its last change. `None` until they are.
    pub revision: Option<u64>,
    /// When it entered its stage, or when this supervisor found it there.
    pub entered: Instant,
    /// Why the queue holds it back.
    pub waiting: Option<String>,
    pub not_before: Option<Instant>,
    /// The record is ahead of its file, which could not be written.
    pub is_unsaved: bool,
    /// Why its files cannot be read. It can then be ended or deleted, and nothing else.
    pub unreadable: Option<String>,
    pub live: Live,
}

/// What is known of the processes of the present launch.
#[derive(Default)]
pub struct Live {
    /// If this supervisor started it, and so must reap it.
    pub keeper: Option<Child>,
    pub kept: Option<KeeperFile>,
    pub slurm_launch: SlurmLaunch,
    pub usage: Option<Usage>,
    pub cpu: Option<CpuSample>,
    /// Of the processes that have outlived their keeper.
    pub orphans: Option<Shutdown>,
    /// When it last paused or went on.
    pub changed: Option<DateTime<Utc>>,
    /// Whether retention has been applied since this supervisor met the launch.
    pub was_thinned: bool,
    quick_looks: u32,
}

impl Live {
    /// Whether to look again at once. Not for ever, as a process can hang on its way out.
    pub fn hurry(&mut self) -> bool {
        self.quick_looks = self.quick_looks.saturating_add(1);
        self.quick_looks < 100
    }
}

impl Job {
    pub fn new(run: RunDir, file: RunFile, record: Record) -> Self {
        Self {
            run,
            file,
            record,
            control: Control::default(),
            status: Status::default(),
            revision: None,
            entered: Instant::now(),
            waiting: None,
            not_before: None,
            is_unsaved: false,
            unreadable: None,
            live: Live::default(),
        }
    }

    pub fn kind(&self) -> Kind {
        self.file.settings.kind()
    }

    /// How many of its newest checkpoints always stay.
    pub fn keep(&self) -> usize {
        if self.unreadable.is_some() { usize::MAX } else { self.file.settings.shared.saving.keep }
    }

    /// The recipe's demonstrations all go to one folder, so any job that makes them stands for that
    /// phase.
    pub fn phase_served<'a>(&self, pipeline: &'a Pipeline) -> Option<&'a Phase> {
        let file = self.record.own_phase.as_ref().map(|own| &own.file);
        match self.record.phase.as_ref().filter(|_| file == pipeline.file.as_ref()) {
            Some(name) => pipeline.get(name),
            None => pipeline
                .sole(self.kind())
                .filter(|it| pipeline.file.is_none() && pipeline.makes_data(it)),
        }
    }

    pub fn is_launched(&self) -> bool {
        self.record.stage == Stage::Launched
    }

    pub fn is_at_rest(&self) -> bool {
        !matches!(self.record.stage, Stage::Queued | Stage::Launched)
    }

    pub fn may_run_again(&self) -> bool {
        self.unreadable.is_none() && self.file.settings.may_run_again()
    }

    pub fn state(&self) -> JobState {
        let is_holding = self.status.activity == Activity::Paused;
        match (self.record.stage, self.control.wanted, self.record.intent) {
            (Stage::Queued, ..) if self.unreadable.is_some() => JobState::Failed,
            (Stage::Queued, ..) | (Stage::Launched, _, Some(Intent::Relaunch)) => JobState::Queued,
            (_, Wanted::Running | Wanted::Paused, None) if self.is_pending() => JobState::Queued,
            (Stage::Launched, Wanted::Running, None) => JobState::Running,
            (Stage::Launched, Wanted::Paused, None) if is_holding => JobState::Paused,
            (Stage::Launched, ..) => JobState::Pausing,
            (Stage::Parked, ..) => JobState::Parked,
            (Stage::Done, ..) => JobState::Done,
            (Stage::Stopped, ..) => JobState::Stopped,
            (Stage::Failed, ..) => JobState::Failed,
        }
    }

    /// Imports come by the hundred. Their client syncs them when they are done, many at a time.
    pub fn durability(&self) -> Durability {
        let is_being_imported =
            self.kind() == Kind::Import && (self.record.stage == Stage::Queued || self.is_unsaved);
        if is_being_imported { Durability::Cached } else { Durability::Synced }
    }

    pub fn touch(&mut self) {
        self.revision = None;
    }

    /// For a change that the user asked for: it happens on the disk too, or not at all.
    pub fn try_change(&mut self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.clone();
        change(&mut record);
        files::write_json(&record_path(&self.run), &record, self.durability())?;
        self.record = record;
        self.is_unsaved = false;
        if self.record.stage == Stage::Done && !self.record.owes_tag {
            self.run.release_room();
        }
        self.touch();
        Ok(())
    }

    /// For what has happened whether it can be written or not. Polling writes it later.
    pub fn enter(&mut self, stage: Stage, reason: Option<String>) {
        self.record.stage = stage;
        self.record.reason = reason;
        self.record.since = Utc::now();
        self.record.intent = None;
        self.waiting = None;
        self.not_before = None;
        self.entered = Instant::now();
        self.is_unsaved = true;
        self.touch();
        if let Err(error) = self.try_change(|_| ()) {
            log!("{error:#}");
        }
    }

    pub fn tell<T>(&mut self, change: impl FnOnce(&mut Control) -> T) -> Result<T> {
        let mut control = self.control.clone();
        let outcome = change(&mut control);
        if control != self.control {
            self.run.write_control(&control)?;
            self.control = control;
            self.touch();
        }
        Ok(outcome)
    }

    pub fn want(&mut self, wanted: Wanted) -> Result<()> {
        self.tell(|control| control.wanted = wanted)
    }

    pub fn note(&self, kind: EventKind, text: impl Into<String>) {
        let event = Event::new(kind, self.status.step, text);
        if let Err(error) = self.run.record(&event) {
            log!("{}: {} ({error:#})", self.run.job(), event.text);
        }
    }

    /// The changes that the user has asked for, and that `file` lacks.
    pub fn untaken_changes(&self) -> impl Iterator<Item = (&String, &SettingValue)> {
        let in_force = self.file.settings.values();
        self.record.adjusted.iter().filter(|&(key, value)| {
            in_force.get(key).is_none_or(|text| SettingValue::from(text.as_str()) != *value)
        })
    }

    /// Its settings once it has taken every change.
    pub fn wanted_settings(&self) -> Cow<'_, Settings> {
        let changes =
            Vec::from_iter(self.untaken_changes().map(|(key, value)| Assignment::new(key, value)));
        let adjust = || self.file.settings.adjusted(&changes, self.status.elapsed()).ok();
        let adjusted = (!changes.is_empty()).then(adjust).flatten();
        adjusted.map_or(Cow::Borrowed(&self.file.settings), Cow::Owned)
    }

    pub fn view(&self, catalog: &Catalog) -> JobView {
        let Self { run, file, record, live, .. } = self;
        let newest = catalog.newest(run.job());
        let settings = self.wanted_settings();
        let present = |key: &str| match settings.rate_after(self.status.elapsed()) {
            Some(rate) if key == "rate" => Some(Assignment::new(key, format!("{:e}", rate as f32))),
            _ => Some(Assignment::new(key, settings.values().get(key)?)),
        };
        let keys = self.kind().adjustable().into_iter().chain(self.kind().length_key());
        let mut status = self.status.clone();
        if let Some(headline) = &record.headline {
            status.featured.retain(|name| name != headline);
            status.featured.insert(0, headline.clone());
        }
        JobView {
            state: self.state(),
            reason: self.reason(),
            since: live.changed.unwrap_or(record.since),
            created: file.created,
            step: self.status.step,
            pid: live.kept.as_ref().map(|kept| kept.child.pid.cast_unsigned()),
            slurm: self.slurm_view(),
            dir: run.path().to_owned(),
            exit_code: record.exit_code,
            restarts: record.restarts,
            archived: record.archived,
            phase: record.phase.clone(),
            schedule: record.schedule.clone(),
            group: file.group.clone(),
            inputs: file.inputs.clone(),
            command: hide_secrets(&file.command),
            stop_rule: stop_rule(self.kind(), &settings.shared.stop),
            adjustable: keys.filter_map(present).collect(),
            saved_step: newest.map(|(reference, _)| reference.step),
            saved_at: newest.map(|&(_, created)| created),
            status,
            usage: live.usage,
            ..JobView::new(run.job().clone(), record.kind.unwrap_or(self.kind()))
        }
    }

    fn reason(&self) -> Option<String> {
        if self.unreadable.is_some() {
            return self.unreadable.clone();
        }
        if let Some(reason) = self.slurm_reason().filter(|_| self.is_launched()) {
            return Some(reason);
        }
        let passing = match (self.state(), self.control.wanted, self.record.intent) {
            (_, _, Some(Intent::Kill)) => "being killed",
            (_, _, Some(Intent::Relaunch)) => "it starts again as soon as it has saved",
            (_, _, Some(Intent::Finish)) => "finishing early",
            (JobState::Pausing, Wanted::Parked, _) => "parking",
            (JobState::Pausing, Wanted::Stopped, _) => "stopping",
            (JobState::Paused, ..) if self.kind() == Kind::Exec => "its processes are frozen",
            (JobState::Done, ..) if self.status.conclusion.is_some() => {
                return self.status.conclusion.clone();
            }
            _ => {
                let farewell = self.status.farewell.as_ref().filter(|_| self.is_at_rest());
                return self.waiting.as_ref().or(self.record.reason.as_ref()).or(farewell).cloned();
            }
        };
        Some(passing.to_owned())
    }
}

/// The id of the launch that the supervisor is waiting on, if any.
pub fn present_launch(run: &RunDir) -> Result<Option<String>> {
    let record: Option<Record> = files::read_json(&record_path(run))?;
    let launched = record.filter(|record| record.stage == Stage::Launched);
    Ok(launched.and_then(|record| record.launch).map(|launch| launch.id))
}

pub fn record_path(run: &RunDir) -> PathBuf {
    run.path().join("job.json")
}

fn stop_rule(kind: Kind, stop: &Stop) -> String {
    match kind {
        _ if !stop.is_empty() => stop.to_string(),
        Kind::Import => String::new(),
        Kind::Exec | Kind::Eval => "when it has finished".to_owned(),
        _ => "when told to".to_owned(),
    }
}
