//! Training the classifier, with MixMatch (Berthelot et al., 2019) or on the labels alone.

mod mixmatch;
mod scores;

use anyhow::{Result, ensure};
use rand::RngExt;
use tch::{Reduction, Tensor};
use towerctl_kinds::{ClassifierTask, MixMatch, ModelRole};
use towerctl_learn::{
    Adam, Compute, Weights, download, scalar,
    training::{Algorithm, Report, Session, Setup},
};
use towerctl_run::EventKind;
use towerctl_tower::{
    Frame, Label,
    data::{LabelSet, LabelledFrame, Skipped, Split},
};

use self::scores::Confusion;
use crate::{
    Classifier, INFERENCE_BATCH, NO_TEST_SPLIT,
    augment::{Augmentation, Jitter, augment},
    cache::Cache,
    frame_store::{FrameStore, Span},
    network::{trainable, upload_frames},
    sampler::SamplerState,
};

pub struct ClassifierTraining {
    task: ClassifierTask,
    compute: Compute,
    classifier: Classifier,
    adam: Adam,
    train: Vec<LabelledFrame>,
    test: Vec<LabelledFrame>,
    images: Cache<usize, Frame>,
    unlabelled: Option<(MixMatch, FrameStore)>,
    state: SamplerState,
}

/// Images of shape [images, 84, 84, 3], and the probability of each of their labels.
struct ImageBatch {
    pixels: Tensor,
    targets: Tensor,
}

impl ClassifierTraining {
    pub fn new(setup: &Setup, task: &ClassifierTask, session: &Session) -> Result<Self> {
        let data = &task.data;
        let labelled = LabelSet::open(&data.labels_dir(&setup.home))?.frames;
        let (train, test): (Vec<_>, Vec<_>) =
            labelled.into_iter().partition(|image| image.split() == Split::Train);
        ensure!(!train.is_empty(), "no labelled image is in the training split");
        if test.is_empty() {
            session.log_event(EventKind::Warning, NO_TEST_SPLIT)?;
        }
        let stride = test.len().div_ceil(task.testing.size).max(1);
        // Each unlabelled frame is seldom drawn twice, so the cache is better spent on labels.
        let unlabelled =
            task.mixmatch().map(|it| anyhow::Ok((it, FrameStore::of_job(setup, data, 0)?)));
        let (weights, adam) = trainable(setup, ModelRole::Classifier, task.network)?;
        Ok(Self {
            task: task.clone(),
            compute: setup.compute,
            classifier: Classifier::new(weights),
            adam,
            train,
            test: test.into_iter().step_by(stride).collect(),
            images: Cache::new(data.cache_bytes, Frame::BYTES),
            unlabelled: unlabelled.transpose()?,
            state: SamplerState::of_job(setup)?,
        })
    }

    fn draw_labelled(&mut self, session: &mut Session) -> Result<ImageBatch> {
        let Self { train, images, state: SamplerState { rng, broken }, .. } = self;
        let draw = || Ok(rng.random_range(0..train.len()));
        let labelled = |index: usize| {
            let image = &train[index];
            Ok((images.get_or(index, || read(image))?, image.labels.0.map(f32::from)))
        };
        let batch = broken.draw_batch(session, self.task.batch, draw, labelled)?;
        let (frames, targets): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let targets = self.compute.upload(targets.as_flattened()).view([-1, Label::COUNT as i64]);
        Ok(ImageBatch { pixels: self.augmented(&frames), targets })
    }

    /// Recording frames in several augmentations each, with the classifier's own guess as target.
    fn draw_unlabelled(&mut self, session: &mut Session) -> Result<Option<(MixMatch, ImageBatch)>> {
        let Some((mixmatch, store)) = &self.unlabelled else { return Ok(None) };
        let mixmatch = *mixmatch;
        let SamplerState { rng, broken } = &mut self.state;
        let read = |span: Span| store.frames(span.recording, span.steps);
        let spans = broken.draw_batch(session, mixmatch.frames, || Ok(store.draw(1, rng)), read)?;
        let frames = Vec::from_iter(spans.into_iter().flatten());
        let views: Vec<_> = (0..mixmatch.augmentations).map(|_| self.augmented(&frames)).collect();
        let pixels = Tensor::cat(&views, 0);
        let targets = mixmatch::guess(&self.classifier.infer(&pixels), mixmatch.augmentations);
        Ok(Some((mixmatch, ImageBatch { pixels, targets })))
    }

    fn augmented(&mut self, frames: &[Frame]) -> Tensor {
        let rng = &mut self.state.rng;
        let mut draw = || Augmentation { jitter: Some(Jitter::draw(rng)), mirror: rng.random() };
        let one = |_| if self.task.augment { draw() } else { Augmentation::default() };
        let augmentations: Vec<_> = frames.iter().map(one).collect();
        augment(upload_frames(frames, self.compute), &augmentations, self.compute)
    }
}

impl Algorithm for ClassifierTraining {
    type State = SamplerState;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let labelled = self.draw_labelled(session)?;
        let unlabelled = self.draw_unlabelled(session)?;
        session.spent_on("data");

        let mut report = Report { frames: self.task.batch as u64, ..Report::default() };
        let mut unlabelled_loss = None;
        let loss = match unlabelled {
            None => cross_entropy(&self.classifier.logits(&labelled.pixels), &labelled.targets),
            Some((settings, unlabelled)) => {
                let rng = &mut self.state.rng;
                let mixed = mixmatch::mix(&labelled, &unlabelled, settings.alpha, rng)?;
                let logits = self.classifier.logits(&mixed.pixels);
                let (supervised, consistency) =
                    mixmatch::losses(&logits, &mixed.targets, self.task.batch);
                report.frames = logits.size()[0] as u64;
                supervised + &*unlabelled_loss.insert(consistency) * settings.weight
            }
        };
        self.adam.minimize(&self.classifier.weights, &loss, session.rate());
        report.add("loss", scalar(&loss));
        if let Some(loss) = unlabelled_loss {
            report.add("unlabelled_loss", scalar(&loss));
        }
        session.spent_on("learning");
        Ok(report)
    }

    fn test_every(&self) -> Option<u64> {
        Some(self.task.testing.every)
    }

    fn test(&mut self, session: &mut Session, report: &mut Report) -> Result<()> {
        let mut confusion = Confusion::default();
        let mut loss_sum = 0.0;
        for images in self.test.chunks(INFERENCE_BATCH) {
            let labelled = |image| Ok((read(image)?, image.labels.0.map(f32::from)));
            let batch = self.state.broken.read_all(session, images.iter().map(Ok), labelled)?;
            let (frames, truths): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let truths = truths.concat();
            if !frames.is_empty() {
                let logits = self.classifier.infer(&upload_frames(&frames, self.compute));
                let targets = self.compute.upload(&truths).view_as(&logits);
                loss_sum += frames.len() as f64 * scalar(&cross_entropy(&logits, &targets));
                confusion.count(&download(&logits), &truths);
            }
        }
        if confusion.images() > 0 {
            report.add_test_loss(loss_sum / confusion.images() as f64);
            confusion.report(report);
        }
        Ok(())
    }

    fn state(&self) -> SamplerState {
        self.state.clone()
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.classifier.weights, &self.adam))
    }

    fn featured(&self) -> &'static [&'static str] {
        &["f1", "test_loss", "loss"]
    }
}

fn read(image: &LabelledFrame) -> Result<Frame, Skipped> {
    image.frame().map_err(|error| Skipped::new(&image.path, &error))
}

fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    logits.binary_cross_entropy_with_logits::<Tensor>(targets, None, None, Reduction::Mean)
}
