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
        self.call(&Request::Tag { reference: reference.to_owned(), tag: tag.to_owned() })
    }

    /// Returns the checkpoint that had the tag.
    pub fn untag(&mut self, tag: &str) -> Result<CheckpointView, Error> {
        self.call(&Request::Untag { tag: tag.to_owned() })
    }

    pub fn pin(&mut self, reference: &str) -> Result<CheckpointView, Error> {
        self.call(&Request::Pin { reference: reference.to_owned(), pinned: true })
    }

    pub fn unpin(&mut self, reference: &str) -> Result<CheckpointView, Error> {
        self.call(&Request::Pin { reference: reference.to_owned(), pinned: false })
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
}
