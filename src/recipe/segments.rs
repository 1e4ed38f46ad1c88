//! Recorded steps as inputs to the policy: two frames and a memory each.

use anyhow::Result;
use tch::{Kind, Tensor};
use towerctl_tower::{Action, data::Recording};

use crate::{
    Classifier, Memory,
    augment::{Augmentation, augment},
    cache::CacheBudget,
    detector::{Detector, MemoryRows},
    frame_store::FrameStore,
    network::PolicyInput,
    sampler::Loaded,
    spans::Span,
};

/// Called now and then during a long load, so that the job can pause.
pub(crate) type Poll<'a> = &'a mut dyn FnMut() -> Result<()>;

pub(crate) struct Segment {
    pub span: Span,
    pub augmentation: Augmentation,
}

/// Several segments as one batch on the device.
pub(crate) struct SegmentBatch {
    /// On a GPU, it may be padded beyond the actions.
    pub input: PolicyInput,
    /// The one to imitate at each step, mirrored if the frames are.
    pub actions: Vec<Action>,
}

pub(crate) struct SegmentLoader {
    pub store: FrameStore,
    detector: Detector,
}

impl SegmentLoader {
    /// Labels cost far more per byte than frames do, so they get up to half of the cache.
    pub fn new(recordings: Vec<Recording>, caches_labels: bool, budget: CacheBudget) -> Self {
        let half = CacheBudget { bytes: budget.bytes / 2, ..budget };
        let detector =
            if caches_labels { Detector::cached(&recordings, half) } else { Detector::Fresh };
        let rest = CacheBudget { bytes: budget.bytes - detector.bytes(), ..budget };
        Self { store: FrameStore::new(recordings, rest), detector }
    }

    /// The segments hold at most `most` steps in all.
    pub fn load(
        &mut self,
        segments: &[Segment],
        most: usize,
        classifier: &Classifier,
        poll: Poll,
    ) -> Loaded<SegmentBatch> {
        let compute = classifier.weights.compute();
        let MemoryRows { rows, starts } =
            self.detector.rows(&mut self.store, segments, classifier, poll)?;

        let mut ids = Vec::new();
        let mut owners = Vec::new();
        let mut actions = Vec::new();
        // For each step: its frame among `ids`, its row, and its number in the recording.
        let mut places = Vec::new();
        for (owner, (Segment { span, augmentation }, start)) in
            segments.iter().zip(starts).enumerate()
        {
            ids.push((span.recording, span.steps.start.saturating_sub(1)));
            for (row, step) in (start..).zip(span.steps.clone()) {
                places.push([ids.len(), row, step].map(|place| place as i64));
                ids.push((span.recording, step));
                let recorded = self.store.recordings()[span.recording].actions[step];
                actions.push(augmentation.of_action(recorded));
            }
            owners.resize(ids.len(), owner);
        }
        let frames = self.store.frames(&ids).map_err(|error| error.blame(|id| [owners[id]]))?;
        let augmentations = Vec::from_iter(owners.iter().map(|&it| segments[it].augmentation));
        let frames = augment(frames, &augmentations, compute);

        places.resize(compute.padded(places.len(), most), places[0]);
        let places = compute.upload(places.as_flattened()).view([-1, 3]);
        let [frame, row, step] = [0, 1, 2].map(|column| places.select(1, column));
        let pair = [&frame - 1, frame].map(|frame| frames.index_select(0, &frame));
        let input =
            PolicyInput { frames: Tensor::cat(&pair, 3), memories: windows(&rows, &row, &step) };
        Ok(SegmentBatch { input, actions })
    }
}

/// [steps, 1250]: each step's row and those before it, back to its recording's first step.
fn windows(rows: &Tensor, newest: &Tensor, steps: &Tensor) -> Tensor {
    let back = Tensor::arange_start(1 - Memory::ROWS as i64, 1, (Kind::Int64, rows.device()));
    let [places, steps] = [newest, steps].map(|last| (last.unsqueeze(1) + &back).view(-1));
    let mut windows = rows.index_select(0, &places.clamp_min(0));
    windows.masked_fill_(&steps.lt(0).unsqueeze(1), 0).view([-1, Memory::SIZE as i64])
}

