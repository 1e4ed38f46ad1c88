//! Drawing steps from recordings, with decoded frames kept up to a cap.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    ops::Range,
    path::PathBuf,
};

use anyhow::{Result, ensure};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use towerctl_kinds::Data;
use towerctl_learn::{
    Generator,
    training::{Session, Setup},
};
use towerctl_run::EventKind;
use towerctl_tower::{
    Frame,
    data::{Recording, RecordingSet, Skipped, Split},
};

/// Fills once and never evicts: under uniform draws, no other choice of entries hits more often.
pub(crate) struct Cache<K, V> {
    entries: HashMap<K, V>,
    capacity: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(cap_bytes: u64, entry_bytes: usize) -> Self {
        Self { entries: HashMap::new(), capacity: cap_bytes as usize / entry_bytes }
    }

    pub fn get_or<E>(&mut self, key: K, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        if let Some(value) = self.entries.get(&key) {
            return Ok(value.clone());
        }
        let value = make()?;
        if self.entries.len() < self.capacity {
            self.entries.insert(key, value.clone());
        }
        Ok(value)
    }
}

/// Recordings and images that turned out to be unreadable. Saved, so that each is named once.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BrokenFiles(BTreeSet<PathBuf>);

impl BrokenFiles {
    /// After this many unreadable draws in a row, the data is taken to be missing.
    const MAX_DRAWS: usize = 1000;

    /// Calls `read` until it succeeds, and warns of each file that it skips.
    pub fn retry<T>(
        &mut self,
        session: &Session,
        mut read: impl FnMut() -> Result<T, Skipped>,
    ) -> Result<T> {
        for _ in 0..Self::MAX_DRAWS {
            if let Some(value) = self.accept(session, read())? {
                return Ok(value);
            }
        }
        anyhow::bail!(
            "{} draws in a row could not be read; the job's events name the files",
            Self::MAX_DRAWS
        )
    }

    pub fn accept<T>(&mut self, session: &Session, read: Result<T, Skipped>) -> Result<Option<T>> {
        if let Err(skipped) = &read
            && self.0.insert(skipped.path.clone())
        {
            let text = format!("skipping {skipped} ({} unreadable so far)", self.0.len());
            session.log_event(EventKind::Warning, text)?;
        }
        Ok(read.ok())
    }
}

/// The saved state of an algorithm that only draws from data sets.
#[derive(Clone, Serialize, Deserialize)]
pub struct SamplerState {
    #[serde(rename = "generator")]
    pub(crate) rng: Generator,
    pub(crate) broken: BrokenFiles,
}

impl SamplerState {
    pub(crate) fn of_job(setup: &Setup) -> Result<Self> {
        let fresh = || Self { rng: setup.rng(), broken: BrokenFiles::default() };
        Ok(setup.state()?.unwrap_or_else(fresh))
    }
}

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

    pub fn frames(
        &mut self,
        recording: usize,
        indices: Range<usize>,
    ) -> Result<Vec<Frame>, Skipped> {
        let source = &self.recordings[recording];
        let read = |index: usize| {
            let skipped = |error| Skipped::new(source.path.join(format!("{index}.png")), &error);
            self.frames.get_or((recording, index), || source.frame(index).map_err(skipped))
        };
        indices.map(read).collect()
    }

    /// The recording and step at `position` among all steps.
    fn locate(&self, position: usize) -> (usize, usize) {
        let recording = self.running_totals.partition_point(|&total| total <= position);
        let before = self.running_totals[..recording].last().unwrap_or(&0);
        (recording, position - before)
    }
}
