//! Recorded steps as the policy would have met them: two frames and a memory each.

use std::{ops::Range, rc::Rc};

use rand::RngExt;
use tch::Tensor;
use towerctl_tower::{Action, Frame, data::Skipped};

use crate::{
    Classifier, Compute, Generator, Memory, Percept,
    augment::{Augmentation, augment},
    footage::{Cache, Footage, Segment},
    network::Sight,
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

#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    recording: usize,
    first_step: usize,
    mirror: bool,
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

        let (first_group, mirror) = (steps.start / GROUP * GROUP, augmentation.mirror);
        let mut percepts = Vec::new();
        for first_step in (first_group..steps.end).step_by(GROUP) {
            let group = first_step..length.min(first_step + GROUP);
            let fresh = || classify(group, Augmentation { jitter: None, mirror }).map(Rc::from);
            percepts.extend_from_slice(
                &cache.get_or(GroupKey { recording, first_step, mirror }, fresh)?,
            );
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
