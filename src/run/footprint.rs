//! The memory that a job's buffer or rollout grows to, as its settings tell.
//!
//! Networks and their activations come on top, so a job that passes the check may still not fit.

use std::path::Path;

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use crate::{
    Settings,
    capacity::MemoryLimit,
    problems::Mdp,
    settings::{DecisionTask, Domain, DqnTask, PpoTask, Problem, Task},
};

/// What a replay buffer keeps of a step beside its observation: its move, slot and priority.
const REPLAY_STEP_BYTES: u64 = 96;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Footprint {
    pub bytes: u64,
    /// Whether a job on a GPU keeps it there.
    pub follows_device: bool,
    what: &'static str,
    /// The settings that it grows with.
    keys: &'static str,
}

impl Footprint {
    /// Two frames of 84×84×3 bytes, and the policy's memory of 1250 numbers.
    pub const ROLLOUT_STEP_BYTES: usize = 2 * 84 * 84 * 3 + 1250 * 4;
    /// The steps that a decision-focused job's deep solver keeps.
    pub const SOLVER_BUFFER_STEPS: usize = 100_000;

    /// `None` for a job that has no such store. `problem` is the user's MDP, or the job's copy.
    pub fn of(settings: &Settings, problem: Option<&Path>) -> Result<Option<Self>> {
        Ok(match &settings.task {
            Task::Ppo(task) => Some(Self::rollout(task, settings.shared.env.workers)),
            Task::Dqn(task) => {
                let spaces = match task.problem.spaces() {
                    None => problem.map(Mdp::read).transpose()?.map(|mdp| mdp.spaces()),
                    known => known,
                };
                spaces.map(|spaces| Self::replay(task, spaces.observation.iter().product()))
            }
            Task::DecisionFocused(task) => Some(Self::trajectories(task)),
            _ => None,
        })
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

    fn rollout(task: &PpoTask, workers: usize) -> Self {
        let played = (task.steps + 1) * workers;
        Self {
            // Its steps are copied once, as they are joined into one tensor.
            bytes: 2 * (played * Self::ROLLOUT_STEP_BYTES) as u64,
            follows_device: true,
            what: "its rollout",
            keys: "steps or env.workers",
        }
    }

    fn replay(DqnTask { problem, options }: &DqnTask, observation_size: usize) -> Self {
        let longest_episode = match *problem {
            Problem::TestMdp { max_time, .. } => max_time.min(options.max_episode_length as u64),
            _ => options.max_episode_length as u64,
        };
        let (entry_steps, keys) = match options.recurrence {
            true => (longest_episode, "buffer_size or max_episode_length"),
            false => (1, "buffer_size"),
        };
        let played = options.max_steps.saturating_add(options.train_start as u64 * entry_steps);
        let steps = played.min(options.buffer_size as u64 * entry_steps);
        let number_bytes = if matches!(problem, Problem::Tower { .. }) { 1 } else { 4 };
        let step_bytes = observation_size as u64 * number_bytes + REPLAY_STEP_BYTES;
        Self {
            bytes: 2 * steps * step_bytes,
            follows_device: false,
            what: "its replay buffer and the copy that is saved",
            keys,
        }
    }

    fn trajectories(task: &DecisionTask) -> Self {
        // An action, a signal, a reward and a probability.
        let logged = (task.instances * task.trajectories * task.horizon) as u64 * 4 * 8;
        let keeps_buffers = task.solver.keep_buffer && task.domain != Domain::Gridworld;
        if !keeps_buffers {
            let keys = "instances, trajectories or horizon";
            return Self { bytes: logged, follows_device: false, what: "its trajectories", keys };
        }
        let buffer = Self::SOLVER_BUFFER_STEPS as u64 * (task.size as u64 * 4 + REPLAY_STEP_BYTES);
        Self {
            bytes: logged + task.instances as u64 * buffer,
            follows_device: false,
            what: "its trajectories and its solvers' buffers",
            keys: "instances, trajectories or horizon, or set solver.keep_buffer=false",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, settings::Layers};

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
        assert_eq!(megabytes(Kind::Gail, "steps=999 env.workers=100"), 9467);
    }
}
