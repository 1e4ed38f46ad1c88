//! What the classifier sees in recorded frames, computed afresh or once.

use std::sync::Arc;

use towerctl_learn::{Compute, stream};
use towerctl_tower::data::Skipped;

use crate::{
    Classifier, Detection,
    augment::{Augmentation, Jitter, augment},
    cache::Cache,
    frame_store::{FrameStore, Span},
    network::upload_frames,
};

/// This many cached steps share a jitter. A processor classifies them as one batch.
const JITTER_STEPS: usize = 32;
const GPU_PAGE_STEPS: usize = 8 * JITTER_STEPS;

pub(crate) enum Detector {
    /// Classifies the augmented frames each time, as the published recipe does.
    Fresh,
    /// Classifies fixed pages of a recording, since a batch's size can change its last bits.
    Cached { page_steps: usize, pages: Cache<Page, Arc<[Detection]>> },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Page {
    recording: usize,
    first_step: usize,
    mirror: bool,
    jittered: bool,
}

impl Page {
    /// A policy that remembers only the labels of clean frames plays worse, so they get a jitter.
    /// It follows from the step alone, since a resumed job starts with an empty cache.
    fn augmentation(self, step: usize) -> Augmentation {
        let Self { recording, mirror, jittered, .. } = self;
        let first_step = step / JITTER_STEPS * JITTER_STEPS;
        let mut rng = stream(recording as u64, 2 * first_step as u64 + u64::from(mirror));
        Augmentation { jitter: jittered.then(|| Jitter::draw(&mut rng)), mirror }
    }
}

impl Detector {
    pub fn cached(cap_bytes: u64, compute: Compute) -> Self {
        let page_steps = if compute.device.is_cuda() { GPU_PAGE_STEPS } else { JITTER_STEPS };
        Self::paged(cap_bytes, page_steps)
    }

    fn paged(cap_bytes: u64, page_steps: usize) -> Self {
        let pages = Cache::new(cap_bytes, page_steps * size_of::<Detection>());
        Self::Cached { page_steps, pages }
    }

    /// One detection for each step of `span`.
    pub fn detect(
        &self,
        store: &FrameStore,
        Span { recording, steps }: Span,
        augmentation: Augmentation,
        classifier: &Classifier,
    ) -> Result<Vec<Detection>, Skipped> {
        let classify = |first_step: usize, augmentations: Vec<Augmentation>| {
            let frames = store.frames(recording, first_step..first_step + augmentations.len())?;
            let compute = classifier.weights.compute();
            let pixels = augment(upload_frames(&frames, compute), &augmentations, compute);
            Ok(classifier.detect_in(&frames, &pixels))
        };
        let &Self::Cached { page_steps, ref pages } = self else {
            return classify(steps.start, vec![augmentation; steps.len()]);
        };

        let length = store.recording(recording).actions.len();
        let Augmentation { jitter, mirror } = augmentation;
        let mut detections = Vec::new();
        for first_step in (steps.start / page_steps * page_steps..steps.end).step_by(page_steps) {
            let page = Page { recording, first_step, mirror, jittered: jitter.is_some() };
            let end = length.min(first_step + page_steps);
            let augmentations = (first_step..end).map(|step| page.augmentation(step));
            let all = pages
                .get_or(page, || classify(first_step, augmentations.collect()).map(Arc::from))?;
            let wanted = steps.start.saturating_sub(first_step)..steps.end.min(end) - first_step;
            detections.extend_from_slice(&all[wanted]);
        }
        Ok(detections)
    }
}

#[cfg(test)]
mod tests {
    use std::{ops::Range, path::Path};

    use towerctl_kinds::{Model, ModelRole, Network};
    use towerctl_tower::data::RecordingSet;

    use super::*;
    use crate::network::initial_weights;

    const ROOMY: u64 = 1 << 20;

    fn cached(cap_bytes: u64) -> Detector {
        Detector::cached(cap_bytes, Compute::CPU)
    }

    /// The detections of some steps of the sample data, asked for under each jitter in turn.
    fn detections_under(
        detector: &Detector,
        steps: Range<usize>,
        jitter_seeds: &[Option<u64>],
    ) -> Vec<Vec<Detection>> {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../data/recordings");
        let store = FrameStore::new(RecordingSet::open(&sample).unwrap().recordings, 0);
        let model = Model { role: ModelRole::Classifier, network: Network::Small };
        let classifier = Classifier::new(initial_weights(model, 0, Compute::CPU));
        let ask = |seed: &Option<u64>| {
            let jitter = seed.map(|seed| Jitter::draw(&mut stream(seed, 0)));
            let span = Span { recording: 0, steps: steps.clone() };
            detector
                .detect(&store, span, Augmentation { jitter, mirror: true }, &classifier)
                .unwrap()
        };
        jitter_seeds.iter().map(ask).collect()
    }

    #[test]
    fn cached_labels_are_jittered_only_for_a_jittered_segment() {
        let cached = detections_under(&cached(ROOMY), 0..JITTER_STEPS, &[Some(1), None]);
        let clean = &detections_under(&Detector::Fresh, 0..JITTER_STEPS, &[None])[0];
        assert_ne!(&cached[0], clean);
        assert_eq!(&cached[1], clean);
    }

    #[test]
    fn cached_labels_depend_on_neither_earlier_segments_nor_the_size_of_the_cache() {
        let after_another = &detections_under(&cached(ROOMY), 5..40, &[Some(1), Some(2)])[1];
        assert_eq!(after_another, &detections_under(&cached(0), 5..40, &[Some(2)])[0]);
    }

    #[test]
    fn a_gpus_larger_pages_give_the_same_labels_but_for_rounding() {
        let [small, large] = [JITTER_STEPS, GPU_PAGE_STEPS].map(|page_steps| {
            let all = detections_under(&Detector::paged(0, page_steps), 5..40, &[Some(1)]).concat();
            Vec::from_iter(all.iter().flat_map(|detection| detection.labels))
        });
        assert_eq!(small.len(), large.len());
        assert!(small.iter().zip(large).all(|(small, large)| (small - large).abs() < 1e-5));
    }
}
