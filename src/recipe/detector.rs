//! The memory's rows for recorded frames, computed afresh or once.

use std::ops::Range;

use tch::{Kind, Tensor};
use towerctl_learn::stream;
use towerctl_tower::data::Recording;

use crate::{
    Classifier, Memory,
    augment::{Augmentation, Jitter, augment},
    cache::{Cache, CacheBudget},
    frame_store::{FrameId, FrameStore},
    inference_batch,
    sampler::Loaded,
    segments::{Poll, Segment},
    spans::Span,
};

/// The steps of a page are cached together, and share a jitter.
const PAGE_STEPS: usize = 32;

pub(crate) enum Detector {
    /// Classifies the augmented frames each time, as the published recipe does.
    Fresh,
    Cached(Cache<Page>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Page {
    recording: usize,
    first_step: usize,
    mirror: bool,
    jittered: bool,
}

/// The rows of several segments, each with all that its memories hold.
pub(crate) struct MemoryRows {
    /// [rows, 25]
    pub rows: Tensor,
    /// For each segment, the row of its first step.
    pub starts: Vec<usize>,
}

impl Page {
    /// A policy that remembers only the labels of clean frames plays worse, so they get a jitter.
    /// It follows from the page alone, since a resumed job starts with an empty cache.
    fn augmentation(self) -> Augmentation {
        let Self { recording, first_step, mirror, jittered } = self;
        let mut rng = stream(recording as u64, 2 * first_step as u64 + u64::from(mirror));
        Augmentation { jitter: jittered.then(|| Jitter::draw(&mut rng)), mirror }
    }

    /// A recording's last page repeats its last step.
    fn frames(self, store: &FrameStore) -> impl Iterator<Item = (FrameId, Augmentation)> + use<> {
        let last = store.recordings()[self.recording].actions.len() - 1;
        let augmentation = self.augmentation();
        let steps = self.first_step..self.first_step + PAGE_STEPS;
        steps.map(move |step| ((self.recording, step.min(last)), augmentation))
    }
}

impl Detector {
    pub fn cached(recordings: &[Recording], budget: CacheBudget) -> Self {
        let pages = recordings.iter().map(|it| it.actions.len().div_ceil(PAGE_STEPS));
        let mirrored_too = 2 * pages.sum::<usize>();
        let shape = [PAGE_STEPS, Memory::ROW].map(|size| size as i64);
        Self::Cached(Cache::new(budget, mirrored_too, &shape, Kind::Float))
    }

    /// What its cache can come to hold.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Fresh => 0,
            Self::Cached(cache) => cache.bytes(),
        }
    }

    pub fn rows(
        &mut self,
        store: &mut FrameStore,
        segments: &[Segment],
        classifier: &Classifier,
        poll: Poll,
    ) -> Loaded<MemoryRows> {
        let mut starts = Vec::new();
        let mut owners = Vec::new();
        let rows = match self {
            Self::Fresh => {
                let mut frames = Vec::new();
                for (owner, Segment { span, augmentation }) in segments.iter().enumerate() {
                    let steps = remembered(span);
                    starts.push(frames.len() + span.steps.start - steps.start);
                    frames.extend(steps.map(|step| ((span.recording, step), *augmentation)));
                    owners.resize(frames.len(), owner);
                }
                classify(store, &frames, classifier, poll)
            }
            Self::Cached(cache) => {
                let mut pages = Vec::new();
                for (owner, Segment { span, augmentation }) in segments.iter().enumerate() {
                    let first = remembered(span).start / PAGE_STEPS * PAGE_STEPS;
                    starts.push(pages.len() * PAGE_STEPS + span.steps.start - first);
                    let Augmentation { jitter, mirror } = *augmentation;
                    let page = |first_step| Page {
                        recording: span.recording,
                        first_step,
                        mirror,
                        jittered: jitter.is_some(),
                    };
                    pages.extend((first..span.steps.end).step_by(PAGE_STEPS).map(page));
                    owners.resize(pages.len(), owner);
                }
                let make = |lacking: &[Page], device| {
                    let frames = Vec::from_iter(lacking.iter().flat_map(|page| page.frames(store)));
                    let rows = classify(store, &frames, classifier, poll)
                        .map_err(|error| error.blame(|frame| [frame / PAGE_STEPS]))?;
                    Ok(rows.unflatten(0, [-1, PAGE_STEPS as i64]).to(device))
                };
                cache.gather(&pages, make).map(|pages| pages.flatten(0, 1))
            }
        };
        Ok(MemoryRows { rows: rows.map_err(|error| error.blame(|item| [owners[item]]))?, starts })
    }
}

/// The steps that are in the memory at any step of `span`.
fn remembered(span: &Span) -> Range<usize> {
    span.steps.start.saturating_sub(Memory::ROWS - 1)..span.steps.end
}

/// A row for each frame. The size of a batch can change its last bits, so that is fixed: a page on
/// a processor, and many pages, padded if need be, on a GPU.
fn classify(
    store: &mut FrameStore,
    frames: &[(FrameId, Augmentation)],
    classifier: &Classifier,
    poll: Poll,
) -> Loaded<Tensor> {
    let compute = classifier.weights.compute();
    let size = if compute.device.is_cuda() { inference_batch(compute) } else { PAGE_STEPS };
    let mut detections = Vec::new();
    for (first, batch) in (0..).step_by(size).zip(frames.chunks(size)) {
        poll()?;
        let length = if compute.device.is_cuda() { size } else { batch.len() };
        let (ids, augmentations): (Vec<_>, Vec<_>) =
            batch.iter().cycle().take(length).copied().unzip();
        let pixels = store.frames(&ids);
        let pixels = pixels.map_err(|error| error.blame(|frame| [first + frame % batch.len()]))?;
        detections.push(classifier.detections(&augment(pixels, &augmentations, compute)));
    }
    let cause = |&((recording, step), augmentation): &(FrameId, Augmentation)| {
        let recording = &store.recordings()[recording];
        let before = step.checked_sub(1)?;
        Some((augmentation.of_action(recording.actions[before]), recording.rewards[before]))
    };
    let causes = Memory::upload_causes(frames.iter().map(cause), compute);
    let detections = Tensor::cat(&detections, 0).narrow(0, 0, frames.len() as i64);
    Ok(Tensor::cat(&[causes, detections], 1))
}
