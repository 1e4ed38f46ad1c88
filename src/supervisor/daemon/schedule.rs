//! Jobs that wait for other jobs: for their predecessors, or for their turn in a queue.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use towerctl_kinds::{InputError, Settings};
use towerctl_run::{EventKind, Inputs, JobName};

use super::{
    Supervisor,
    job::{Job, Stage},
    no_such_job,
};
use crate::{Error, JobState, Schedule};

/// For each queue, the job whose turn it is.
pub struct Heads<'a>(BTreeMap<&'a JobName, &'a Job>);

impl<'a> Heads<'a> {
    /// A parked job keeps its place, since parking is meant to leave the machine free.
    pub fn new(jobs: impl Iterator<Item = &'a Job>) -> Self {
        let mut heads = BTreeMap::new();
        let place = |job: &Job| (!job.is_launched(), job.file.created);
        for job in jobs.filter(|job| !job.state().is_finished()) {
            if let Some(queue) = &job.record.schedule.queue {
                let head = heads.entry(queue).or_insert(job);
                if place(job) < place(head) {
                    *head = job;
                }
            }
        }
        Self(heads)
    }

    /// Why the job must wait, if it must.
    pub fn wait(&self, job: &Job) -> Option<String> {
        let queue = job.record.schedule.queue.as_ref()?;
        let head = self.0.get(queue).filter(|head| head.run.job() != job.run.job())?;
        Some(format!("waiting in queue {queue} behind {}", described(head)))
    }
}

fn described(job: &Job) -> String {
    match job.state() {
        state @ (JobState::Parked | JobState::Paused) => {
            format!("{}, which is {state}", job.run.job())
        }
        _ => job.run.job().to_string(),
    }
}

impl Supervisor {
    /// Replaces each group by its jobs. As they must exist already, no cycle can arise.
    pub(super) fn resolve_schedule(&self, schedule: Schedule) -> Result<Schedule> {
        let mut after = Vec::new();
        for name in &schedule.after {
            let jobs: Vec<_> =
                self.jobs.get(name).into_iter().chain(self.members_of(name)).collect();
            ensure!(!jobs.is_empty(), Error::Invalid(no_such_job(name)));
            after.extend(jobs.iter().map(|job| job.run.job().clone()));
        }
        after.sort();
        after.dedup();
        Ok(Schedule { after, ..schedule })
    }

    /// Whether another job has yet to finish before a new one with this schedule starts.
    pub(super) fn has_predecessor(&self, schedule: &Schedule) -> bool {
        let is_ahead = |job: &Job| {
            schedule.queue.is_some()
                && job.record.schedule.queue == schedule.queue
                && !job.state().is_finished()
        };
        let is_due = |name| self.jobs.get(name).is_some_and(|job| job.state() != JobState::Done);
        schedule.after.iter().any(is_due) || self.jobs.values().any(is_ahead)
    }

    /// A predecessor may yet make a checkpoint that is missing now, but no job that is.
    pub(super) fn inputs_at_admission(
        &self,
        settings: &Settings,
        awaits: bool,
    ) -> Result<Inputs, InputError> {
        let named = settings.shared.from.as_ref().and_then(|from| from.split_once(':'));
        let is_known =
            named.is_none_or(|(job, _)| job.parse().is_ok_and(|job| self.jobs.contains_key(&job)));
        match self.catalog.inputs_for(settings) {
            Err(InputError::Missing { .. }) if awaits && is_known => Ok(Inputs::new()),
            found => found,
        }
    }

    /// Looks up the inputs of a job whose turn has come. Fails it if they are not there.
    pub(super) fn settle_inputs(&mut self, name: &JobName) -> Result<bool> {
        let job = self.job(name)?;
        if !job.record.awaits_inputs {
            return Ok(true);
        }
        match self.catalog.inputs_for(&job.file.settings) {
            Ok(inputs) => {
                self.catalog.add_job(name, &inputs);
                let stamps =
                    self.pipeline.stamper.stamps(&self.job(name)?.file.settings, &self.home);
                let job = self.job_mut(name)?;
                job.file.inputs = inputs;
                job.file.write(&job.run)?;
                job.record.data = stamps;
                job.record.awaits_inputs = false;
                Ok(true)
            }
            Err(error) => {
                self.fail_unstarted(name, error.to_string());
                Ok(false)
            }
        }
    }

    /// Why the job must wait for a predecessor, if it must.
    pub(super) fn wait_for_predecessor(&self, job: &Job) -> Option<String> {
        let predecessors = job.record.schedule.after.iter().filter_map(|name| self.jobs.get(name));
        let mut open = predecessors.filter(|it| it.state() != JobState::Done || it.record.owes_tag);
        Some(format!("waiting for {}", described(open.next()?)))
    }

    /// Fails the jobs whose predecessor will not be done, and queues them again once it may be.
    pub(super) fn pass_on_failures(&mut self) {
        loop {
            let verdict =
                |(name, job): (&JobName, &Job)| match (job.record.stage, self.obstacle(job)) {
                    (Stage::Queued, Some(cause)) => Some((name.clone(), Some(cause))),
                    (Stage::Failed, None) if job.record.is_blocked => Some((name.clone(), None)),
                    _ => None,
                };
            let Some((name, cause)) = self.jobs.iter().find_map(verdict) else { return };
            let Some(job) = self.jobs.get_mut(&name) else { return };
            job.record.is_blocked = cause.is_some();
            match cause {
                Some(cause) => self.fail_unstarted(&name, cause),
                None => {
                    job.note(EventKind::Note, "its predecessor goes on, so it waits again");
                    job.enter(Stage::Queued, None);
                }
            }
        }
    }

    /// For a job that has been deleted. If it was done, nothing waits for it any more.
    pub(super) fn release_successors(&mut self, deleted: &Job) {
        let name = deleted.run.job();
        let waits = |job: &&mut Job| job.record.schedule.after.contains(name);
        for job in
            self.jobs.values_mut().filter(waits).filter(|_| deleted.state() == JobState::Done)
        {
            job.record.schedule.after.retain(|other| other != name);
            job.is_unsaved = true;
        }
    }

    fn obstacle(&self, job: &Job) -> Option<String> {
        job.record.schedule.after.iter().find_map(|name| {
            // A newer job may have taken the name of one that was deleted.
            let predecessor = self.jobs.get(name).filter(|it| it.file.created < job.file.created);
            let fate = match predecessor.map(Job::state) {
                None => "was deleted",
                Some(JobState::Failed) => "failed",
                Some(JobState::Stopped) => "was stopped",
                Some(_) => return None,
            };
            Some(format!("it did not start, since its predecessor {name} {fate}"))
        })
    }

    fn fail_unstarted(&mut self, name: &JobName, cause: String) {
        if let Some(job) = self.jobs.get(name) {
            job.note(EventKind::Failed, &cause);
            job.report_failure(&cause);
        }
        self.conclude(name, Stage::Failed, Some(cause));
    }
}
