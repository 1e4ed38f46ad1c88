//! Drawing steps from recordings, with decoded frames kept up to a cap.

use std::ops::Range;

use anyhow::{Result, ensure};
use rand::RngExt;
use rayon::prelude::*;
use towerctl_kinds::Data;
use towerctl_learn::{Generator, training::Setup};
use towerctl_tower::{
    Frame,
    data::{Recording, RecordingSet, Skipped, Split},
};

use crate::cache::Cache;

/// Fewer frames are not worth waking another thread for.
const MIN_FRAMES_PER_THREAD: usize = 4;

/// A stretch of one recording.
#[derive(Clone)]
pub(crate) struct Span {
    pub recording: usize,
    pub steps: Range<usize>,
}

pub(crate) struct FrameStore {
    recordings: Vec<Recording>,
    /// The number of steps in each recording and all before it.
    running_totals: Vec<usize>,
    frames: Cache<(usize, usize), Frame>,
}

impl FrameStore {
    pub fn new(recordings: Vec<Recording>, cache_bytes: u64) -> Self {
        let add = |total: &mut usize, recording: &Recording| {
            *total += recording.actions.len();
            Some(*total)
        };
        let running_totals = recordings.iter().scan(0, add).collect();
        Self { recordings, running_totals, frames: Cache::new(cache_bytes, Frame::BYTES) }
    }

    pub fn for_training(recordings: Vec<Recording>, cache_bytes: u64) -> Result<Self> {
        let store = Self::new(recordings, cache_bytes);
        ensure!(store.steps() > 0, "no recording of the training split has a step to learn from");
        Ok(store)
    }

    /// The training split of the job's recordings.
    pub fn of_job(setup: &Setup, data: &Data, cache_bytes: u64) -> Result<Self> {
        let folder = data.recordings_dir(&setup.home);
        let mut recordings = RecordingSet::open(&folder)?.recordings;
        recordings.retain(|recording| recording.split() == Split::Train);
        Self::for_training(recordings, cache_bytes)
    }

    pub fn steps(&self) -> usize {
        self.running_totals.last().copied().unwrap_or(0)
    }

    pub fn recording(&self, index: usize) -> &Recording {
        &self.recordings[index]
    }

    /// Up to `length` steps, from a recording drawn in proportion to its length.
    pub fn draw(&self, length: usize, rng: &mut Generator) -> Span {
        let (recording, _) = self.locate(rng.random_range(0..self.steps()));
        let available = self.recordings[recording].actions.len();
        let start = rng.random_range(0..=available.saturating_sub(length));
        Span { recording, steps: start..available.min(start + length) }
    }

    /// Stretches of up to `length` steps, evenly spread, that hold about `total` steps in all.
    pub fn spread(&self, length: usize, total: usize) -> Vec<Span> {
        let stride = (self.steps() * length).div_ceil(total).max(length);
        let span = |position| {
            let (recording, start) = self.locate(position);
            let available = self.recordings[recording].actions.len();
            Span { recording, steps: start..available.min(start + length) }
        };
        (0..self.steps()).step_by(stride).map(span).collect()
    }

    pub fn frames(&self, recording: usize, indices: Range<usize>) -> Result<Vec<Frame>, Skipped> {
        let source = &self.recordings[recording];
        let read = |index: usize| {
            let skipped = |error| Skipped::new(source.path.join(format!("{index}.png")), &error);
            self.frames.get_or((recording, index), || source.frame(index).map_err(skipped))
        };
        let frames: Vec<_> =
            indices.into_par_iter().with_min_len(MIN_FRAMES_PER_THREAD).map(read).collect();
        // In order, so that the error is always that of the first.
        frames.into_iter().collect()
    }

    /// The recording and step at `position` among all steps.
    fn locate(&self, position: usize) -> (usize, usize) {
        let recording = self.running_totals.partition_point(|&total| total <= position);
        let before = self.running_totals[..recording].last().unwrap_or(&0);
        (recording, position - before)
    }
}
