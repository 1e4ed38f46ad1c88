//! Behaviour cloning: the policy learns to predict the recorded actions.

use anyhow::Result;
use rand::RngExt;
use tch::{Kind, Reduction, Tensor};
use towerctl_kinds::{CloneTask, ModelRole};
use towerctl_learn::{
    Adam, Generator, Weights, scalar,
    training::{Algorithm, Report, Session, Setup},
    upload,
};
use towerctl_run::EventKind;
use towerctl_tower::{
    Action,
    data::{Recording, RecordingSet, Split},
};

use crate::{
    Classifier, INFERENCE_BATCH, NO_TEST_SPLIT, Policy,
    augment::{Augmentation, Jitter},
    detector::Detector,
    frame_store::FrameStore,
    network::trainable,
    sampler::SamplerState,
    segments::{Segment, SegmentBatch, SegmentLoader, TIME_BAR_SIZE, TimeBar},
};

/// The target of a step whose action the policy cannot take. The loss leaves it out.
const NO_TARGET: i64 = -100;
/// Short, so that a test of a given size reaches many recordings.
const TEST_SEGMENT_STEPS: usize = 16;

pub struct Cloning {
    task: CloneTask,
    classifier: Classifier,
    policy: Policy,
    adam: Adam,
    train: SegmentLoader,
    test: SegmentLoader,
    state: SamplerState,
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
        let (train, test) =
            recordings.into_iter().partition(|recording| recording.split() == Split::Train);
        // A tenth of the cache is for the classifier's outputs, which cost far more per byte.
        let (frame_bytes, label_bytes) = (data.cache_bytes / 10 * 9, data.cache_bytes / 10);
        let train = FrameStore::for_training(train, frame_bytes)?;
        let cached = || Detector::cached(label_bytes, setup.compute);
        let train =
            SegmentLoader::new(train, if task.cache_labels { cached() } else { Detector::Fresh });
        let test = SegmentLoader::new(FrameStore::new(test, 0), cached());
        if test.store().steps() == 0 {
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
            state: SamplerState::of_job(setup)?,
        })
    }

    fn draw_segments(&mut self, session: &mut Session) -> Result<Vec<Segment>> {
        let Self { task, train, classifier, state: SamplerState { rng, broken }, .. } = self;
        let draw = || {
            let span = train.store().draw(task.segment_steps, rng);
            let jitter = task.augment.then(|| Jitter::draw(rng));
            let augmentation = Augmentation { jitter, mirror: task.mirror && rng.random() };
            let noise = Noise::draw(span.steps.len(), task.action_noise, rng);
            Ok((train.plan(span, augmentation, classifier)?, noise))
        };
        let read =
            |(plan, noise): (_, Noise)| train.read(plan).map(|segment| noise.add_to(segment));
        broken.draw_batch(session, task.segments, draw, read)
    }

    fn score(&self, segments: &[Segment]) -> CloningLoss {
        let SegmentBatch { input, actions } =
            SegmentBatch::of(segments, self.policy.weights.compute());
        CloningLoss::of(&self.policy.forward(&input).logits, &actions)
    }
}

impl Algorithm for Cloning {
    type State = SamplerState;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let segments = self.draw_segments(session)?;
        session.spent_on("data");
        let imitation = self.score(&segments);
        self.adam.minimize(&self.policy.weights, &imitation.loss, session.rate());

        let mut report = Report { frames: imitation.steps as u64, ..Report::default() };
        report.add("loss", scalar(&imitation.loss));
        session.spent_on("learning");
        Ok(report)
    }

    fn test_every(&self) -> Option<u64> {
        Some(self.task.testing.every)
    }

    fn test(&mut self, session: &mut Session, report: &mut Report) -> Result<()> {
        let (mut loss_sum, mut matches, mut steps) = (0.0, 0.0, 0.0);
        let spans = self.test.store().spread(TEST_SEGMENT_STEPS, self.task.testing.size);
        for batch in spans.chunks(INFERENCE_BATCH / TEST_SEGMENT_STEPS) {
            let Self { test, classifier, state, .. } = self;
            let plans = batch
                .iter()
                .map(|span| test.plan(span.clone(), Augmentation::default(), classifier));
            let segments = state.broken.read_all(session, plans, |plan| test.read(plan))?;
            if !segments.is_empty() {
                let imitation = tch::no_grad(|| self.score(&segments));
                loss_sum += scalar(&imitation.loss) * imitation.steps as f64;
                matches += scalar(&imitation.matches);
                steps += imitation.steps as f64;
            }
        }
        if steps > 0.0 {
            report.add_test_loss(loss_sum / steps);
            report.add("accuracy", matches / steps);
        }
        Ok(())
    }

    fn state(&self) -> SamplerState {
        self.state.clone()
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.policy.weights, &self.adam))
    }

    fn featured(&self) -> &'static [&'static str] {
        &["test_loss", "accuracy", "loss"]
    }
}

/// What is changed at random in a segment, besides its augmentation.
struct Noise {
    /// Agents are slower than people, so the prior must not learn to read the clock.
    time_bars: Vec<TimeBar>,
    /// For each step, the action to imitate in place of the recorded one.
    actions: Vec<Option<Action>>,
}

impl Noise {
    fn draw(steps: usize, action_noise: f64, rng: &mut Generator) -> Self {
        let mut time_bars = vec![[0; TIME_BAR_SIZE]; steps + 1];
        for bar in &mut time_bars {
            rng.fill(bar.as_mut_slice());
        }
        let action = |_| {
            let is_replaced = rng.random_bool(action_noise);
            is_replaced.then(|| Action::from_policy(rng.random_range(0..Action::POLICY_COUNT)))
        };
        Self { time_bars, actions: (0..steps).map(action).collect() }
    }

    fn add_to(self, mut segment: Segment) -> Segment {
        segment.set_time_bars(&self.time_bars);
        for (target, replacement) in segment.actions.iter_mut().zip(self.actions) {
            *target = replacement.unwrap_or(*target);
        }
        segment
    }
}

/// How well logits predict actions, over the steps whose action the policy can take.
pub(crate) struct CloningLoss {
    /// Mean cross-entropy.
    pub loss: Tensor,
    matches: Tensor,
    steps: usize,
}

impl CloningLoss {
    pub fn of(logits: &Tensor, actions: &[Action]) -> Self {
        let target =
            |action: &Action| action.policy_index().map_or(NO_TARGET, |output| output as i64);
        let targets: Vec<_> = actions.iter().map(target).collect();
        let steps = targets.iter().filter(|&&target| target != NO_TARGET).count();
        let targets = upload(&targets, logits.device());
        let total =
            logits.cross_entropy_loss::<Tensor>(&targets, None, Reduction::Sum, NO_TARGET, 0.0);
        let matches = logits.argmax(1, false).eq_tensor(&targets).sum(Kind::Float);
        Self { loss: total / steps.max(1) as f64, matches, steps }
    }
}

/// Keeps the steps that are played below `floor`.
fn cut_at_floor(recording: &mut Recording, floor: u32) {
    let steps: Vec<_> = (0..recording.actions.len()).collect();
    let kept = steps.partition_point(|&step| recording.floor_at(step) < floor);
    recording.actions.truncate(kept);
    recording.rewards.truncate(kept);
}
