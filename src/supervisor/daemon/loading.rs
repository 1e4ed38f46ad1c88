//! Reading the jobs of a home as they are found: damaged, renamed, copied or from an earlier release.

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::Path};

use anyhow::Result;
use chrono::Utc;
use towerctl_kinds::{DEFAULT_PRESET, Kind, Layers, RunFile};
use towerctl_run::{
    Activity, Control, EventKind, Home, Inputs, JobName, RunDir, Wanted, files,
    secrets::has_secrets, settings::Assignment,
};

use super::{
    Supervisor,
    admission::{DELETED, remove_in_background},
    job::{Job, Record, Stage, record_path},
};
use crate::{
    launch::{KeeperLock, Launch},
    protocol::Caller,
};

pub fn load_jobs(home: &Home) -> Result<BTreeMap<JobName, Job>> {
    files::create_private_dir(&home.runs_dir())?;
    let mut jobs = BTreeMap::new();
    for entry in fs::read_dir(home.runs_dir())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(DELETED) {
            remove_in_background(entry.path());
        } else if let Ok(name) = name.parse::<JobName>()
            && is_run(&entry.path())
        {
            jobs.insert(name.clone(), Job::load(home.run(&name))?);
        }
    }
    Ok(jobs)
}

/// `run.toml` is written last. A folder without it or any work is a start that a crash cut short.
fn is_run(folder: &Path) -> bool {
    let signs = ["run.toml", "checkpoints", "metrics.jsonl", "keeper.lock"];
    signs.iter().any(|name| folder.join(name).exists())
}

/// Whether the folder `here` is a copy of the one at `original`. `None` if that one is gone.
pub fn is_copy_of(original: &Path, here: &Path) -> Option<bool> {
    let identity = |path: &Path| path.metadata().map(|folder| (folder.dev(), folder.ino())).ok();
    Some(identity(original)? != identity(here)?)
}

/// As opposed to a file of a later release, or one that is out of reach for now.
fn is_damage(error: &anyhow::Error) -> bool {
    error.is::<serde_json::Error>()
}

impl Supervisor {
    /// Takes up a job whose files have been mended.
    pub(super) fn read_again(&mut self, name: &JobName) -> Result<()> {
        let job = self.job_mut(name)?;
        if RunFile::read(&job.run).is_err() {
            return Ok(());
        }
        let fresh = Job::load(job.run.clone())?;
        if fresh.unreadable.is_some() {
            return Ok(());
        }
        let inputs = fresh.file.inputs.clone();
        if job.is_launched() {
            job.file = fresh.file;
            job.unreadable = None;
            job.touch();
        } else {
            *job = fresh;
        }
        self.catalog.add_job(name, &inputs);
        Ok(())
    }
}

impl Job {
    fn load(run: RunDir) -> Result<Self> {
        let (file, unreadable) = match RunFile::read(&run) {
            Ok(file) => (file, None),
            Err(error) => (stand_in()?, Some(format!("{error:#}"))),
        };
        let status = run.read_status().ok().flatten().unwrap_or_default();
        let mut job = Self { status, unreadable, ..Self::new(run, file, Record::default()) };
        match job.read_orders() {
            Ok(()) => {
                job.settle_in();
                if let Err(error) = job.move_secrets_out() {
                    log!("{}: {error:#}", job.run.job());
                }
            }
            // Nothing is ever written over what cannot be understood.
            Err(error) => {
                job.unreadable = Some(format!("{error:#}"));
                job.record =
                    Record { stage: Stage::Failed, since: Utc::now(), ..Record::default() };
                job.is_unsaved = false;
            }
        }
        Ok(job)
    }

    /// `job.json` and `control.json` are the supervisor's own, so it mends them from the rest.
    fn read_orders(&mut self) -> Result<()> {
        match files::read_json(&record_path(&self.run)) {
            Ok(Some(record)) => self.record = record,
            Err(error) if !is_damage(&error) => return Err(error),
            _ => self.rebuild_record()?,
        }
        match self.run.read_control() {
            Ok(control) => self.control = control,
            Err(error) if !is_damage(&error) => return Err(error),
            Err(_) => {
                self.control = Control::default();
                self.control.wanted = match self.status.activity {
                    Activity::Paused => Wanted::Paused,
                    Activity::Parked => Wanted::Parked,
                    _ => Wanted::Running,
                };
                self.note(EventKind::Warning, "control.json was damaged, and is written anew");
                self.run.write_control(&self.control).ok();
            }
        }
        Ok(())
    }

    fn rebuild_record(&mut self) -> Result<()> {
        let launch = Launch::holding(&self.run);
        if let (None, Some(cause)) = (&launch, &self.unreadable) {
            anyhow::bail!("{cause}");
        }
        let stage = match self.status.activity {
            _ if launch.is_some() => Stage::Launched,
            _ if self.kind() == Kind::Import && self.run.checkpoints_dir().exists() => Stage::Done,
            Activity::Done => Stage::Done,
            Activity::Stopped => Stage::Stopped,
            Activity::Failed => Stage::Failed,
            _ => Stage::Parked,
        };
        self.record = Record { stage, launch, since: Utc::now(), ..Record::default() };
        self.is_unsaved = true;
        self.note(EventKind::Warning, "job.json was damaged or missing, and is written anew");
        Ok(())
    }

    /// A copy must neither take the original's processes for its own, nor run unasked.
    fn settle_in(&mut self) {
        let here = self.run.path().to_owned();
        let original = self.record.place.clone();
        let is_kept_elsewhere = || {
            !KeeperLock::is_held(&self.run)
                && self.record.launch.as_ref().is_some_and(|it| it.has_living_keeper(&self.run))
                && !self.run.exit_path().exists()
        };
        let is_copy = original.as_ref().and_then(|original| is_copy_of(original, &here));
        let is_copy = is_copy.unwrap_or_else(is_kept_elsewhere);
        if is_copy && original.is_some_and(|original| original.parent() == here.parent()) {
            self.record.phase = None;
        }
        if self.record.stage == Stage::Done {
            return;
        }
        self.is_unsaved |= self.record.place.replace(here.clone()) != Some(here);
        if !is_copy {
            return;
        }
        self.record.launch = None;
        self.status.workers.clear();
        if !self.is_at_rest() && self.status.activity != Activity::Done {
            let text = "it is a copy of a job that was under way; resume runs it here";
            self.note(EventKind::Parked, format!("parked: {text}"));
            self.enter(Stage::Parked, Some(text.to_owned()));
        }
    }

    /// Release 0.1.0 kept them in the run directory, and a user may have edited some into it.
    pub(super) fn move_secrets_out(&self) -> Result<()> {
        if self.unreadable.is_some() {
            return Ok(());
        }
        let is_in_run_file = has_secrets(&self.run.read_run_file()?);
        let caller = Caller::read_as_stored(&self.run)?.unwrap_or_default();
        if is_in_run_file || !caller.variables.is_empty() {
            Caller::read(&self.run)?.write(&self.run, &self.file)?;
        }
        if is_in_run_file {
            self.file.write(&self.run)?;
        }
        Ok(())
    }
}

/// For a job whose `run.toml` cannot be read: one that is never started.
fn stand_in() -> Result<RunFile> {
    let layers = Layers::preset(DEFAULT_PRESET)?.with(&[Assignment::new("restart.limit", 0)]);
    Ok(RunFile::new(layers.job(Kind::Import)?, Inputs::new()))
}
