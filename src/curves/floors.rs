//! How often the agent clears each floor that it reaches, over its latest episodes.

use std::{collections::VecDeque, io, ops::Range, path::PathBuf};

use towerctl_run::{Episode, WorkerStatus, jsonl::Follower};

/// Episodes that the rates cover.
const WINDOW: usize = 2000;
/// Enough of the file's end to hold them.
const TAIL_BYTES: u64 = 256 * WINDOW as u64;
/// No tower is taller.
const MAX_FLOOR: u32 = 100;
/// The [`Episode::end`] of one that cleared the top floor.
const FINISHED: &str = "finished";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloorRecord {
    pub floor: u32,
    pub tried: u32,
    pub cleared: u32,
}

#[derive(Clone, Debug)]
pub struct ClearRates {
    path: PathBuf,
    /// The file's length when it was last read.
    length: u64,
    /// The floors that each episode cleared, and the one that it ended on unless that was the top.
    episodes: VecDeque<(Range<u32>, Option<u32>)>,
}

impl ClearRates {
    pub fn new(episodes_path: PathBuf) -> Self {
        Self { path: episodes_path, length: 0, episodes: VecDeque::new() }
    }

    pub fn episodes(&self) -> usize {
        self.episodes.len()
    }

    /// Reads the latest episodes if the file has changed, and tells whether it had. All of them,
    /// since a job that goes back to a checkpoint takes some out.
    pub fn refresh(&mut self) -> io::Result<bool> {
        let length = self.path.metadata().map_or(0, |file| file.len());
        if length == self.length {
            return Ok(false);
        }
        self.episodes.clear();
        let mut follower =
            Follower::from_offset(self.path.clone(), length.saturating_sub(TAIL_BYTES));
        follower.read_records(|episode: Episode| {
            if episode.floor > MAX_FLOOR {
                return;
            }
            let is_failure = episode.is_finished() && episode.end != FINISHED;
            let failed = is_failure.then_some(episode.floor);
            self.episodes.push_back((episode.start_floor..episode.floor, failed));
            if self.episodes.len() > WINDOW {
                self.episodes.pop_front();
            }
        })?;
        self.length = length;
        Ok(true)
    }

    /// Every floor that was tried, lowest first. The floors that the `workers` have cleared so far
    /// count too, since the episodes that end first are those that fail.
    pub fn records(&self, workers: &[WorkerStatus]) -> Vec<FloorRecord> {
        let running = workers.iter().map(|it| (it.start_floor..it.floor.min(MAX_FLOOR), None));
        let mut records: Vec<_> =
            (0..=MAX_FLOOR).map(|floor| FloorRecord { floor, tried: 0, cleared: 0 }).collect();
        for (cleared, failed) in self.episodes.iter().cloned().chain(running) {
            for floor in cleared.clone().chain(failed) {
                records[floor as usize].tried += 1;
                records[floor as usize].cleared += u32::from(cleared.contains(&floor));
            }
        }
        records.retain(|record| record.tried > 0);
        records
    }
}
