//! Recorded steps as inputs to the policy: two frames and a memory each.

use std::ops::Range;

use tch::Tensor;
use towerctl_learn::Compute;
use towerctl_tower::{Action, Frame, data::Skipped};

use crate::{
    Classifier, Detection, Memory,
    augment::{Augmentation, augment},
    detector::Detector,
    frame_store::{FrameStore, Span},
    network::{PolicyInput, upload_frames},
};

pub(crate) const TIME_BAR_ROWS: Range<usize> = 6..Frame::BAR_ROWS;
const TIME_BAR_BYTES: Range<usize> =
    TIME_BAR_ROWS.start * Frame::SIDE * 3..TIME_BAR_ROWS.end * Frame::SIDE * 3;
pub(crate) const TIME_BAR_SIZE: usize = TIME_BAR_BYTES.end - TIME_BAR_BYTES.start;

pub(crate) type TimeBar = [u8; TIME_BAR_SIZE];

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

/// A segment whose frames are yet to be read. Only this part needs the device.
pub(crate) struct SegmentPlan {
    span: Span,
    augmentation: Augmentation,
    /// Of the steps that it remembers.
    detections: Vec<Detection>,
}

pub(crate) struct SegmentLoader {
    store: FrameStore,
    detector: Detector,
}

impl SegmentLoader {
    pub fn new(store: FrameStore, detector: Detector) -> Self {
        Self { store, detector }
    }

    pub fn store(&self) -> &FrameStore {
        &self.store
    }

    pub fn plan(
        &self,
        span: Span,
        augmentation: Augmentation,
        classifier: &Classifier,
    ) -> Result<SegmentPlan, Skipped> {
        let remembered = Span { steps: remembered(&span.steps), ..span };
        let detections = self.detector.detect(&self.store, remembered, augmentation, classifier)?;
        Ok(SegmentPlan { span, augmentation, detections })
    }

    pub fn read(&self, plan: SegmentPlan) -> Result<Segment, Skipped> {
        let SegmentPlan { span: Span { recording, steps }, augmentation, detections } = plan;
        let mut frames = self.store.frames(recording, steps.start.saturating_sub(1)..steps.end)?;
        if steps.start == 0 {
            frames.insert(0, frames[0].clone());
        }

        let recording = self.store.recording(recording);
        let action = |step: usize| match augmentation.mirror {
            true => recording.actions[step].mirrored(),
            false => recording.actions[step],
        };
        let mut memory = Memory::default();
        let mut memories = Vec::new();
        for (step, detection) in remembered(&steps).zip(detections) {
            let cause = |before| (action(before), recording.rewards[before]);
            memory.push(step.checked_sub(1).map(cause), &detection);
            if steps.contains(&step) {
                memories.push(memory.clone());
            }
        }
        Ok(Segment { frames, augmentation, memories, actions: steps.map(action).collect() })
    }
}

/// The steps that are in the memory at any of `steps`.
fn remembered(steps: &Range<usize>) -> Range<usize> {
    steps.start.saturating_sub(Memory::ROWS - 1)..steps.end
}

impl Segment {
    /// One for each frame.
    pub fn set_time_bars(&mut self, bars: &[TimeBar]) {
        for (frame, bar) in self.frames.iter_mut().zip(bars) {
            frame.bytes_mut()[TIME_BAR_BYTES].copy_from_slice(bar);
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
