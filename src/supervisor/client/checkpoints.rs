//! Requests about checkpoints.
//!
//! A `reference` is an id prefix, a tag, `JOB:latest`, `JOB:best` or `JOB:<step>`.

use towerctl_run::JobName;

use super::Client;
use crate::{CheckpointView, Error, Pruning, protocol::Request};

impl Client {
    /// One job's checkpoints or everyone's, by job name and then by step.
    pub fn checkpoints(&mut self, job: Option<&JobName>) -> Result<Vec<CheckpointView>, Error> {
        self.call(&Request::Checkpoints { job: job.cloned() })
    }

    pub fn find(&mut self, reference: &str) -> Result<CheckpointView, Error> {
        self.call(&Request::Find { reference: reference.to_owned() })
    }

    /// Moves the tag here if another checkpoint has it.
    pub fn tag(&mut self, reference: &str, tag: &str) -> Result<CheckpointView, Error> {
        self.mark(reference, |reference| Request::Tag { reference, tag: tag.to_owned() })
    }

    /// Returns the checkpoint that had the tag.
    pub fn untag(&mut self, tag: &str) -> Result<CheckpointView, Error> {
        self.unmark(&Request::Untag { tag: tag.to_owned() })
    }

    pub fn pin(&mut self, reference: &str) -> Result<CheckpointView, Error> {
        self.mark(reference, |reference| Request::Pin { reference, pinned: true })
    }

    pub fn unpin(&mut self, reference: &str) -> Result<CheckpointView, Error> {
        self.unmark(&Request::Pin { reference: reference.to_owned(), pinned: false })
    }

    /// Refused while it is tagged, pinned, needed, or among an unfinished job's newest.
    pub fn remove(&mut self, reference: &str) -> Result<CheckpointView, Error> {
        self.call(&Request::Remove { reference: reference.to_owned() })
    }

    /// Drops the thinned history of one job or of all, and returns it. The newest, the best and
    /// whatever is tagged, pinned or needed stay.
    pub fn prune(
        &mut self,
        job: Option<&JobName>,
        pruning: Pruning,
    ) -> Result<Vec<CheckpointView>, Error> {
        self.call(&Request::Prune { job: job.cloned(), pruning })
    }

    /// A mark promises that the checkpoint stays, so a program's own file is copied. That is done
    /// here, since it may take minutes.
    fn mark(
        &mut self,
        reference: &str,
        request: impl FnOnce(String) -> Request,
    ) -> Result<CheckpointView, Error> {
        let view = self.find(reference)?;
        if view.external.is_none() {
            return self.call(&request(reference.to_owned()));
        }
        view.open(&self.home)?.keep_copy(&self.home)?;
        // By id, since the program may have saved again meanwhile.
        self.call(&request(view.reference.id.to_string()))
    }

    fn unmark(&mut self, request: &Request) -> Result<CheckpointView, Error> {
        let view: CheckpointView = self.call(request)?;
        if view.external.is_some() && view.tags.is_empty() && !view.pinned {
            view.open(&self.home)?.drop_copy(&self.home)?;
        }
        Ok(view)
    }
}
