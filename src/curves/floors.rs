//! How often the agent clears each floor that it reaches, over its latest episodes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    io,
    ops::Range,
    path::PathBuf,
    sync::Arc,
};

use towerctl_run::{Episode, WorkerStatus, jsonl::Follower};

/// Episodes that the rates cover.
const WINDOW: usize = 2000;
/// Enough of the file's end to hold them.
const TAIL_BYTES: u64 = 256 * WINDOW as u64;
/// No tower is taller.
const MAX_FLOOR: u32 = 100;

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
    /// The floors that each episode cleared, and why it failed on the next, if it did.
    episodes: VecDeque<(Range<u32>, Option<Arc<str>>)>,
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
            let failed = episode.is_failure().then(|| episode.end.as_str().into());
            self.episodes.push_back((episode.start_floor..episode.floor, failed));
            if self.episodes.len() > WINDOW {
                self.episodes.pop_front();
            }
        })?;
        self.length = length;
        Ok(true)
    }

    /// Why episodes ended on `floor`, and how many did, the commonest cause first.
    pub fn failures_on(&self, floor: u32) -> Vec<(&str, usize)> {
        let mut counts = BTreeMap::<_, usize>::new();
        let there = self.episodes.iter().filter(|(cleared, _)| cleared.end == floor);
        there
            .filter_map(|(_, cause)| cause.as_deref())
            .for_each(|cause| *counts.entry(cause).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts
    }

    /// Every floor that was tried, lowest first. The floors that the `workers` have cleared so far
    /// count too, since the episodes that end first are those that fail.
    pub fn records(&self, workers: &[WorkerStatus]) -> Vec<FloorRecord> {
        let running = workers.iter().map(|it| (it.start_floor..it.floor.min(MAX_FLOOR), None));
        let mut records: Vec<_> =
            (0..=MAX_FLOOR).map(|floor| FloorRecord { floor, tried: 0, cleared: 0 }).collect();
        for (cleared, failed) in self.episodes.iter().cloned().chain(running) {
            for floor in cleared.clone().chain(failed.map(|_| cleared.end)) {
                records[floor as usize].tried += 1;
                records[floor as usize].cleared += u32::from(cleared.contains(&floor));
            }
        }
        records.retain(|record| record.tried > 0);
        records
    }
}