#[cfg(test)]
mod tests {
    use std::{ops::Range, path::Path};

    use tch::Device;
    use towerctl_kinds::{Model, ModelRole, Network};
    use towerctl_learn::{Compute, stream};
    use towerctl_tower::data::RecordingSet;

    use super::*;
    use crate::{
        augment::Jitter,
        network::{initial_weights, upload_frames},
    };

    const ROOMY: u64 = 1 << 24;

    fn classifier() -> Classifier {
        let model = Model { role: ModelRole::Classifier, network: Network::Small };
        Classifier::new(initial_weights(model, 0, Compute::CPU))
    }

    fn recordings() -> Vec<Recording> {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../data/recordings");
        RecordingSet::open(&sample).unwrap().recordings
    }

    /// It caches labels if it has a cap.
    fn loader(cap: Option<u64>) -> SegmentLoader {
        let budget = CacheBudget::on(Device::Cpu, cap.unwrap_or(0));
        SegmentLoader::new(recordings(), cap.is_some(), budget)
    }

    fn load(
        loader: &mut SegmentLoader,
        spans: &[Range<usize>],
        jitter: Option<u64>,
    ) -> PolicyInput {
        let jitter = jitter.map(|seed| Jitter::draw(&mut stream(seed, 0)));
        let segment = |steps: &Range<usize>| Segment {
            span: Span { recording: 0, steps: steps.clone() },
            augmentation: Augmentation { jitter, mirror: jitter.is_some() },
        };
        let segments = Vec::from_iter(spans.iter().map(segment));
        loader.load(&segments, usize::MAX, &classifier(), &mut || Ok(())).unwrap().input
    }

    #[test]
    fn a_step_gets_what_the_policy_would_have_seen_and_remembered_in_play() {
        let recording = &recordings()[0];
        let length = recording.actions.len();
        let frames = Vec::from_iter((0..length).map(|step| recording.frame(step).unwrap()));
        let mut memory = Memory::default();
        let remember = |(step, detection): (usize, _)| {
            let cause = |before| (recording.actions[before], recording.rewards[before]);
            memory.push(step.checked_sub(1).map(cause), detection);
            memory.clone()
        };
        let memories =
            Vec::from_iter(classifier().detect(&frames).iter().enumerate().map(remember));
        assert!(length > Memory::ROWS + 3);
        let spans = [length - 3..length, 0..2, 31..34];
        let steps = Vec::from_iter(spans.iter().cloned().flatten());
        let [previous, current] = [1, 0].map(|back| {
            upload_frames(steps.iter().map(|it| &frames[it.saturating_sub(back)]), Compute::CPU)
        });
        let played = PolicyInput::new(&previous, &current, steps.iter().map(|&it| &memories[it]));

        for cap in [None, Some(0), Some(ROOMY)] {
            let loaded = load(&mut loader(cap), &spans, None);
            assert!(loaded.frames.equal(&played.frames));
            assert!(loaded.memories.allclose(&played.memories, 0.0, 1e-5, false), "{cap:?}");
        }
    }

    #[test]
    fn cached_labels_are_jittered_by_their_page_alone() {
        let spans = [5..20, 20..40];
        let mut roomy = loader(Some(ROOMY));
        let [first, second, clean] =
            [Some(1), Some(2), None].map(|jitter| load(&mut roomy, &spans, jitter).memories);
        let uncached = load(&mut loader(Some(0)), &spans, Some(3)).memories;
        assert!(first.equal(&second) && first.equal(&uncached));
        let labels = |memories: &Tensor| memories.narrow(1, -11, 11);
        assert!(!labels(&first).equal(&labels(&clean)));
    }

    #[test]
    fn a_batch_is_the_same_on_any_number_of_threads() {
        let [one, five] = [1, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            // Room for only some of the frames.
            pool.install(|| load(&mut loader(Some(200_000)), &[0..30, 10..50], Some(1)))
        });
        assert!(one.frames.equal(&five.frames) && one.memories.equal(&five.memories));
    }
}
