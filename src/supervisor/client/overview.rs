//! A client's copy of the jobs, the pipeline and the machine, kept fresh cheaply.

use towerctl_kinds::LARGE_GPU_BYTES;
use towerctl_run::JobName;

use super::Client;
use crate::{
    Error, GpuView, JobView, MachineView, PipelineView, SupervisorView,
    protocol::{Changes, Request, Revision},
};

/// Start from the default, and pass it to [`Client::refresh`] again and again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overview {
    /// Oldest first, archived ones included.
    pub jobs: Vec<JobView>,
    pub pipeline: PipelineView,
    pub machine: MachineView,
    /// Differs whenever [`Client::checkpoints`] might.
    pub checkpoints_revision: u64,
    /// Differs after the supervisor has died and another has been started.
    pub supervisor: SupervisorView,
    /// How far this copy is up to date. `None` asks for everything.
    pub revision: Option<u64>,
}

impl Overview {
    /// Whether the home is empty, and some card has room for the preset `gpu`.
    pub fn offers_gpu_preset(&self) -> bool {
        let is_large = |gpu: &GpuView| gpu.free_bytes() >= LARGE_GPU_BYTES;
        self.jobs.is_empty() && self.machine.gpus.iter().any(is_large)
    }

    pub fn job(&self, name: &JobName) -> Option<&JobView> {
        self.jobs.iter().find(|job| job.name == *name)
    }

    fn apply(&mut self, changes: Changes) -> bool {
        let changed = changes.complete
            || !changes.jobs.is_empty()
            || changes.pipeline != self.pipeline
            || changes.machine != self.machine
            || changes.checkpoints_revision != self.checkpoints_revision;
        if changes.complete {
            self.jobs.clear();
        }
        for job in changes.jobs {
            match self.jobs.iter_mut().find(|known| known.name == job.name) {
                Some(known) => *known = job,
                None => self.jobs.push(job),
            }
        }
        self.jobs.sort_by_key(|job| job.created);
        self.pipeline = changes.pipeline;
        self.machine = changes.machine;
        self.checkpoints_revision = changes.checkpoints_revision;
        self.supervisor = changes.revision.supervisor;
        self.revision = Some(changes.revision.number);
        changed
    }
}

impl Client {
    /// Brings `overview` up to date and says whether anything in it changed. Only the jobs that
    /// changed cross the socket, so idle ones cost nothing.
    pub fn refresh(&mut self, overview: &mut Overview) -> Result<bool, Error> {
        let revision = |number| Revision { supervisor: overview.supervisor.clone(), number };
        let changes = self.call(&Request::Changes { since: overview.revision.map(revision) })?;
        Ok(overview.apply(changes))
    }

    /// The job of this name, or else every job of the group, oldest first. At least one.
    pub fn jobs_called(&mut self, name: &JobName) -> Result<Vec<JobView>, Error> {
        self.job(name).map(|job| vec![job]).or_else(|refusal| {
            let Error::Failed(_) = refusal else { return Err(refusal) };
            let mut jobs = self.overview()?.jobs;
            jobs.retain(|job| job.answers_to(name));
            if jobs.is_empty() { Err(refusal) } else { Ok(jobs) }
        })
    }

    pub fn overview(&mut self) -> Result<Overview, Error> {
        let mut overview = Overview::default();
        self.refresh(&mut overview)?;
        Ok(overview)
    }
}
