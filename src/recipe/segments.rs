//! Recorded steps as inputs to the policy: two frames and a memory each.

use std::{ops::Range, rc::Rc};

use rand::RngExt;
use tch::Tensor;
use towerctl_learn::{Compute, Generator, stream};
use towerctl_tower::{Action, Frame, data::Skipped};

use crate::{
    Classifier, Detection, Memory,
    augment::{Augmentation, Jitter, augment},
    frame_store::{Cache, FrameStore, Span},
    network::{PolicyInput, upload_frames},
};

/// Cached frames are classified in fixed groups, since a batch's size can change its last bits.
const GROUP: usize = 32;
pub(crate) const TIME_BAR_ROWS: Range<usize> = 6..Frame::BAR_ROWS;
const TIME_BAR_BYTES: Range<usize> =
    TIME_BAR_ROWS.start * Frame::SIDE * 3..TIME_BAR_ROWS.end * Frame::SIDE * 3;

/// One segment, ready to be trained on.
pub(crate) struct Segment {
    /// The frame before the first step, then each step's own. Not yet augmented.
    frames: Vec<Frame>,
    augmentation: Augmentation,
    memories: Vec<Memory>,
    /// The action to imitate at each step, mirrored if the frames are.
    pub actions: Vec<Action>,
}

/// Several segments as one batch on the device.
pub(crate) struct SegmentBatch {
    pub input: PolicyInput,
    pub actions: Vec<Action>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GroupKey {
    recording: usize,
    first_step: usize,
    mirror: bool,
    jittered: bool,
}

impl GroupKey {
    /// A policy that remembers only the labels of clean frames plays worse, so each group has a
    /// jitter. It follows from the key alone, since a resumed job starts with an empty cache.
    fn augmentation(self) -> Augmentation {
        let Self { recording, first_step, mirror, jittered } = self;
        let mut rng = stream(recording as u64, 2 * first_step as u64 + u64::from(mirror));
        Augmentation { jitter: jittered.then(|| Jitter::draw(&mut rng)), mirror }
    }
}

pub(crate) struct SegmentLoader {
    store: FrameStore,
    /// `None` to classify the augmented frames afresh, as the published recipe does.
    detections: Option<Cache<GroupKey, Rc<[Detection]>>>,
}

impl SegmentLoader {
    pub fn new(store: FrameStore, cache_bytes: Option<u64>) -> Self {
        let cache = |bytes| Cache::new(bytes, size_of::<[Detection; GROUP]>());
        Self { store, detections: cache_bytes.map(cache) }
    }

    pub fn store(&self) -> &FrameStore {
        &self.store
    }

    pub fn segment(
        &mut self,
        span: &Span,
        augmentation: Augmentation,
        classifier: &Classifier,
    ) -> Result<Segment, Skipped> {
        let Span { recording, steps } = span.clone();
        let mut frames = self.store.frames(recording, steps.start.saturating_sub(1)..steps.end)?;
        if steps.start == 0 {
            frames.insert(0, frames[0].clone());
        }
        let remembered = steps.start.saturating_sub(Memory::ROWS - 1)..steps.end;
        let detections =
            self.detections(recording, remembered.clone(), augmentation, classifier)?;

        let recording = self.store.recording(recording);
        let action = |step: usize| match augmentation.mirror {
            true => recording.actions[step].mirrored(),
            false => recording.actions[step],
        };
        let mut memory = Memory::default();
        let mut memories = Vec::new();
        for (step, detection) in remembered.zip(detections) {
            let cause = |before| (action(before), recording.rewards[before]);
            memory.push(step.checked_sub(1).map(cause), &detection);
            if steps.contains(&step) {
                memories.push(memory.clone());
            }
        }
        Ok(Segment { frames, augmentation, memories, actions: steps.map(action).collect() })
    }

