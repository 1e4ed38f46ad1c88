//! Starting queued jobs, oldest first, when there is room for them.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use towerctl_kinds::{Kind, RunFile};
use towerctl_run::{Activity, EventKind, JobName, Request, Status, Wanted, files::Durability};

use super::{
    Supervisor,
    job::{Job, Stage},
    placement::{Memory, Placement, memory_for, place},
    schedule::Heads,
};
use crate::{
    GpuView, JobState,
    launch::{Batch, KeeperLock, Launch},
    protocol::Caller,
};

/// A new job's GPU memory counts as taken for this long, since it only fills over its first updates.
const SETTLING: Duration = Duration::from_secs(180);

impl Supervisor {
    pub(super) fn start_queued_jobs(&mut self) {
        self.pass_on_failures();
        let is_queued =
            |job: &&Job| job.record.stage == Stage::Queued && job.kind() != Kind::Import;
        let mut queued: Vec<_> = self.jobs.values().filter(is_queued).collect();
        if queued.is_empty() {
            return;
        }
        queued.sort_by_key(|job| job.file.created);
        let mut gpus = self.gpus_with_promises();
        let mut starting = Vec::new();
        let mut waiting = Vec::new();
        let mut turns = SweepSlots::new(self.jobs.values(), self.machine.cores);
        let heads = Heads::new(self.jobs.values());
        for job in queued {
            if let Some(time) = job.not_before.filter(|&time| time > Instant::now()) {
                self.next_poll = self.next_poll.min(time);
                continue;
            }
            let wait = self
                .wait_for_predecessor(job)
                .or_else(|| heads.wait(job))
                .or_else(|| turns.wait(job));
            let cards =
                match wait.map_or_else(|| self.placement(job, gpus.as_deref()), Placement::Wait) {
                    Placement::Wait(reason) | Placement::Never(reason) => {
                        waiting.push((job.run.job().clone(), reason));
                        continue;
                    }
                    Placement::Anywhere => None,
                    Placement::On(cards, why) => {
                        promise(&mut gpus, &cards, memory_for(&job.file.settings));
                        Some((cards, why))
                    }
                };
            turns.take(job);
            starting.push((job.run.job().clone(), cards));
        }
        let threads = self.share_of_cores(|name| starting.iter().any(|(one, _)| one == name));
        for (name, cards) in starting {
            if let Err(error) = self.launch(&name, cards, threads) {
                waiting.push((name, format!("it cannot start yet: {error:#}")));
            }
        }
        for (name, reason) in waiting {
            if let Some(job) = self.jobs.get_mut(&name)
                && job.waiting.as_ref() != Some(&reason)
            {
                job.waiting = Some(reason);
                job.touch();
            }
        }
    }

    fn placement(&self, job: &Job, gpus: Option<&[GpuView]>) -> Placement {
        let free = job.file.settings.free_bytes(&job.run).unwrap_or(u64::MAX);
        match job.file.settings.shared.guards.disk_bytes {
            Some(floor) if free < floor => Placement::Wait(format!(
                "waiting for disk space: {} is free, and guard.disk asks for {}",
                ByteSize(free).display().si(),
                ByteSize(floor).display().si()
            )),
            _ => place(&job.file.settings, job.record.visible_gpus.as_deref(), gpus),
        }
    }

    fn gpus_with_promises(&self) -> Option<Vec<GpuView>> {
        let mut gpus = self.machine.gpus();
        for job in self.jobs.values().filter(|job| job.is_launched()) {
            let Some(Launch { gpus: cards, .. }) = &job.record.launch else { continue };
            let held = job.live.usage.and_then(|usage| usage.gpu_memory_bytes).unwrap_or(0);
            let lacking = match memory_for(&job.file.settings) {
                Memory::WholeCard => Memory::WholeCard,
                Memory::Bytes(_) if job.entered.elapsed() >= SETTLING => continue,
                Memory::Bytes(needed) => {
                    Memory::Bytes(needed.saturating_sub(held / cards.len().max(1) as u64))
                }
            };
            promise(&mut gpus, cards, lacking);
        }
        gpus
    }

    /// An equal share for every trainer that will be computing.
    fn share_of_cores(&self, is_starting: impl Fn(&JobName) -> bool) -> usize {
        let computes = |(name, job): &(&JobName, &Job)| {
            job.kind() != Kind::Exec
                && job.file.settings.shared.slurm.is_none()
                && (job.state() == JobState::Running || is_starting(name))
        };
        (self.machine.cores / self.jobs.iter().filter(computes).count().max(1)).max(1)
    }

