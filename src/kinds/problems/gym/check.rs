//! Trying an environment before its job is queued.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use towerctl_run::capacity::Capacity;

use super::{Gym, GymLink, GymSpaces};
use crate::{Problem, Settings, Task, dqn::LARGE_OBSERVATION, problems::by};

/// The checks of a sweep's jobs follow each other within this time, and share one probe.
const PROBE_LASTS: Duration = Duration::from_secs(1);

struct Probe {
    gym: Gym,
    directory: PathBuf,
    spaces: GymSpaces,
    made: Instant,
}

/// Refuses a job whose Gymnasium environment cannot be trained on, and otherwise returns warnings.
/// It runs the user's code in `directory` with this process's variables, so only a client calls it.
pub fn check_gym(settings: &Settings, directory: &Path) -> Result<Vec<String>> {
    let Task::Dqn(task) = &settings.task else { return Ok(Vec::new()) };
    let Problem::Gym(gym) = &task.problem else { return Ok(Vec::new()) };
    let spaces = probe(gym, directory).with_context(|| format!("cannot use {gym}"))?;
    let input = task.options.fit(spaces.for_network())?.input();
    let footprint = task.options.footprint(spaces.observation_bytes(), spaces.step_limit);
    footprint.check(Capacity::of(settings.shared.slurm.as_ref()).memory)?;

    let mut warnings = Vec::new();
    let ours = task.options.max_episode_length;
    if let Some(theirs) = spaces.step_limit.filter(|&limit| limit > ours as u64) {
        warnings.push(format!(
            "{gym} allows {theirs} steps, and max_episode_length ends its episodes after {ours}"
        ));
    }
    let is_large = input.iter().product::<usize>() >= LARGE_OBSERVATION;
    if is_large && settings.shared.device.is_none() && !settings.wants_gpu() {
        warnings.push(format!(
            "{gym} has large observations, and device=auto takes a GPU for them only with \
             --set input={}",
            by(&input)
        ));
    }
    Ok(warnings)
}

fn probe(gym: &Gym, directory: &Path) -> Result<GymSpaces> {
    static LATEST: Mutex<Option<Probe>> = Mutex::new(None);
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let holds = |probe: &&Probe| {
        probe.gym == *gym && probe.directory == directory && probe.made.elapsed() < PROBE_LASTS
    };
    if let Some(probe) = latest.as_ref().filter(holds) {
        return Ok(probe.spaces.clone());
    }
    let log = tempfile::NamedTempFile::new()?;
    let spaces = GymLink::start(gym, directory, log.path(), Box::new(|| Ok(())))?.spaces().clone();
    let directory = directory.to_owned();
    *latest =
        Some(Probe { gym: gym.clone(), directory, spaces: spaces.clone(), made: Instant::now() });
    Ok(spaces)
}
