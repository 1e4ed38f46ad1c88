//! Training the classifier, with MixMatch (Berthelot et al., 2019) or on the labels alone.

mod loader;
mod mixmatch;
mod scores;

use anyhow::{Result, ensure};
use tch::{Reduction, Tensor};
use towerctl_kinds::{ClassifierTask, ModelRole};
use towerctl_learn::{
    Adam, Download, Weights,
    cuda::Graphs,
    download, scalar,
    training::{Algorithm, Report, Session, Setup},
};
use towerctl_run::EventKind;
use towerctl_tower::data::{LabelSet, LabelledFrame, Split};

use self::{
    loader::{Batch, ImageLoader, load_test_images},
    scores::Confusion,
};
use crate::{
    Classifier, NO_TEST_SPLIT, inference_batch,
    network::trainable,
    sampler::{Sampler, SamplerState},
};

pub struct ClassifierTraining {
    task: ClassifierTask,
    classifier: Classifier,
    adam: Adam,
    train: ImageLoader,
    test: Vec<LabelledFrame>,
    sampler: Sampler<Batch>,
    graphs: Graphs,
}

/// Images of shape [images, 84, 84, 3], and the probability of each of their labels.
struct ImageBatch {
    pixels: Tensor,
    targets: Tensor,
}

impl ClassifierTraining {
    pub fn new(setup: &Setup, task: &ClassifierTask, session: &Session) -> Result<Self> {
        let labelled = LabelSet::open(&task.data.labels_dir(&setup.home))?.frames;
        let (train, test): (Vec<_>, Vec<_>) =
            labelled.into_iter().partition(|image| image.split() == Split::Train);
        ensure!(!train.is_empty(), "no labelled image is in the training split");
        if test.is_empty() {
            session.log_event(EventKind::Warning, NO_TEST_SPLIT)?;
        }
        let stride = test.len().div_ceil(task.testing.size).max(1);
        let train = ImageLoader::new(setup, task, train)?;
        let (weights, adam) = trainable(setup, ModelRole::Classifier, task.network)?;
        Ok(Self {
            task: task.clone(),
            classifier: Classifier::new(weights),
            adam,
            train,
            test: test.into_iter().step_by(stride).collect(),
            sampler: Sampler::of_job(setup)?,
            graphs: Graphs::new(setup.compute),
        })
    }
}

/// The gradient, and the loss followed by its unlabelled part, if it has one.
fn differentiate(classifier: &Classifier, batch: &Batch, graphs: &mut Graphs) -> [Tensor; 2] {
    let ImageBatch { pixels, targets } = &batch.labelled;
    let Some(unlabelled) = &batch.unlabelled else {
        return graphs.run(0, [pixels, targets], |[pixels, targets]| {
            let loss = cross_entropy(&classifier.logits_with(&classifier.trunk(), pixels), targets);
            [classifier.weights.gradient(&loss), loss]
        });
    };
    let settings = unlabelled.settings;
    let inputs = [pixels, targets, &unlabelled.views, &unlabelled.partners, &unlabelled.shares];
    graphs.run(0, inputs, |[pixels, targets, views, partners, shares]| {
        let trunk = classifier.trunk();
        let logits = tch::no_grad(|| classifier.logits_with(&trunk, views));
        let guesses = mixmatch::guess(&logits, settings.augmentations);
        let mixed = mixmatch::mix([pixels, views], [targets, &guesses], partners, shares);
        let logits = classifier.logits_with(&trunk, &mixed.pixels);
        let (supervised, consistency) = mixmatch::losses(&logits, &mixed.targets, pixels.size()[0]);
        let loss = supervised + &consistency * settings.weight;
        [classifier.weights.gradient(&loss), Tensor::stack(&[loss, consistency], 0)]
    })
}

impl Algorithm for ClassifierTraining {
    type State = SamplerState;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let Self { classifier, adam, train, sampler, graphs, .. } = self;
        let learn = |batch: Batch, session: &mut Session| {
            let [gradient, losses] = differentiate(classifier, &batch, graphs);
            adam.descend(&classifier.weights, gradient, session.rate());
            (batch.images(), Download::start(&losses))
        };
        let (images, losses) = sampler.feed(
            session,
            |rng, broken, session| train.draw(rng, broken, session),
            learn,
        )?;

        let mut report = Report { frames: images, ..Report::default() };
        for (name, loss) in ["loss", "unlabelled_loss"].into_iter().zip(losses.wait()) {
            report.add(name, loss.into());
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
        let compute = self.classifier.weights.compute();
        for images in self.test.chunks(inference_batch(compute)) {
            session.poll()?;
            let load = |images: &[_], _: &mut Session| load_test_images(images, compute);
            let broken = &mut self.sampler.state.broken;
            let batch = broken.load_readable(session, images.iter().collect(), load)?;
            let Some(ImageBatch { pixels, targets }) = batch else { continue };
            let logits = self.classifier.infer(&pixels);
            loss_sum += pixels.size()[0] as f64 * scalar(&cross_entropy(&logits, &targets));
            confusion.count(&download(&logits), &download(&targets));
        }
        if confusion.images() > 0 {
            report.add_test_loss(loss_sum / confusion.images() as f64);
            confusion.report(report);
        }
        Ok(())
    }

    fn state(&self) -> SamplerState {
        self.sampler.state.clone()
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.classifier.weights, &self.adam))
    }

    fn featured(&self) -> &'static [&'static str] {
        &["f1", "test_loss", "loss"]
    }
}

fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    logits.binary_cross_entropy_with_logits::<Tensor>(targets, None, None, Reduction::Mean)
}
