//! Behaviour cloning: the policy learns to predict the recorded actions.

use anyhow::Result;
use rand::RngExt;
use tch::{Kind, Reduction, Tensor};
use towerctl_kinds::{CloneTask, ModelRole};
use towerctl_learn::{
    Adam, Download, Generator, Weights,
    cuda::Graphs,
    download,
    training::{Algorithm, Report, Session, Setup},
    upload, upload_bytes,
};
use towerctl_run::EventKind;
use towerctl_tower::{
    Action,
    data::{Recording, RecordingSet, Split},
};

use crate::{
    Classifier, NO_TEST_SPLIT, Policy,
    augment::{Augmentation, Jitter},
    cache::CacheBudget,
    frame_store::check_trainable,
    inference_batch,
    network::{PolicyInput, trainable},
    sampler::{BrokenFiles, Sampler, SamplerState},
    segments::{Segment, SegmentBatch, SegmentLoader},
    spans::Span,
};

/// The target of a step whose action the policy cannot take. The loss leaves it out.
const NO_TARGET: i64 = -100;
/// Short, so that a test of a given size reaches many recordings.
const TEST_SEGMENT_STEPS: usize = 16;
/// Enough for the labels of the largest test.
const TEST_CACHE_BYTES: u64 = 100_000_000;

pub struct Cloning {
    task: CloneTask,
    classifier: Classifier,
    policy: Policy,
    adam: Adam,
    train: SegmentLoader,
    test: SegmentLoader,
    sampler: Sampler<CloningBatch>,
    graphs: Graphs,
}

struct CloningBatch {
    input: PolicyInput,
    /// [steps]
    targets: Tensor,
    /// How many have a target.
    steps: usize,
}

impl Cloning {
    pub fn new(setup: &Setup, task: &CloneTask, session: &Session) -> Result<Self> {
        let data = &task.data;
        let mut recordings = RecordingSet::open(&data.recordings_dir(&setup.home))?.recordings;
        if let Some(floor) = task.max_floor {
            recordings.iter_mut().for_each(|recording| cut_at_floor(recording, floor));
        }
        let actions = recordings.iter().flat_map(|recording| &recording.actions);
        let foreign = actions.filter(|action| action.policy_index().is_none());
        if let count @ 1.. = foreign.count() {
            let text = format!(
                "{count} recorded actions are not among the policy's 12, and are not imitated"
            );
            session.log_event(EventKind::Warning, text)?;
        }
        let (train, test): (Vec<_>, _) =
            recordings.into_iter().partition(|recording| recording.split() == Split::Train);
        check_trainable(&train)?;
        let train = SegmentLoader::new(
            train,
            task.cache_labels,
            CacheBudget::of_job(setup, data.cache_bytes),
        );
        let test = SegmentLoader::new(test, true, CacheBudget::of_job(setup, TEST_CACHE_BYTES));
        if test.store.steps() == 0 {
            session.log_event(EventKind::Warning, NO_TEST_SPLIT)?;
        }
        let (weights, adam) = trainable(setup, ModelRole::Policy, task.network)?;

        Ok(Self {
            task: task.clone(),
            classifier: Classifier::of_job(setup)?,
            policy: Policy::new(weights),
            adam,
            train,
            test,
            sampler: Sampler::of_job(setup)?,
            graphs: Graphs::new(setup.compute),
        })
    }
}

impl Algorithm for Cloning {
    type State = SamplerState;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let Self { task, classifier, policy, adam, train, sampler, graphs, .. } = self;
        let load = |rng: &mut Generator, broken: &mut BrokenFiles, session: &mut Session| {
            let lengths = train.store.lengths();
            let draw = || {
                let span = lengths.draw(task.segment_steps, rng);
                let jitter = task.augment.then(|| Jitter::draw(rng));
                let mirror = task.mirror && rng.random();
                Segment { span, augmentation: Augmentation { jitter, mirror } }
            };
            let most = task.segments * task.segment_steps;
            let batch = broken.draw_batch(session, task.segments, draw, |segments, session| {
                train.load(segments, most, classifier, &mut || session.poll())
            })?;
            Ok(CloningBatch::of(add_noise(batch, task.action_noise, rng)))
        };
        let learn = |CloningBatch { input, targets, steps }, session: &mut Session| {
            let inputs = [&input.frames, &input.memories, &targets];
            let [gradient, loss] = graphs.run(0, inputs, |[frames, memories, targets]| {
                let output = policy.forward(&PolicyInput::sharing(frames, memories));
                let loss = CloningLoss::of(&output.logits, targets).loss;
                [policy.weights.gradient(&loss), loss]
            });
            adam.descend(&policy.weights, gradient, session.rate());
            (steps, Download::start(&loss))
        };
        let (steps, loss) = sampler.feed(session, load, learn)?;

