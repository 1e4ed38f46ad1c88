//! The files of one job.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    Control, Event, Home, JobName, LiveFrame, Status,
    files::{self, Durability},
    jsonl::Appender,
    reserve,
};

const STATE_FILES: [&str; 5] =
    ["job.json", "control.json", "status.json", "keeper.json", "exit.json"];

#[derive(Clone, Debug)]
pub struct RunDir {
    home: Home,
    job: JobName,
    path: PathBuf,
}

/// `exit.json`: how the job's process last ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub time: DateTime<Utc>,
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// Its time in Slurm was nearly up, and it could not requeue itself.
    #[serde(default)]
    pub resubmit: bool,
}

impl Exit {
    /// The trainer's exit status when the disk is too full even for its last word. EX_TEMPFAIL.
    pub const DISK_FULL: u8 = 75;

    pub fn now(code: Option<i32>, signal: Option<i32>) -> Self {
        Self { time: Utc::now(), code, signal, resubmit: false }
    }
}

impl RunDir {
    pub(crate) fn new(home: Home, job: JobName) -> Self {
        let path = home.runs_dir().join(job.as_str());
        Self { home, job, path }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn job(&self) -> &JobName {
        &self.job
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn metrics_path(&self) -> PathBuf {
        self.path.join("metrics.jsonl")
    }

    pub fn episodes_path(&self) -> PathBuf {
        self.path.join("episodes.jsonl")
    }

    pub fn events_path(&self) -> PathBuf {
        self.path.join("events.jsonl")
    }

    pub fn output_path(&self) -> PathBuf {
        self.path.join("output.log")
    }

    /// The output from before the last rotation.
    pub fn rotated_output_path(&self) -> PathBuf {
        self.path.join("output.log.1")
    }

    pub fn exit_path(&self) -> PathBuf {
        self.path.join("exit.json")
    }

    pub fn checkpoints_dir(&self) -> PathBuf {
        self.path.join("checkpoints")
    }

    pub fn tensorboard_dir(&self) -> PathBuf {
        self.path.join("tensorboard")
    }

    /// The logs of workers that are processes of their own.
    pub fn workers_dir(&self) -> PathBuf {
        self.path.join("workers")
    }

    pub fn write_control(&self, control: &Control) -> Result<()> {
        files::write_json(&self.path.join("control.json"), control, Durability::Synced)
    }

    /// A job that has been told nothing is wanted running.
    pub fn read_control(&self) -> Result<Control> {
        Ok(files::read_json(&self.path.join("control.json"))?.unwrap_or_default())
    }

    /// Heartbeats stay in the page cache. A change of activity deserves [`Durability::Synced`].
    pub fn write_status(&self, status: &Status, durability: Durability) -> Result<()> {
        files::write_json(&self.path.join("status.json"), status, durability)
    }

    pub fn read_status(&self) -> Result<Option<Status>> {
        files::read_json(&self.path.join("status.json"))
    }

    pub fn write_live_frame(&self, frame: &LiveFrame) -> Result<()> {
        files::write_json(&self.path.join("live.json"), frame, Durability::Cached)
    }

    pub fn read_live_frame(&self) -> Result<Option<LiveFrame>> {
        files::read_json(&self.path.join("live.json"))
    }

    pub fn write_exit(&self, exit: &Exit) -> Result<()> {
        files::write_json(&self.exit_path(), exit, Durability::Synced)
    }

    /// Before a launch, so that the last one's end is not taken for its own.
    pub fn clear_exit(&self) -> Result<()> {
        match std::fs::remove_file(self.exit_path()) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn read_exit(&self) -> Result<Option<Exit>> {
        files::read_json(&self.exit_path())
    }

    /// Sets room aside for the files that steer the job and record its end, which then work on a
    /// full disk too.
    pub fn reserve_room(&self) -> Result<()> {
        STATE_FILES.iter().try_for_each(|name| reserve::set_aside(&self.path.join(name)))
    }

    pub fn release_room(&self) {
        STATE_FILES.iter().for_each(|name| reserve::release(&self.path.join(name)));
    }

    /// Puts the folder and the files in it on the disk.
    pub fn sync(&self) -> std::io::Result<()> {
        let entries = self.path.read_dir()?.flatten().map(|entry| entry.path());
        let mut paths = entries.chain([self.path.clone(), self.home.runs_dir()]);
        paths.try_for_each(|path| std::fs::File::open(path)?.sync_all())
    }

    /// Safe from several processes at once.
    pub fn record(&self, event: &Event) -> Result<()> {
        Appender::open(&self.events_path())?.append(event)
    }
}
