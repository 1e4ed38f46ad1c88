//! The memory that a job's buffer or rollout grows to, as its settings tell.
//!
//! Networks and their activations come on top, so a job that passes the check may still not fit.

use std::path::Path;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use towerctl_run::capacity::MemoryLimit;

use crate::Settings;

/// What a replay buffer keeps of a step beside its observation: its move, slot and priority.
pub(crate) const REPLAY_STEP_BYTES: u64 = 96;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Footprint {
    pub bytes: u64,
    /// Whether a job on a GPU keeps it there.
    pub follows_device: bool,
    pub(crate) what: &'static str,
    /// The settings that it grows with.
    pub(crate) keys: &'static str,
}

impl Footprint {
    /// A frame of 84×84×3 bytes, a row of the policy's memory, and the places of its 50 rows.
    pub const ROLLOUT_STEP_BYTES: usize = 84 * 84 * 3 + 25 * 4 + 50 * 8;
    /// The steps that a decision-focused job's deep solver keeps.
    pub const SOLVER_BUFFER_STEPS: usize = 100_000;

    /// `None` for a job that has no such store. `problem` is the user's MDP, or the job's copy.
    pub fn of(settings: &Settings, problem: Option<&Path>) -> Result<Option<Self>> {
        settings.task.workload().footprint(problem)
    }

    pub fn check(self, limit: Option<MemoryLimit>) -> Result<()> {
        let Some(MemoryLimit { bytes, source }) = limit else { return Ok(()) };
        let [needed, there] = [self.bytes, bytes].map(|bytes| ByteSize(bytes).display().si());
        let Self { what, keys, .. } = self;
        ensure!(
            self.bytes <= bytes,
            "the job needs {needed} of memory for {what}, and {source} {there}. Lower {keys}"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, Layers};

    fn megabytes(kind: Kind, changes: &str) -> u64 {
        let changes: Vec<_> = changes.split(' ').map(|change| change.parse().unwrap()).collect();
        let settings = Layers::preset("full").unwrap().with(&changes).job(kind).unwrap();
        Footprint::of(&settings, None).unwrap().unwrap().bytes / 1_000_000
    }

    #[test]
    fn a_buffer_counts_only_the_steps_that_it_will_hold() {
        let tower = |changes| megabytes(Kind::Dqn, &format!("problem=tower {changes}"));
        assert_eq!(tower("buffer_size=1e6 max_steps=1e9"), 42_528);
        assert_eq!(tower("buffer_size=1e6 max_steps=800"), 42);
        assert_eq!(tower("buffer_size=1e4 max_steps=1e9 recurrence=true"), 42_528);
    }

    #[test]
    fn a_rollout_grows_with_its_steps_and_its_workers() {
        assert_eq!(megabytes(Kind::Gail, "steps=999 env.workers=100"), 2166);
    }
}
