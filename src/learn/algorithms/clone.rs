//! Behaviour cloning: the policy learns to predict the recorded actions.

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Reduction, Tensor};
use towerctl_run::{EventKind, checkpoint::ModelRole, settings::CloneTask};
use towerctl_tower::{
    Action,
    data::{Recording, RecordingSet, Split},
};

use super::{INFERENCE_BATCH, NO_TEST_SPLIT};
use crate::{
    Classifier, Generator, Policy,
    adam::Adam,
    augment::{Augmentation, Jitter},
    compute::{scalar, upload},
    footage::{Broken, Footage},
    network::Weights,
    scenes::{Scene, Scenes, Staging},
    training::{Algorithm, Report, Session, Setup},
};

/// The target of a step whose action the policy cannot take. The loss leaves it out.
const NO_TARGET: i64 = -100;
/// Short, so that a test of a given size reaches many recordings.
const TEST_SEGMENT_STEPS: usize = 16;

pub(super) struct Cloning {
    task: CloneTask,
    classifier: Classifier,
    policy: Policy,
    adam: Adam,
    train: Scenes,
    test: Scenes,
    state: State,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct State {
    generator: Generator,
    broken: Broken,
}

impl Cloning {
    pub fn new(setup: &Setup, task: &CloneTask, session: &Session) -> Result<Self> {
        let data = &setup.settings.shared.data;
        let mut recordings = RecordingSet::open(&data.recordings_dir(&setup.home))?.recordings;
        if let Some(floor) = task.max_floor {
            recordings.iter_mut().for_each(|recording| cut_at_floor(recording, floor));
        }
        let foreign = recordings
            .iter()
            .flat_map(|recording| &recording.actions)
            .filter(|action| action.policy_index().is_none());
        if let count @ 1.. = foreign.count() {
            let text = format!(
                "{count} recorded actions are not among the policy's 12, and are not imitated"
            );
            session.tell(EventKind::Warning, text)?;
        }
        let (train, test) =
            recordings.into_iter().partition(|recording| recording.split() == Split::Train);
        // A tenth of the cache is for what the classifier saw, which is far dearer per byte.
        let (frame_bytes, percept_bytes) = (data.cache_bytes / 10 * 9, data.cache_bytes / 10);
        let train = Scenes::new(
            Footage::for_training(train, frame_bytes)?,
            task.cache_labels.then_some(percept_bytes),
        );
        let test = Scenes::new(Footage::new(test, 0), Some(percept_bytes));
        if test.footage().steps() == 0 {
            session.tell(EventKind::Warning, NO_TEST_SPLIT)?;
        }
        let (weights, adam) = setup.trainee(ModelRole::Policy, Some(task.network))?;
        let state = setup
            .state()?
            .unwrap_or_else(|| State { generator: setup.generator(), broken: Broken::default() });
        Ok(Self {
            task: task.clone(),
            classifier: setup.classifier()?,
            policy: Policy(weights),
            adam,
            train,
            test,
            state,
        })
    }

    fn draw_scene(&mut self, session: &Session) -> Result<Scene> {
        let (task, State { generator, broken }) = (&self.task, &mut self.state);
        let mut scene = broken.retry(session, || {
            let segment = self.train.footage().draw(task.segment_steps, generator);
            let jitter = task.augment.then(|| Jitter::draw(generator));
            let augmentation = Augmentation { jitter, mirror: task.mirror && generator.random() };
            self.train.scene(&segment, augmentation, &self.classifier)
        })?;
        // Agents are slower than people, so the prior must not learn to read the clock.
        scene.scramble_time_bars(generator);
        for target in &mut scene.actions {
            if generator.random_bool(task.action_noise) {
                *target = Action::from_policy(generator.random_range(0..Action::POLICY_COUNT));
            }
        }
        Ok(scene)
    }

    fn score(&self, scenes: &[Scene]) -> Imitation {
        let Staging { sight, actions } = Staging::of(scenes, self.policy.0.compute());
        Imitation::of(&self.policy.judge(&sight).logits, &actions)
    }
}

impl Algorithm for Cloning {
    type State = State;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let mut scenes = Vec::new();
        for _ in 0..self.task.segments {
            session.pace()?;
            scenes.push(self.draw_scene(session)?);
        }
        session.spent_on("data");
        let imitation = self.score(&scenes);
        self.adam.minimize(&self.policy.0, &imitation.loss, session.rate());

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
        let segments = self.test.footage().spread(TEST_SEGMENT_STEPS, self.task.testing.size);
        for batch in segments.chunks(INFERENCE_BATCH / TEST_SEGMENT_STEPS) {
            let mut scenes = Vec::new();
            for segment in batch {
                session.pace()?;
                let scene = self.test.scene(segment, Augmentation::default(), &self.classifier);
                scenes.extend(self.state.broken.accept(session, scene)?);
            }
            if !scenes.is_empty() {
                let imitation = tch::no_grad(|| self.score(&scenes));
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

    fn state(&self) -> State {
        self.state.clone()
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.policy.0, &self.adam))
    }

    fn featured(&self) -> &'static [&'static str] {
        &["test_loss", "accuracy", "loss"]
    }
}

/// How well logits predict actions, over the steps whose action the policy can take.
pub(crate) struct Imitation {
    /// Mean cross-entropy.
    pub loss: Tensor,
    matches: Tensor,
    steps: usize,
}

impl Imitation {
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
