//! Recorded steps as the policy would have met them: two frames and a memory each.

use std::{ops::Range, rc::Rc};

use rand::RngExt;
use tch::Tensor;
use towerctl_tower::{Action, Frame, data::Skipped};

use crate::{
    Classifier, Compute, Generator, Memory, Percept,
    augment::{Augmentation, Jitter, augment},
    footage::{Cache, Footage, Segment},
    network::Sight,
    stream,
};

/// Cached frames are classified in fixed groups, since a batch's size can change its last bits.
const GROUP: usize = 32;
pub(crate) const TIME_BAR_ROWS: Range<usize> = 6..Frame::BAR_ROWS;
const TIME_BAR_BYTES: Range<usize> =
    TIME_BAR_ROWS.start * Frame::SIDE * 3..TIME_BAR_ROWS.end * Frame::SIDE * 3;

/// One segment, ready to be trained on.
pub(crate) struct Scene {
    /// The frame before the first step, then each step's own. Not yet augmented.
    frames: Vec<Frame>,
    augmentation: Augmentation,
    memories: Vec<Memory>,
    /// The action to imitate at each step, mirrored if the frames are.
    pub actions: Vec<Action>,
}

/// Several scenes as one batch on the device.
pub(crate) struct Staging {
    pub sight: Sight,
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
        let mut generator = stream(recording as u64, 2 * first_step as u64 + u64::from(mirror));
        Augmentation { jitter: jittered.then(|| Jitter::draw(&mut generator)), mirror }
    }
}

pub(crate) struct Scenes {
    footage: Footage,
    /// `None` to classify the augmented frames afresh, as the published recipe does.
    percepts: Option<Cache<GroupKey, Rc<[Percept]>>>,
}

impl Scenes {
    pub fn new(footage: Footage, percept_cache_bytes: Option<u64>) -> Self {
        Self {
            footage,
            percepts: percept_cache_bytes
                .map(|bytes| Cache::new(bytes, size_of::<[Percept; GROUP]>())),
        }
    }

    pub fn footage(&self) -> &Footage {
        &self.footage
    }

    pub fn scene(
        &mut self,
        segment: &Segment,
        augmentation: Augmentation,
        classifier: &Classifier,
    ) -> Result<Scene, Skipped> {
        let Segment { recording, steps } = segment.clone();
        let mut frames =
            self.footage.frames(recording, steps.start.saturating_sub(1)..steps.end)?;
        if steps.start == 0 {
            frames.insert(0, frames[0].clone());
        }
        let remembered = steps.start.saturating_sub(Memory::ROWS - 1)..steps.end;
        let percepts = self.percepts(recording, remembered.clone(), augmentation, classifier)?;

        let recording = self.footage.recording(recording);
        let action = |step: usize| match augmentation.mirror {
            true => recording.actions[step].mirrored(),
            false => recording.actions[step],
        };
        let (mut memory, mut memories) = (Memory::default(), Vec::new());
        for (step, percept) in remembered.zip(percepts) {
            memory.push(
                step.checked_sub(1).map(|before| (action(before), recording.rewards[before])),
                &percept,
            );
            if steps.contains(&step) {
                memories.push(memory.clone());
            }
        }
        Ok(Scene { frames, augmentation, memories, actions: steps.map(action).collect() })
    }

    fn percepts(
        &mut self,
        recording: usize,
        steps: Range<usize>,
        augmentation: Augmentation,
        classifier: &Classifier,
    ) -> Result<Vec<Percept>, Skipped> {
        let length = self.footage.recording(recording).actions.len();
        let mut classify = |steps: Range<usize>, augmentation| {
            let (frames, compute) =
                (self.footage.frames(recording, steps)?, classifier.0.compute());
            let pixels =
                augment(compute.upload_frames(&frames), &vec![augmentation; frames.len()], compute);
            Ok(classifier.perceive_as(&frames, &pixels))
        };
        let Some(cache) = &mut self.percepts else { return classify(steps, augmentation) };

        let (mirror, jittered) = (augmentation.mirror, augmentation.jitter.is_some());
        let first_group = steps.start / GROUP * GROUP;
        let mut percepts = Vec::new();
        for first_step in (first_group..steps.end).step_by(GROUP) {
            let key = GroupKey { recording, first_step, mirror, jittered };
            let group = first_step..length.min(first_step + GROUP);
            let fresh = || classify(group, key.augmentation()).map(Rc::from);
            percepts.extend_from_slice(&cache.get_or(key, fresh)?);
        }
        Ok(percepts[steps.start - first_group..steps.end - first_group].to_vec())
    }
}

impl Scene {
    pub fn scramble_time_bars(&mut self, generator: &mut Generator) {
        for frame in &mut self.frames {
            generator.fill(&mut frame.bytes_mut()[TIME_BAR_BYTES]);
        }
    }
}

impl Staging {
    pub fn of(scenes: &[Scene], compute: Compute) -> Self {
        let (mut augmentations, mut previous) = (Vec::new(), Vec::new());
        for scene in scenes {
            previous.extend((augmentations.len() as i64..).take(scene.actions.len()));
            augmentations.extend(scene.frames.iter().map(|_| scene.augmentation));
        }
        let frames = compute.upload_frames(scenes.iter().flat_map(|scene| &scene.frames));
        let (frames, previous): (_, Tensor) =
            (augment(frames, &augmentations, compute), compute.upload(&previous));
        let [previous, current] = [0, 1].map(|later| frames.index_select(0, &(&previous + later)));
        Self {
            sight: Sight::new(&previous, &current, scenes.iter().flat_map(|scene| &scene.memories)),
            actions: scenes.iter().flat_map(|scene| &scene.actions).copied().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use towerctl_run::{
        checkpoint::{Model, ModelRole},
        settings::Network,
    };
    use towerctl_tower::data::RecordingSet;

    use super::*;
    use crate::network::Weights;

    const ROOMY: Option<u64> = Some(1 << 20);

    /// The percepts of one group of the sample data, asked for under each jitter in turn.
    fn percepts_under(cache_bytes: Option<u64>, jitter_seeds: &[Option<u64>]) -> Vec<Vec<Percept>> {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../data/recordings");
        let recordings = RecordingSet::open(&sample).unwrap().recordings;
        let mut scenes = Scenes::new(Footage::new(recordings, 0), cache_bytes);
        let model = Model { role: ModelRole::Classifier, network: Network::Small };
        let classifier = Classifier(Weights::initial(model, &mut stream(0, 0), Compute::CPU));
        let ask = |seed: &Option<u64>| {
            let jitter = seed.map(|seed| Jitter::draw(&mut stream(seed, 0)));
            let augmentation = Augmentation { jitter, mirror: true };
            scenes.percepts(0, 0..GROUP, augmentation, &classifier).unwrap()
        };
        jitter_seeds.iter().map(ask).collect()
    }

    #[test]
    fn cached_labels_are_jittered_only_for_a_jittered_segment() {
        let cached = percepts_under(ROOMY, &[Some(1), None]);
        let clean = &percepts_under(None, &[None])[0];
        assert_ne!(&cached[0], clean);
        assert_eq!(&cached[1], clean);
    }

    #[test]
    fn cached_labels_depend_on_neither_earlier_segments_nor_the_size_of_the_cache() {
        let after_another = &percepts_under(ROOMY, &[Some(1), Some(2)])[1];
        assert_eq!(after_another, &percepts_under(Some(0), &[Some(2)])[0]);
    }
}
