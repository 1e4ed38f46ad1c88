//! Keeping up with what jobs are doing.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;
use towerctl_kinds::{RunFile, Task};
use towerctl_run::{Activity, EventKind, JobName, Wanted};

use super::{
    Supervisor,
    job::{Intent, Job, Stage},
};
use crate::{
    launch::{KeeperLock, Launch},
    process::{ProcessTable, signal_all},
    shutdown::Shutdown,
    slurm::SlurmState,
};

/// How long a trainer whose keeper was killed has to save before it is killed too.
const ORPHAN_GRACE: Duration = Duration::from_secs(30);
/// A shutdown parks jobs with SIGTERM, and those must run again after the reboot. So a job that
/// parks unasked counts as parked for good only if the machine is still up this much later.
const SHUTDOWN_WINDOW: Duration = Duration::from_secs(120);

/// A job on another machine is taken for dead after this long without a heartbeat or a lock.
const REMOTE_SILENCE: chrono::TimeDelta = chrono::TimeDelta::minutes(3);

enum Processes {
    Alive,
    /// Worth another look very soon.
    Leaving,
    Gone,
}

impl Supervisor {
    pub(super) fn look_at_all(&mut self) {
        let is_open = |job: &Job| {
            job.is_launched()
                || job.is_unsaved
                || job.is_parked_unasked()
                || job.record.owes_tag
                || job.unreadable.is_some()
        };
        let open = self.jobs.iter().filter(|(_, job)| is_open(job));
        for name in open.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.look_at(&name);
        }
    }

    pub(super) fn look_at(&mut self, name: &JobName) {
        if let Err(error) = self.try_look_at(name) {
            log!("{name}: {error:#}");
        }
    }

    fn try_look_at(&mut self, name: &JobName) -> Result<()> {
        let Some(job) = self.jobs.get_mut(name) else { return Ok(()) };
        if job.is_unsaved {
            job.try_change(|_| ()).ok();
        }
        if job.record.owes_tag {
            self.conclude(name, Stage::Done, None);
            self.advance();
        } else if job.unreadable.is_some() && !job.is_unsaved {
            self.read_again(name)?;
        }
        let job = self.job_mut(name)?;
        if job.is_parked_unasked() {
            return job.settle_unasked_park();
        }
        if !job.is_launched() {
            return Ok(());
        }
        // In this order, what is read of a job that has ended is its last word.
        let processes = job.processes()?;
        job.read_status();
        let synced = self.take_new_checkpoints(name);
        match processes {
            Processes::Alive => {}
            Processes::Leaving => self.poll_soon(),
            // Not while the catalog is failing, or a finished job would go without its tag.
            Processes::Gone if synced.is_err() && self.catalog.is_failing() => {}
            Processes::Gone => self.end_launch(name)?,
        }
        synced
    }

    pub(super) fn maintain_catalog(&mut self) {
        let was_failing = self.catalog.is_failing();
        match self.catalog.maintain() {
            // The pipeline has stood still meanwhile.
            Ok(()) if was_failing => self.advance(),
            Ok(()) => {}
            Err(error) => log!("{error:#}"),
        }
    }

    /// Reading every process of the machine is dear, so it is done mostly while somebody looks.
    pub(super) fn measure_if_older_than(&mut self, age: Duration) {
        if self.measured.is_some_and(|measured| measured.elapsed() < age) {
            return;
        }
        self.machine.forget_pids();
        let mut table = None;
        for job in self.jobs.values_mut() {
            let Some(kept) = &job.live.kept else { continue };
            self.measured = Some(Instant::now());
            let table = table.get_or_insert_with(ProcessTable::read);
            let processes = table.descendants(kept.keeper, &kept.launch);
            job.live.usage = self.machine.usage(&processes, &mut job.live.cpu);
            self.machine.our_pids.extend(processes.iter().map(|stat| stat.pid.cast_unsigned()));
            job.touch();
        }
    }
}

impl Job {
    fn is_parked_unasked(&self) -> bool {
        self.record.stage == Stage::Parked && self.control.wanted == Wanted::Running
    }

    fn settle_unasked_park(&mut self) -> Result<()> {
        if self.may_run_again()
            && self.record.launch.as_ref().is_some_and(Launch::has_lost_its_machine)
        {
            self.note(EventKind::Note, "it was running when the machine shut down, so it goes on");
            self.enter(Stage::Queued, None);
        } else if self.entered.elapsed() > SHUTDOWN_WINDOW {
            self.want(Wanted::Parked)?;
        }
        Ok(())
    }

