//! Refusing a job whose buffer or rollout cannot fit where it is to run.

use towerctl_kinds::{Footprint, Settings};
use towerctl_run::capacity::{Capacity, MemoryLimit};

use super::Client;
use crate::Error;

impl Client {
    pub(super) fn check_memory(&mut self, settings: &Settings) -> Result<(), Error> {
        let footprint = Footprint::of(settings, settings.task.needs().problem_file);
        let Some(footprint) = footprint.map_err(Error::invalid)? else { return Ok(()) };
        let slurm = settings.shared.slurm.as_ref();
        let limit = match slurm {
            _ if !footprint.follows_device || !settings.wants_gpu() => Capacity::of(slurm).memory,
            // Slurm has yet to choose the card.
            Some(_) => None,
            None => self.largest_gpu()?.or_else(MemoryLimit::here),
        };
        footprint.check(limit).map_err(Error::invalid)
    }

    fn largest_gpu(&mut self) -> Result<Option<MemoryLimit>, Error> {
        let largest = self.overview()?.machine.gpus.iter().map(|gpu| gpu.total_bytes).max();
        Ok(largest.map(|bytes| MemoryLimit { bytes, source: "the largest GPU has" }))
    }
}
