//! Turning each request into its reply.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use towerctl_run::JobName;

use super::Supervisor;
use crate::{
    Error, JobAction, JobView,
    protocol::{Changes, Refusal, Request, Revision},
};

/// How old the figures for processor time and memory may be while somebody is looking.
const FRESH: Duration = Duration::from_secs(2);

pub fn encode<T: Serialize>(outcome: Result<T>) -> String {
    let reply = outcome.map_err(|error| match Error::from(error) {
        error if error.is_usage() => Refusal::Invalid(error.to_string()),
        error => Refusal::Failed(error.to_string()),
    });
    serde_json::to_string(&reply).unwrap_or_else(|error| encode::<()>(Err(error.into())))
}

impl Supervisor {
    pub(super) fn answer(&mut self, request: Request) -> String {
        // These come many times a second. The rest must see the jobs as they are at this instant.
        let is_routine = matches!(
            request,
            Request::Changes { since: Some(_) }
                | Request::Job { .. }
                | Request::Act { action: JobAction::Frames { .. }, .. }
        );
        if !is_routine {
            self.maintain_catalog();
            self.look_at_all();
            self.pipeline.catch_up();
        }
        let reply = match request {
            Request::Identify | Request::Shutdown => return encode(Ok(&self.identity)),
            Request::Changes { since } => return encode(Ok(self.changes(since))),
            Request::Job { job } => return encode(self.fresh_view(&job)),
            Request::Checkpoints { job } => return encode(self.checkpoints(job.as_ref())),
            Request::Find { reference } => return encode(self.find_checkpoint(&reference)),
            Request::Submit(submission) => encode(self.admit(*submission, None)),
            Request::Sweep(order) => encode(self.admit_group(*order)),
            Request::FinishImport { job } => encode(self.finish_import(&job)),
            Request::Pipeline(order) => encode(self.take_order(*order)),
            Request::Act { job, action, caller } => {
                encode(self.act(&job, action, caller.map(|it| *it)))
            }
            Request::Tag { reference, tag } => encode(self.tag(&reference, &tag)),
            Request::Untag { tag } => encode(self.untag(&tag)),
            Request::Pin { reference, pinned } => encode(self.pin(&reference, pinned)),
            Request::Remove { reference } => encode(self.remove_checkpoint(&reference)),
            Request::Prune { job, pruning } => encode(self.prune(job.as_ref(), pruning)),
        };
        if !is_routine {
            self.advance();
        }
        reply
    }

    fn fresh_view(&mut self, name: &JobName) -> Result<JobView> {
        self.look_at(name);
        self.measure_if_older_than(FRESH);
        Ok(self.job(name)?.view(&self.catalog))
    }

    fn changes(&mut self, since: Option<Revision>) -> Changes {
        self.measure_if_older_than(FRESH);
        for job in self.jobs.values_mut().filter(|job| job.revision.is_none()) {
            self.revision += 1;
            job.revision = Some(self.revision);
        }
        let known = (since.filter(|since| since.supervisor == self.identity))
            .map(|since| since.number)
            .filter(|&number| number >= self.last_deletion);
        let changed = self.jobs.values().filter(|job| job.revision > known);
        Changes {
            revision: Revision { supervisor: self.identity.clone(), number: self.revision },
            complete: known.is_none(),
            jobs: changed.map(|job| job.view(&self.catalog)).collect(),
            machine: self.machine.view(),
            checkpoints_revision: self.catalog.revision(),
            pipeline: self.pipeline_view(),
        }
    }
}
