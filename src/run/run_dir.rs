//! The files of one job.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    Control, Event, Group, Home, Inputs, JobName, Kind, LiveFrame, Settings, Status,
    files::{self, Durability, Version, Versioned},
    jsonl::Appender,
    problems::{self, Habit},
    reserve,
    secrets::{Secrets, hide_secrets},
    settings::{Precision, Task},
};

const STATE_FILES: [&str; 5] =
    ["job.json", "control.json", "status.json", "keeper.json", "exit.json"];

#[derive(Clone, Debug)]
pub struct RunDir {
    home: Home,
    job: JobName,
    path: PathBuf,
}

/// `run.toml`: what the job is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFile {
    pub created: DateTime<Utc>,
    /// Fixed by the supervisor at the first start, since sums depend on the thread count.
    pub threads: Option<usize>,
    /// Fixed by the trainer at the first start.
    pub precision: Option<Precision>,
    /// The program and arguments of an `exec` job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(default)]
    pub inputs: Inputs,
    pub group: Option<Group>,
    #[serde(flatten)]
    pub settings: Settings,
}

impl RunFile {
    pub fn new(settings: Settings, inputs: Inputs) -> Self {
        let (threads, precision) = (settings.shared.threads, settings.shared.precision);
        let (created, command) = (Utc::now(), Vec::new());
        Self { created, threads, precision, command, inputs, group: None, settings }
    }

    /// Without its [`Secrets`].
    pub fn shareable(&self) -> Self {
        Self {
            command: hide_secrets(&self.command),
            settings: self.settings.shareable(),
            ..self.clone()
        }
    }
}

/// `patients.json`
#[derive(Serialize, Deserialize)]
struct Patients {
    habits: Vec<Habit>,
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

    /// The job's own copy of the user's MDP or game.
    pub fn problem_path(&self) -> PathBuf {
        self.path.join("problem.toml")
    }

    fn patients_path(&self) -> PathBuf {
        self.path.join("patients.json")
    }

    /// Keeps what the job needs of the user's files, so that a later edit does not reach it. Of
    /// a table of patients, that is only their habits.
    pub fn keep_problem(&self, task: &Task) -> Result<()> {
        if let Some(file) = task.problem_file() {
            files::replace(&self.problem_path(), &problems::read(file)?, Durability::Synced)?;
        }
        let Some(habits) = task.read_habits()? else { return Ok(()) };
        files::write_json(&self.patients_path(), &Patients { habits }, Durability::Synced)
    }

    pub fn read_habits(&self) -> Result<Vec<Habit>> {
        let kept: Option<Patients> = files::read_json(&self.patients_path())?;
        Ok(kept.context("the job's patients.json is gone")?.habits)
    }

    /// The logs of Unity's games.
    pub fn workers_dir(&self) -> PathBuf {
        self.path.join("workers")
    }

    /// Also creates the run directory. The file holds no [`Secrets`].
    pub fn write_run_file(&self, run_file: &RunFile) -> Result<()> {
        files::create_private_dir(&self.path)?;
        let text =
            toml::to_string(&Versioned { format: files::FORMAT, document: run_file.shareable() })?;
        files::replace(&self.path.join("run.toml"), text.as_bytes(), Durability::Synced)
    }

    /// With its [`Secrets`], for as long as the home keeps them.
    pub fn read_run_file(&self) -> Result<RunFile> {
        let mut file = self.read_run_file_as_stored()?;
        if let Some(secrets) = Secrets::read(&self.home, &file) {
            secrets.restore(&mut file);
        }
        Ok(file)
    }

    pub fn read_run_file_as_stored(&self) -> Result<RunFile> {
        let path = self.path.join("run.toml");
        let read = || {
            let text = std::fs::read_to_string(&path)?;
            toml::from_str::<Version>(&text)?.check()?;
            anyhow::Ok(toml::from_str(&text)?)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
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

    /// On the fullest of the disks that a job of this kind writes to.
    pub fn free_bytes(&self, kind: Kind) -> Option<u64> {
        let mut folders = vec![self.path.clone()];
        if kind == Kind::Demos {
            folders.extend([self.home.recordings_dir(), self.home.labels_dir()]);
        }
        folders.iter().filter_map(|folder| files::free_bytes(folder).ok()).min()
    }

    /// Safe from several processes at once.
    pub fn record(&self, event: &Event) -> Result<()> {
        Appender::open(&self.events_path())?.append(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CheckpointRef, Role, settings::Layers};

    #[test]
    fn a_run_file_reads_back_as_written() {
        let folder = tempfile::tempdir().unwrap();
        let run = Home::at(folder.path()).run(&"low".parse().unwrap());
        let layers = Layers::preset("quick").unwrap().with(&["rate=3e-4".parse().unwrap()]);
        let id = "0123456789abcdef".parse().unwrap();
        let prior = CheckpointRef { id, job: "clone".parse().unwrap(), step: 7 };
        let written =
            RunFile::new(layers.job(Kind::Finetune).unwrap(), [(Role::Prior, prior)].into());

        run.write_run_file(&written).unwrap();

        let read = run.read_run_file().unwrap();
        assert_eq!((read.settings, read.inputs), (written.settings, written.inputs));
    }
}
