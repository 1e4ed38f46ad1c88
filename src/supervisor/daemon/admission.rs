//! Jobs coming and going: making new ones, and deleting them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use chrono::{TimeDelta, Utc};
use towerctl_kinds::{Kind, PhaseName, RunFile, problems};
use towerctl_run::{
    Group, JobName, SPARE_SUFFIX,
    files::{self, Durability},
    secrets::Secrets,
};

use super::{
    Supervisor,
    job::{Job, OwnPhase, Record, Stage},
    placement::{Placement, place},
};
use crate::{
    Error,
    catalog::retention,
    launch::KeeperLock,
    programs::trainer_beside,
    protocol::{Caller, Member, Naming, Submission, SweepOrder},
};

/// A run directory is renamed to this before it is emptied, so it is never seen half deleted.
pub const DELETED: &str = ".deleted-";

/// Whether a new job may have the folder, and so delete it one day. One that holds more than a
/// start that was cut short is not ours: TensorBoard, for one, also writes to `runs`.
fn is_vacant(folder: &Path) -> bool {
    let is_leftover = |name: &str| {
        ["caller.json", "job.json", "problem.toml", "patients.json"].contains(&name)
            || name.starts_with(".tmp")
            || name.ends_with(SPARE_SUFFIX)
    };
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.all(|entry| is_leftover(&entry.file_name().to_string_lossy()))
}

pub fn remove_in_background(folder: PathBuf) {
    std::thread::spawn(move || {
        if let Err(error) = fs::remove_dir_all(&folder) {
            log!("cannot remove {}: {error}", folder.display());
        }
    });
}

/// A run directory that is a link to another disk goes with what it leads to.
fn remove_run(folder: &Path) -> std::io::Result<()> {
    if let Ok(real) = folder.canonicalize() {
        let hidden = real.with_file_name(format!("{DELETED}{}", Utc::now().timestamp_micros()));
        fs::rename(real, &hidden)?;
        remove_in_background(hidden);
    }
    if folder.is_symlink() { fs::remove_file(folder) } else { Ok(()) }
}

impl Job {
    /// `run.toml` comes last, since it is what makes the folder a job.
    fn create(&mut self, caller: Caller) -> Result<()> {
        files::create_private_dir(self.run.path())?;
        if self.kind() != Kind::Import {
            self.run.reserve_room()?;
            caller.write(&self.run, &self.file)?;
            problems::keep(&self.file.settings.task, &self.run)?;
        }
        self.try_change(|_| ())?;
        self.file.write_as(&self.run, self.durability())?;
        if self.durability() == Durability::Synced {
            fs::File::open(self.run.home().runs_dir())?.sync_all()?;
        }
        Ok(())
    }
}

impl Supervisor {
    /// Makes the run directory and queues the job, or refuses and leaves nothing.
    pub(super) fn admit(
        &mut self,
        submission: Submission,
        phase: Option<(PhaseName, Option<OwnPhase>)>,
    ) -> Result<JobName> {
        let Submission { naming, settings, command, caller, schedule, group } = submission;
        let name = self.free_name(naming, group.as_ref())?;
        let kind = settings.kind();
        let schedule = self.resolve_schedule(schedule)?;
        let awaits_inputs = self.has_predecessor(&schedule);
        let inputs = self.inputs_at_admission(&settings, awaits_inputs).map_err(Error::invalid)?;
        let gpus = self.machine.gpus();
        if let Placement::Never(cause) =
            place(&settings, caller.visible_gpus().as_deref(), gpus.as_deref())
        {
            bail!(Error::Invalid(cause));
        } else if Kind::startable().any(|startable| startable == kind) {
            trainer_beside(&self.program)?;
        }
        let (phase, own_phase) = phase.unzip();
        let record = Record {
            phase,
            own_phase: own_phase.flatten(),
            schedule,
            awaits_inputs,
            since: Utc::now(),
            reason: (kind == Kind::Import).then(|| "the import has not finished".to_owned()),
            visible_gpus: caller.visible_gpus(),
            data: self.pipeline.stamper.stamps(&settings, &self.home),
            kind: Some(kind),
            place: Some(self.home.run(&name).path().to_owned()),
            ..Record::default()
        };
        // Jobs are ordered by this, also when the clock has been set back.
        let after_others =
            self.jobs.values().map(|job| job.file.created + TimeDelta::microseconds(1));
        let created = after_others.fold(Utc::now(), Ord::max);
        let file = RunFile { created, command, group, ..RunFile::new(settings, inputs) };
        let mut job = Job::new(self.home.run(&name), file, record);
        let written = job.create(caller);
        if written.is_err() {
            fs::remove_dir_all(job.run.path()).ok();
            self.drop_secrets(&job.file);
        }
        written.with_context(|| format!("{name} was not started"))?;
        self.catalog.add_job(&name, &job.file.inputs);
        self.jobs.insert(name.clone(), job);
        Ok(name)
    }

    /// Queues every job of a sweep, or none. A group that exists gains them.
    pub(super) fn admit_group(&mut self, order: SweepOrder) -> Result<JobName> {
        let SweepOrder { naming, members, parallel, caller, schedule } = order;
        let name = match naming {
            Naming::Exact(name) if self.members_of(&name).next().is_some() => name,
            naming => self.free_name(naming, None)?,
        };
        // Now, or a later member would wait for the earlier ones of its own group.
        let schedule = self.resolve_schedule(schedule)?;
        let earlier = self.members_of(&name).count();
        let digits = (earlier + members.len()).to_string().len();
        let mut admitted = Vec::new();
        for (number, Member { values, settings, command }) in (earlier + 1..).zip(members) {
            let naming =
                Naming::Like(format!("{}-{number:0digits$}", name_stem(name.as_str(), 14)));
            let group = Some(Group { name: name.clone(), values, parallel });
            let (caller, schedule) = (caller.clone(), schedule.clone());
            let outcome =
                self.admit(Submission { naming, settings, command, caller, schedule, group }, None);
            let outcome = outcome.and_then(|job| {
                admitted.push(job.clone());
                self.check_is_repeat(&job)
            });
            if let Err(error) = outcome {
                admitted.iter().try_for_each(|job| self.delete(job))?;
                return Err(error);
            }
        }
        Ok(name)
    }