    fn read_status(&mut self) {
        let Ok(Some(status)) = self.run.read_status() else { return };
        let is_paused = |activity| activity == Activity::Paused;
        if is_paused(status.activity) != is_paused(self.status.activity) {
            self.live.changed = Some(status.heartbeat);
        }
        let may_have_adjusted = status.met != self.status.met && !self.record.adjusted.is_empty();
        if let Some(Ok(file)) = may_have_adjusted.then(|| RunFile::read(&self.run)) {
            self.file = file;
        }
        // Heartbeats differ in any case, and NaN differs even from itself.
        if (status.heartbeat, status.activity) != (self.status.heartbeat, self.status.activity) {
            self.touch();
        }
        self.status = status;
    }

    /// Only Slurm knows whether a job that has ended will run again, unless it is done.
    fn processes_in_slurm(&self) -> Processes {
        let is_done = self.status.activity == Activity::Done && self.run.exit_path().exists();
        let has_ended =
            self.live.slurm_launch.slurm_state.as_ref().is_some_and(SlurmState::is_final);
        if is_done || has_ended { Processes::Gone } else { Processes::Alive }
    }

    /// The home has moved to this machine, and the job's files are all that reaches the other.
    fn processes_on(&mut self, host: &str) -> Result<Processes> {
        if self.record.intent == Some(Intent::Kill) {
            self.want(Wanted::Stopped)?;
        }
        self.waiting = Some(format!("it runs on {host}"));
        self.read_status();
        let is_heard = chrono::Utc::now() - self.status.heartbeat < REMOTE_SILENCE;
        let lives = is_heard || matches!(KeeperLock::take(&self.run), Ok(None));
        Ok(if lives && !self.run.exit_path().try_exists()? {
            Processes::Alive
        } else {
            Processes::Gone
        })
    }

    /// Also sees to a kill that was asked for, and to processes that have lost their keeper.
    fn processes(&mut self) -> Result<Processes> {
        let Some(launch) = self.record.launch.clone() else { return Ok(Processes::Gone) };
        if launch.batch.is_some() {
            return Ok(self.processes_in_slurm());
        } else if let Some(host) = launch.other_host() {
            return self.processes_on(host);
        }
        let is_killed = self.record.intent == Some(Intent::Kill);
        // A file system that fails to answer must not pass for a keeper that has died.
        let is_locked = self.run.path().try_exists()? && KeeperLock::take(&self.run)?.is_none();
        // The lock's file may have been deleted, or the folder restored from a backup.
        let has_keeper = is_locked || launch.has_living_keeper(&self.run);
        let has_exited = self.run.exit_path().try_exists()?;
        if has_keeper {
            if self.live.kept.is_none() {
                self.live.kept = launch.kept(&self.run);
                self.touch();
            }
            if is_killed {
                self.kill_processes(&launch);
            }
            let is_brief = has_exited && self.live.hurry();
            return Ok(if is_brief { Processes::Leaving } else { Processes::Alive });
        }
        if has_exited || !launch.is_local() {
            return Ok(Processes::Gone);
        }
        let table = ProcessTable::read();
        let orphans = launch.orphans(&self.run, &table);
        if orphans.is_empty() {
            return Ok(Processes::Gone);
        }
        if is_killed {
            signal_all(&orphans, Signal::KILL);
        } else {
            let shutdown =
                self.live.orphans.get_or_insert_with(|| match &self.file.settings.task {
                    Task::Exec(task) => Shutdown::new(task.stop_signal, task.stop_grace),
                    _ => Shutdown::new(Signal::TERM, ORPHAN_GRACE),
                });
            shutdown.advance(&orphans);
        }
        Ok(if self.live.hurry() { Processes::Leaving } else { Processes::Alive })
    }

    fn kill_processes(&self, launch: &Launch) {
        let table = ProcessTable::read();
        let processes = match &self.live.kept {
            Some(kept) => table.descendants(kept.keeper, &launch.id),
            // Without keeper.json they are found by the launch's variable, the keeper among them.
            None => launch.orphans(&self.run, &table),
        };
        signal_all(&processes, Signal::KILL);
    }
}
