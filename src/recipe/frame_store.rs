//! The frames of recordings, decoded on all threads and kept up to a cap.

use std::hash::Hash;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use tch::{Device, Kind, Tensor};
use towerctl_kinds::Data;
use towerctl_learn::{training::Setup, upload_bytes};
use towerctl_tower::{
    Frame,
    data::{Recording, RecordingSet, Skipped, Split},
};

use crate::{
    cache::{Cache, CacheBudget},
    network::{FRAME_SHAPE, as_frames},
    sampler::{LoadError, Loaded},
    spans::Lengths,
};

/// The number of a recording, and of a frame in it.
pub(crate) type FrameId = (usize, usize);

pub(crate) struct FrameStore {
    recordings: Vec<Recording>,
    lengths: Lengths,
    frames: Cache<FrameId>,
}

impl FrameStore {
    pub fn new(recordings: Vec<Recording>, budget: CacheBudget) -> Self {
        let frames = frame_cache(budget, recordings.iter().map(Recording::frame_count).sum());
        Self { lengths: Lengths::of(&recordings), recordings, frames }
    }

    pub fn steps(&self) -> usize {
        self.lengths.steps()
    }

    pub fn lengths(&self) -> Lengths {
        self.lengths.clone()
    }

    pub fn recordings(&self) -> &[Recording] {
        &self.recordings
    }

    /// Bytes of shape [frames, 84, 84, 3] on the device, which the caller may change.
    pub fn frames(&mut self, ids: &[FrameId]) -> Loaded<Tensor> {
        let read = |&(recording, index): &FrameId| {
            let source = &self.recordings[recording];
            let skipped = |error| Skipped::new(source.path.join(format!("{index}.png")), &error);
            source.frame(index).map_err(skipped)
        };
        self.frames.gather(ids, |lacking, device| read_frames(lacking, device, read))
    }
}

/// The training split of the job's recordings.
pub(crate) fn training_recordings(setup: &Setup, data: &Data) -> Result<Vec<Recording>> {
    let mut recordings = RecordingSet::open(&data.recordings_dir(&setup.home))?.recordings;
    recordings.retain(|recording| recording.split() == Split::Train);
    check_trainable(&recordings).map(|()| recordings)
}

pub(crate) fn check_trainable(recordings: &[Recording]) -> Result<()> {
    let has_steps = recordings.iter().any(|recording| !recording.actions.is_empty());
    ensure!(has_steps, "no recording of the training split has a step to learn from");
    Ok(())
}

pub(crate) fn frame_cache<K: Copy + Hash + Eq>(budget: CacheBudget, frames: usize) -> Cache<K> {
    Cache::new(budget, frames, &FRAME_SHAPE, Kind::Uint8)
}

/// Decodes a frame for each item on all threads, and sends them to `device`.
pub(crate) fn read_frames<T: Sync>(
    items: &[T],
    device: Device,
    read: impl Fn(&T) -> Result<Frame, Skipped> + Sync,
) -> Loaded<Tensor> {
    let mut faults = Vec::new();
    let bytes = upload_bytes(items.len() * Frame::BYTES, device, |bytes| {
        let decode = |(position, (place, item)): (usize, (&mut [u8], &T))| {
            let copied = read(item).map(|frame| place.copy_from_slice(frame.bytes()));
            copied.err().map(|skipped| (position, skipped))
        };
        let places = bytes.par_chunks_mut(Frame::BYTES);
        faults = places.zip(items).enumerate().filter_map(decode).collect();
    });
    if faults.is_empty() { Ok(as_frames(&bytes)) } else { Err(LoadError::Unreadable(faults)) }
}