    fn detections(
        &mut self,
        recording: usize,
        steps: Range<usize>,
        augmentation: Augmentation,
        classifier: &Classifier,
    ) -> Result<Vec<Detection>, Skipped> {
        let length = self.store.recording(recording).actions.len();
        let mut classify = |steps: Range<usize>, augmentation| {
            let frames = self.store.frames(recording, steps)?;
            let compute = classifier.weights.compute();
            let augmentations = vec![augmentation; frames.len()];
            let pixels = augment(upload_frames(&frames, compute), &augmentations, compute);
            Ok(classifier.detect_in(&frames, &pixels))
        };
        let Some(cache) = &mut self.detections else { return classify(steps, augmentation) };

        let (mirror, jittered) = (augmentation.mirror, augmentation.jitter.is_some());
        let first_group = steps.start / GROUP * GROUP;
        let mut detections = Vec::new();
        for first_step in (first_group..steps.end).step_by(GROUP) {
            let key = GroupKey { recording, first_step, mirror, jittered };
            let group = first_step..length.min(first_step + GROUP);
            let fresh = || classify(group, key.augmentation()).map(Rc::from);
            detections.extend_from_slice(&cache.get_or(key, fresh)?);
        }
        Ok(detections[steps.start - first_group..steps.end - first_group].to_vec())
    }
}

impl Segment {
    pub fn scramble_time_bars(&mut self, rng: &mut Generator) {
        for frame in &mut self.frames {
            rng.fill(&mut frame.bytes_mut()[TIME_BAR_BYTES]);
        }
    }
}

impl SegmentBatch {
    pub fn of(segments: &[Segment], compute: Compute) -> Self {
        let mut augmentations = Vec::new();
        let mut previous = Vec::new();
        for segment in segments {
            previous.extend((augmentations.len() as i64..).take(segment.actions.len()));
            augmentations.extend(segment.frames.iter().map(|_| segment.augmentation));
        }
        let frames = upload_frames(segments.iter().flat_map(|segment| &segment.frames), compute);
        let (frames, previous): (_, Tensor) =
            (augment(frames, &augmentations, compute), compute.upload(&previous));
        let [previous, current] = [0, 1].map(|later| frames.index_select(0, &(&previous + later)));
        let memories = segments.iter().flat_map(|segment| &segment.memories);
        let actions = segments.iter().flat_map(|segment| &segment.actions).copied().collect();
        Self { input: PolicyInput::new(&previous, &current, memories), actions }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use towerctl_kinds::{Model, ModelRole, Network};
    use towerctl_tower::data::RecordingSet;

    use super::*;
    use crate::network::initial_weights;

    const ROOMY: Option<u64> = Some(1 << 20);

    /// The detections of one group of the sample data, asked for under each jitter in turn.
    fn detections_under(
        cache_bytes: Option<u64>,
        jitter_seeds: &[Option<u64>],
    ) -> Vec<Vec<Detection>> {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../data/recordings");
        let recordings = RecordingSet::open(&sample).unwrap().recordings;
        let mut segments = SegmentLoader::new(FrameStore::new(recordings, 0), cache_bytes);
        let model = Model { role: ModelRole::Classifier, network: Network::Small };
        let classifier = Classifier::new(initial_weights(model, 0, Compute::CPU));
        let ask = |seed: &Option<u64>| {
            let jitter = seed.map(|seed| Jitter::draw(&mut stream(seed, 0)));
            let augmentation = Augmentation { jitter, mirror: true };
            segments.detections(0, 0..GROUP, augmentation, &classifier).unwrap()
        };
        jitter_seeds.iter().map(ask).collect()
    }

    #[test]
    fn cached_labels_are_jittered_only_for_a_jittered_segment() {
        let cached = detections_under(ROOMY, &[Some(1), None]);
        let clean = &detections_under(None, &[None])[0];
        assert_ne!(&cached[0], clean);
        assert_eq!(&cached[1], clean);
    }

    #[test]
    fn cached_labels_depend_on_neither_earlier_segments_nor_the_size_of_the_cache() {
        let after_another = &detections_under(ROOMY, &[Some(1), Some(2)])[1];
        assert_eq!(after_another, &detections_under(Some(0), &[Some(2)])[0]);
    }
}
