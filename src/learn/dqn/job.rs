//! Deep Q-learning as a job: the library's learner, with checkpoints that hold all of it.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use towerctl_kinds::{DqnTask, Task};
use towerctl_run::{
    EventKind, LiveFrame,
    checkpoint::{REPLAY_FILE, Score},
};

use super::{
    Environment, QNetwork, QPolicy, Situation, Trial, epsilon_greedy,
    learner::{Hooks, Learner, LearnerState},
    problems::{Tabular, TestMdp, Tiger},
    scoring::SavedNetwork,
};
use crate::{
    Adam, Compute, Generator, Weights, stream,
    training::{Algorithm, Attachment, Report, Session, Setup, train},
};

const TARGET_FILE: &str = "target.safetensors";

/// An environment whose episode a checkpoint can hold.
pub trait Resumable: Environment + Sized {
    type Saved: Serialize + DeserializeOwned + 'static;

    fn save(&self) -> Self::Saved;

    /// `false` if the episode cannot go on.
    fn restore(&mut self, saved: Self::Saved) -> bool;

    /// Adds its own metrics for the update that has just been played.
    fn report_update(&mut self, _update: u64, _report: &mut Report) {}

    /// What the Workers screen shows of the training game.
    fn live_frame(_situation: &Situation<Self>) -> Option<LiveFrame> {
        None
    }

    /// Adds what it can compute about a policy without playing it.
    fn report_exact_values(&self, _policy: &mut QPolicy, _report: &mut Report) -> Result<()> {
        Ok(())
    }
}

struct Dqn<E> {
    learner: Learner,
    environment: E,
    /// For evaluations, so that they do not interrupt the training episode.
    eval_env: E,
}

#[derive(Serialize, Deserialize)]
struct State<Saved> {
    #[serde(rename = "place")]
    learner: LearnerState,
    environment: Saved,
}

/// The network that the job resumes or starts from, if any.
pub fn origin(setup: &Setup) -> Result<Option<QNetwork>> {
    let Some(reference) = setup.origin() else { return Ok(None) };
    Ok(SavedNetwork::open(&setup.home, &reference, Compute::CPU)?.map(|saved| saved.network))
}

/// Trains on the first environment, and evaluates on the second.
pub fn run<E: Resumable>(
    setup: &Setup,
    task: &DqnTask,
    envs: [E; 2],
    session: &mut Session,
) -> Result<String> {
    let [mut environment, eval_env] = envs;
    let seed = setup.settings.shared.seed;
    let mut options = task.options.clone();
    if options.last_action.is_none() {
        options.last_action = origin(setup)?.map(|it| it.shape().layers.takes_last_action());
    }
    let shape = options.fit(environment.spaces())?;
    let fresh = QNetwork::new(shape, &mut stream(seed, 1), setup.compute)?;
    let (weights, adam) = setup.trainable(fresh.weights())?;
    let network = fresh.over(weights.flat());
    let mut learner = Learner::new(options, network, environment.discount(), seed);
    learner.learning.adam = adam;

    if let Some((checkpoint, state)) = setup.resumed().zip(setup.state::<State<E::Saved>>()?) {
        let target = checkpoint.read(&setup.home, TARGET_FILE)?;
        learner.learning.target = QNetwork::from_safetensors(&target, setup.compute)?;
        learner.state = state.learner;
        if let Some(bytes) = checkpoint.read_replay(&setup.home)? {
            learner.replay = postcard::from_bytes(&bytes).context("cannot read the buffer")?;
        } else {
            let text = "this checkpoint no longer has its replay buffer, so that fills anew";
            session.log_event(EventKind::Warning, text)?;
        }
        if !environment.restore(state.environment) {
            learner.replay.close();
        }
    }
    train(Dqn { learner, environment, eval_env }, session)
}

impl<E: Resumable> Hooks<E> for Session<'_> {
    fn explore(&mut self, situation: &Situation<E>, rng: &mut Generator) -> usize {
        self.publish_frame(|worker| E::live_frame(situation).filter(|_| worker == 0));
        epsilon_greedy(situation, rng)
    }

    fn poll(&mut self, spent_on: &'static str) -> Result<()> {
        self.spent_on(spent_on);
        Session::poll(self)
    }
}

impl<E: Resumable> Algorithm for Dqn<E> {
    type State = State<E::Saved>;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let Task::Dqn(task) = &session.settings().task else { bail!("this is no dqn job") };
        let rate = task.options.learning_rate;
        let mut report = self.learner.update(&mut self.environment, rate, session)?;
        self.environment.report_update(session.step(), &mut report);
        Ok(report)
    }

    fn test_every(&self) -> Option<u64> {
        Some(self.learner.updates_between_evaluations())
    }

    fn test(&mut self, session: &mut Session, report: &mut Report) -> Result<()> {
        let learner = &self.learner;
        let mut policy = self.learner.policy();
        let mut trial =
            Trial::new(&learner.options, &self.eval_env, session.settings().shared.seed);
        let evaluation = trial.play(&mut policy, &mut self.eval_env, || session.poll())?;
        let value = evaluation.reward;
        if value.is_finite() && (learner.is_save_due() || session.ends_with(report)) {
            report.score =
                Some(Score { metric: "eval_reward".into(), value, higher_is_better: true });
        }
        evaluation.add_to(report, &trial, learner.state.steps);
        self.eval_env.report_exact_values(&mut policy, report)
    }

    fn state(&self) -> Self::State {
        State { learner: self.learner.state.clone(), environment: self.environment.save() }
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((self.learner.learning.online.weights(), &self.learner.learning.adam))
    }

    fn attachments(&self) -> Vec<Attachment> {
        let target = self.learner.learning.target.deep_copy();
        let replay = self.learner.replay.clone();
        let encode_replay = move || Ok(postcard::to_stdvec(&replay)?);
        vec![
            Attachment { name: TARGET_FILE, encode: Box::new(move || target.to_safetensors()) },
            Attachment { name: REPLAY_FILE, encode: Box::new(encode_replay) },
        ]
    }

    fn featured(&self) -> &'static [&'static str] {
        &["eval_reward", "avg_reward", "loss", "eps"]
    }
}

impl Resumable for Tabular {
    type Saved = usize;

    fn save(&self) -> usize {
        self.state
    }

    fn restore(&mut self, saved: usize) -> bool {
        self.state = saved;
        true
    }

    fn report_exact_values(&self, policy: &mut QPolicy, report: &mut Report) -> Result<()> {
        let shape = policy.network().shape();
        let remembers =
            shape.history > 1 || shape.layers.is_recurrent() || shape.layers.takes_last_action();
        if !remembers && self.discount() < 1.0 {
            report.add("greedy_value", self.greedy_value(policy)?);
            report.add("optimal_value", self.optimal_value());
        }
        Ok(())
    }
}

impl Resumable for Tiger {
    type Saved = bool;

    fn save(&self) -> bool {
        self.is_right
    }

    fn restore(&mut self, saved: bool) -> bool {
        self.is_right = saved;
        true
    }
}

impl Resumable for TestMdp {
    type Saved = ([usize; 4], u64);

    fn save(&self) -> Self::Saved {
        self.state
    }

    fn restore(&mut self, saved: Self::Saved) -> bool {
        self.state = saved;
        true
    }
}
