//! `episodes.jsonl`: one line for each episode played.

use std::{
    fmt,
    io::{self, Seek, SeekFrom},
    ops::ControlFlow,
    path::Path,
};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{RunDir, files, jsonl::Follower};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub time: DateTime<Utc>,
    /// The update in which it ended.
    pub step: u64,
    pub worker: usize,
    pub seed: u32,
    pub start_floor: u32,
    /// The floor reached.
    pub floor: u32,
    /// The game's own reward, without bonuses.
    pub reward: f32,
    pub steps: u64,
    /// Why it ended, as in `time_out`, or [`Episode::CUT`]. Empty while it is being played.
    pub end: String,
}

impl Episode {
    /// The episode was broken off, so all that is known is that the agent got this far.
    pub const CUT: &str = "cut";
    /// The agent cleared the top floor.
    pub const FINISHED: &str = "finished";
    /// The agent cleared the one floor that it was to play.
    pub const CLEARED: &str = "cleared";

    /// One that has had no step yet.
    pub fn beginning(worker: usize, seed: u32, floor: u32) -> Self {
        let time = Utc::now();
        let end = String::new();
        Self { time, step: 0, worker, seed, start_floor: floor, floor, reward: 0.0, steps: 0, end }
    }

    pub fn is_cut(&self) -> bool {
        self.end == Self::CUT
    }

    pub fn is_running(&self) -> bool {
        self.end.is_empty()
    }

    /// Whether it was played to its end.
    pub fn is_finished(&self) -> bool {
        !self.is_running() && !self.is_cut()
    }

    /// Whether it ended on a floor that the agent did not get past.
    pub fn is_failure(&self) -> bool {
        self.is_finished() && ![Self::FINISHED, Self::CLEARED].contains(&self.end.as_str())
    }
}

impl RunDir {
    /// Moves the episodes of updates after `step` to `episodes-abandoned.jsonl`. A job that goes
    /// back to a checkpoint plays them again, and no reader should have to know that.
    pub fn abandon_episodes_after(&self, step: u64) -> Result<()> {
        #[derive(Deserialize)]
        struct Stamped {
            step: u64,
        }

        let path = self.episodes_path();
        let kept_bytes = length_up_to(&path, step, |line: Stamped| line.step)?;
        let mut episodes = files::open_append(&path)?;
        if episodes.metadata()?.len() > kept_bytes {
            let mut abandoned = files::open_append(&self.path().join("episodes-abandoned.jsonl"))?;
            episodes.seek(SeekFrom::Start(kept_bytes))?;
            io::copy(&mut episodes, &mut abandoned)?;
            episodes.set_len(kept_bytes)?;
        }
        Ok(())
    }
}

/// Where the last line of an update up to `step` ends.
pub(crate) fn length_up_to<Line: DeserializeOwned>(
    path: &Path,
    step: u64,
    step_of: impl Fn(Line) -> u64,
) -> io::Result<u64> {
    let mut length = 0;
    Follower::new(path.to_owned()).read_lines_to(|line, end| {
        if serde_json::from_slice(line).is_ok_and(|line| step_of(line) <= step) {
            length = end;
        }
        ControlFlow::Continue(())
    })?;
    Ok(length)
}

impl fmt::Display for Episode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { worker, seed, start_floor, floor, reward, steps, end, .. } = self;
        write!(
            formatter,
            "worker {worker}  seed {seed}  floor {start_floor} -> {floor}  \
             reward {reward:.1}  {steps} steps  {end}"
        )
    }
}