    fn launch(
        &mut self,
        name: &JobName,
        cards: Option<(Vec<usize>, String)>,
        threads: usize,
    ) -> Result<()> {
        if !self.settle_inputs(name)? {
            return Ok(());
        }
        let (cards, why) = cards.unzip();
        let job = self.jobs.get_mut(name).context("no such job")?;
        let cpus = job.file.settings.shared.slurm.as_ref().map(|slurm| slurm.cpus);
        let take_lock = || KeeperLock::take(&job.run)?.context("its last keeper is still there");
        let lock = cpus.is_none().then(take_lock).transpose()?;
        let caller = Caller::read(&job.run)?;
        job.clear_last_launch(cpus.unwrap_or(threads))?;
        let launch = Launch::new(cards.unwrap_or_default(), cpus.map(|_| Batch::default()));
        // On record first. A launch that then never happens looks like a crash, and is retried.
        job.try_change(|record| {
            record.stage = Stage::Launched;
            record.since = chrono::Utc::now();
            record.launched = Some(record.since);
            record.launch = Some(launch.clone());
            record.schedule.after.clear();
            record.reason = None;
            record.exit_code = None;
        })?;
        job.entered = Instant::now();
        job.waiting = None;
        if let Some(why) = why {
            job.note(EventKind::Note, why);
        }
        self.watch.add(job.run.path());
        // Under Slurm, the next round submits it.
        let Some(lock) = lock else { return Ok(()) };
        let started = launch.start(&self.program, &job.run, caller, lock);
        job.live.keeper = Some(started.inspect_err(|_| job.enter(Stage::Queued, None))?);
        Ok(())
    }
}

/// Keeps a sweep from starting all its jobs at once.
struct SweepSlots<'a> {
    running: BTreeMap<&'a JobName, usize>,
    cores: usize,
}

impl<'a> SweepSlots<'a> {
    fn new(jobs: impl Iterator<Item = &'a Job>, cores: usize) -> Self {
        let mut turns = Self { running: BTreeMap::new(), cores };
        jobs.filter(|job| job.is_launched()).for_each(|job| turns.take(job));
        turns
    }

    fn take(&mut self, job: &'a Job) {
        if let Some(group) = &job.file.group {
            *self.running.entry(&group.name).or_default() += 1;
        }
    }

    /// Why the job must wait, if it must.
    fn wait(&self, job: &Job) -> Option<String> {
        let group = job.file.group.as_ref()?;
        let limit =
            group.parallel.or(job.file.settings.shared.slurm.is_none().then_some(self.cores))?;
        (*self.running.get(&group.name)? >= limit)
            .then(|| format!("waiting for its turn: {} runs {limit} at a time", group.name))
    }
}

fn promise(gpus: &mut Option<Vec<GpuView>>, cards: &[usize], memory: Memory) {
    for gpu in gpus.iter_mut().flatten().filter(|gpu| cards.contains(&gpu.index)) {
        let bytes = match memory {
            Memory::Bytes(bytes) => bytes,
            Memory::WholeCard => gpu.free_bytes(),
        };
        gpu.used_bytes = gpu.used_bytes.saturating_add(bytes);
        gpu.ours_bytes = gpu.ours_bytes.saturating_add(bytes);
    }
}

impl Job {
    /// Leaves nothing that could be taken for the new launch's word, or for a request to it.
    fn clear_last_launch(&mut self, threads: usize) -> Result<()> {
        // The trainer writes to this file too.
        let mut file = RunFile::read(&self.run)?;
        if file.threads.is_none() && self.kind() != Kind::Exec {
            file.threads = Some(threads);
            file.write(&self.run)?;
        }
        self.file = file;
        self.move_secrets_out()?;
        self.run.clear_exit()?;
        self.run.reserve_room()?;
        let status = Status {
            heartbeat: chrono::Utc::now(),
            pid: 0,
            activity: Activity::Starting,
            failure: None,
            farewell: None,
            workers: Vec::new(),
            ..self.status.clone()
        };
        self.run.write_status(&status, Durability::Synced)?;
        self.status = status;

        // Changes that the last launch never took, or that came while there was none.
        let lost =
            Vec::from_iter(self.untaken_changes().map(|(key, value)| (key.clone(), value.clone())));
        let met = self.status.met;
        self.tell(|control| {
            if control.wanted != Wanted::Paused {
                control.wanted = Wanted::Running;
            }
            control.requests.clear();
            for (key, value) in lost {
                control.ask(Request::Adjust { key, value }, met);
            }
        })?;
        // Even if it says nothing new, since only a file that exists can trade with its spare.
        self.run.write_control(&self.control)
    }
}