        let mut report = Report { frames: steps as u64, ..Report::default() };
        report.add("loss", loss.wait()[0].into());
        session.spent_on("learning");
        Ok(report)
    }

    fn test_every(&self) -> Option<u64> {
        Some(self.task.testing.every)
    }

    fn test(&mut self, session: &mut Session, report: &mut Report) -> Result<()> {
        let (mut loss_sum, mut matches, mut steps) = (0.0, 0.0, 0.0);
        let Self { task, classifier, policy, test, sampler, .. } = self;
        let most = inference_batch(policy.weights.compute());
        let spans = test.store.lengths().spread(TEST_SEGMENT_STEPS, task.testing.size);
        for spans in spans.chunks(most / TEST_SEGMENT_STEPS) {
            let plain =
                |span: &Span| Segment { span: span.clone(), augmentation: Augmentation::default() };
            let segments = spans.iter().map(plain).collect();
            let batch =
                sampler.state.broken.load_readable(session, segments, |segments, session| {
                    session.poll()?;
                    test.load(segments, most, classifier, &mut || session.poll())
                })?;
            let Some(batch) = batch.map(CloningBatch::of) else { continue };
            let scores = CloningLoss::of(&policy.infer(&batch.input).logits, &batch.targets);
            let scores = download(&Tensor::stack(&[scores.loss, scores.matches], 0));
            loss_sum += f64::from(scores[0]) * batch.steps as f64;
            matches += f64::from(scores[1]);
            steps += batch.steps as f64;
        }
        if steps > 0.0 {
            report.add_test_loss(loss_sum / steps);
            report.add("accuracy", matches / steps);
        }
        Ok(())
    }

    fn state(&self) -> SamplerState {
        self.sampler.state.clone()
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.policy.weights, &self.adam))
    }

    fn featured(&self) -> &'static [&'static str] {
        &["test_loss", "accuracy", "loss"]
    }
}

/// Replaces some actions, and every time bar: agents are slower than people, so the prior must not
/// learn to read the clock.
fn add_noise(mut batch: SegmentBatch, action_noise: f64, rng: &mut Generator) -> SegmentBatch {
    let mut bars = batch.input.time_bars();
    let noise = upload_bytes(bars.numel(), bars.device(), |bytes| rng.fill(bytes));
    bars.copy_(&noise.view_as(&bars));
    for action in &mut batch.actions {
        if rng.random_bool(action_noise) {
            *action = Action::from_policy(rng.random_range(0..Action::POLICY_COUNT));
        }
    }
    batch
}

pub(crate) fn target(action: Action) -> i64 {
    action.policy_index().map_or(NO_TARGET, |output| output as i64)
}

impl CloningBatch {
    fn of(SegmentBatch { input, actions }: SegmentBatch) -> Self {
        let mut targets = Vec::from_iter(actions.into_iter().map(target));
        let steps = targets.iter().filter(|&&target| target != NO_TARGET).count();
        targets.resize(input.len() as usize, NO_TARGET);
        Self { targets: upload(&targets, input.frames.device()), input, steps }
    }
}

/// How well logits predict actions, over the steps that have a target.
pub(crate) struct CloningLoss {
    /// Mean cross-entropy.
    pub loss: Tensor,
    matches: Tensor,
}

impl CloningLoss {
    pub fn of(logits: &Tensor, targets: &Tensor) -> Self {
        let total =
            logits.cross_entropy_loss::<Tensor>(targets, None, Reduction::Sum, NO_TARGET, 0.0);
        let steps = targets.ne(NO_TARGET).sum(Kind::Float).clamp_min(1.0);
        let matches = logits.argmax(1, false).eq_tensor(targets).sum(Kind::Float);
        Self { loss: total / steps, matches }
    }
}

/// Keeps the steps that are played below `floor`.
fn cut_at_floor(recording: &mut Recording, floor: u32) {
    let steps: Vec<_> = (0..recording.actions.len()).collect();
    let kept = steps.partition_point(|&step| recording.floor_at(step) < floor);
    recording.actions.truncate(kept);
    recording.rewards.truncate(kept);
}
