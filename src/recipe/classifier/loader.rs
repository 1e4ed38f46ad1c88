//! The classifier's batches: labelled images, and frames of recordings for MixMatch.

use anyhow::Result;
use rand::RngExt;
use tch::Tensor;
use towerctl_kinds::{ClassifierTask, MixMatch};
use towerctl_learn::{
    Compute, Generator,
    training::{Session, Setup},
};
use towerctl_tower::{
    Frame, Label,
    data::{LabelledFrame, Skipped},
};

use super::{ImageBatch, mixmatch};
use crate::{
    augment::{Augmentation, Jitter, augment},
    cache::{Cache, CacheBudget},
    frame_store::{FrameStore, frame_cache, read_frames, training_recordings},
    sampler::{BrokenFiles, Loaded},
};

pub(super) struct ImageLoader {
    task: ClassifierTask,
    compute: Compute,
    images: Vec<LabelledFrame>,
    decoded: Cache<usize>,
    recordings: Option<(MixMatch, FrameStore)>,
}

pub(super) struct Batch {
    pub labelled: ImageBatch,
    pub unlabelled: Option<Unlabelled>,
}

pub(super) struct Unlabelled {
    pub settings: MixMatch,
    /// All the frames in one augmentation, then all in the next.
    pub views: Tensor,
    /// See [`mixmatch::draw_partners`].
    pub partners: Tensor,
    pub shares: Tensor,
}

impl Batch {
    pub fn images(&self) -> u64 {
        let all = self.unlabelled.as_ref().map_or(&self.labelled.targets, |it| &it.partners);
        all.size()[0] as u64
    }
}

impl ImageLoader {
    pub fn new(setup: &Setup, task: &ClassifierTask, images: Vec<LabelledFrame>) -> Result<Self> {
        // Each unlabelled frame is seldom drawn twice, so the cache is better spent on labels.
        let open = |settings| {
            let recordings = training_recordings(setup, &task.data)?;
            anyhow::Ok((settings, FrameStore::new(recordings, CacheBudget::of_job(setup, 0))))
        };
        Ok(Self {
            task: task.clone(),
            compute: setup.compute,
            decoded: frame_cache(CacheBudget::of_job(setup, task.data.cache_bytes), images.len()),
            images,
            recordings: task.mixmatch().map(open).transpose()?,
        })
    }

    pub fn draw(
        &mut self,
        rng: &mut Generator,
        broken: &mut BrokenFiles,
        session: &mut Session,
    ) -> Result<Batch> {
        let Self { task, compute, images, decoded, recordings } = self;
        let augmented = |frames: Tensor, rng: &mut Generator| {
            let mut draw =
                || Augmentation { jitter: Some(Jitter::draw(rng)), mirror: rng.random() };
            let one = |_| if task.augment { draw() } else { Augmentation::default() };
            let augmentations = Vec::from_iter((0..frames.size()[0]).map(one));
            augment(frames, &augmentations, *compute)
        };

        let draw = || rng.random_range(0..images.len());
        let mut labelled = broken.draw_batch(session, task.batch, draw, |indices, _| {
            let pixels = decoded.gather(indices, |lacking, device| {
                read_frames(lacking, device, |&index| read(&images[index]))
            })?;
            let targets = targets(indices.iter().map(|&index| &images[index]), *compute);
            Ok(ImageBatch { pixels, targets })
        })?;
        labelled.pixels = augmented(labelled.pixels, rng);
        let Some((settings, store)) = recordings else {
            return Ok(Batch { labelled, unlabelled: None });
        };

        let lengths = store.lengths();
        let draw = || {
            let span = lengths.draw(1, rng);
            (span.recording, span.steps.start)
        };
        let frames =
            broken.draw_batch(session, settings.frames, draw, |ids, _| store.frames(ids))?;
        let views = augmented(frames.repeat([settings.augmentations as i64, 1, 1, 1]), rng);
        let count = task.batch + settings.frames * settings.augmentations;
        let [partners, shares] = mixmatch::draw_partners(count, settings.alpha, rng, *compute)?;
        let unlabelled = Unlabelled { settings: *settings, views, partners, shares };
        Ok(Batch { labelled, unlabelled: Some(unlabelled) })
    }
}

pub(super) fn load_test_images(images: &[&LabelledFrame], compute: Compute) -> Loaded<ImageBatch> {
    let pixels = read_frames(images, compute.device, |image| read(image))?;
    Ok(ImageBatch { pixels, targets: targets(images.iter().copied(), compute) })
}

fn read(image: &LabelledFrame) -> Result<Frame, Skipped> {
    image.frame().map_err(|error| Skipped::new(&image.path, &error))
}

fn targets<'a>(images: impl Iterator<Item = &'a LabelledFrame>, compute: Compute) -> Tensor {
    let numbers = Vec::from_iter(images.flat_map(|image| image.labels.0.map(f32::from)));
    compute.upload(&numbers).view([-1, Label::COUNT as i64])
}