    pub(super) fn members_of<'a>(&'a self, group: &'a JobName) -> impl Iterator<Item = &'a Job> {
        self.jobs
            .values()
            .filter(move |job| job.file.group.as_ref().is_some_and(|it| it.name == *group))
    }

    /// A tag may have moved since a group's first seeds were queued.
    fn check_is_repeat(&self, name: &JobName) -> Result<()> {
        let job = self.job(name)?;
        let Some(group) = job.file.group.as_ref().filter(|_| !job.record.awaits_inputs) else {
            return Ok(());
        };
        let is_repeat =
            |other: &&Job| other.file.group.as_ref().is_some_and(|it| it.repeats(group));
        match self
            .members_of(&group.name)
            .filter(is_repeat)
            .find(|it| it.file.inputs != job.file.inputs)
        {
            Some(other) => bail!(Error::Invalid(format!(
                "{} read other checkpoints than a new job would: name those, or another group",
                other.run.job()
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn finish_import(&mut self, name: &JobName) -> Result<()> {
        ensure!(self.job(name)?.kind() == Kind::Import, "{name} is not an import");
        self.catalog.sync(name)?;
        let saved = self.catalog.newest(name).map(|(reference, _)| reference.step);
        let job = self.job_mut(name)?;
        job.status = job.run.read_status()?.unwrap_or_default();
        job.status.step = job.status.step.max(saved.unwrap_or(0));
        job.enter(Stage::Done, None);
        Ok(())
    }

    pub(super) fn delete(&mut self, name: &JobName) -> Result<()> {
        let job = self.job(name)?;
        ensure!(!job.is_pending(), "{name} is in Slurm's queue: stop it first");
        // The lock also tells of a job whose record cannot be read.
        let has_keeper = KeeperLock::is_held(&job.run);
        ensure!(
            !job.is_launched() && !has_keeper,
            "{name} is still running: stop or kill it first"
        );
        let folder = job.run.path().to_owned();
        let phase = job.phase_served(self.pipeline.plan.pipeline()).map(|phase| phase.name.clone());
        let phase = phase.filter(|_| job.record.phase.is_some());
        let was_finished = job.state().is_finished();
        for view in self.catalog.list(name)? {
            if let Some(protection) = retention::protection(&view) {
                bail!("{name} holds checkpoint {}, and {protection}", view.reference);
            }
        }
        remove_run(&folder).with_context(|| format!("cannot delete {name}"))?;
        if let Some(job) = self.jobs.remove(name) {
            self.drop_secrets(&job.file);
            self.release_successors(&job);
        }
        self.revision += 1;
        self.last_deletion = self.revision;
        if let Some(phase) = phase.filter(|_| !was_finished) {
            self.pipeline.halt(&phase, format!("{name} was deleted"));
        }
        // A failing index is replaced at the next request, and the job is gone either way.
        self.catalog.forget_job(name).ok();
        Ok(())
    }

    /// For a job that is done or gone. Never for one that is merely out of sight, as on a disk that
    /// is not mounted.
    pub(super) fn drop_secrets(&self, file: &RunFile) {
        let is_copy = |job: &Job| job.file.created == file.created;
        if !self.jobs.values().any(|job| is_copy(job) && job.record.stage != Stage::Done) {
            fs::remove_file(Secrets::path(&self.home, file)).ok();
        }
    }

    /// `own` is the group that the new job joins.
    fn free_name(&self, naming: Naming, own: Option<&Group>) -> Result<JobName, Error> {
        let groups = || self.jobs.values().filter_map(|job| job.file.group.as_ref()).chain(own);
        let is_taken = |name: &JobName| {
            self.jobs.contains_key(name) || groups().any(|group| group.name == *name)
        };
        let is_free = |name: &JobName| !is_taken(name) && is_vacant(self.home.run(name).path());
        match naming {
            Naming::Exact(name) if is_free(&name) => Ok(name),
            Naming::Exact(name) if !is_taken(&name) => Err(Error::Invalid(format!(
                "{} already holds other files. Choose another name",
                self.home.run(&name).path().display()
            ))),
            Naming::Exact(name) => Err(Error::Invalid(format!(
                "a job is already called {name}. Choose another name, or resume or delete that job"
            ))),
            Naming::Like(text) => {
                let stem = name_stem(&text, 8);
                let numbered = (2..).map(|number: u64| format!("{stem}-{number}"));
                let mut names = [stem.clone()].into_iter().chain(numbered).map(JobName::try_from);
                let free = names.find(|name| name.as_ref().map_or(true, is_free));
                free.context("no name is free")?.map_err(Error::invalid)
            }
        }
    }
}

/// As much of `text` as can start a name, with `room` left for numbers.
fn name_stem(text: &str, room: usize) -> String {
    let usable = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '-' };
    let characters = text.chars().skip_while(|c| !c.is_alphanumeric()).map(usable);
    let stem: String = characters.take(JobName::MAX_CHARACTERS - room).collect();
    if stem.is_empty() { "job".to_owned() } else { stem }
}
