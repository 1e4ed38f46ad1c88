//! Deep Q-learning as a job: the library's learner, with checkpoints that hold all of it.

pub(super) mod scoring;
mod tower;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use towerctl_run::{
    EventKind, RunDir,
    checkpoint::{REPLAY_FILE, Score},
    problems::Mdp,
    settings::{DqnTask, Problem, Task},
};

use self::tower::TowerGame;
use crate::{
    Adam, Generator, Weights,
    dqn::{
        Environment, QNetwork, QPolicy, Situation, Trial, epsilon_greedy,
        learner::{Host, Learner, Place},
        problems::{Tabular, TestMdp, Tiger},
    },
    stream,
    training::{Algorithm, Attachment, Report, Session, Setup, train},
};

const TARGET_FILE: &str = "target.safetensors";

/// An environment whose episode a checkpoint can hold.
trait Resumable: Environment {
    type Saved: Serialize + DeserializeOwned + 'static;

    fn save(&self) -> Self::Saved;

    /// `false` if the episode cannot go on.
    fn restore(&mut self, saved: Self::Saved) -> bool;

    /// Adds what it has to tell of the update that has just been played.
    fn tell(&mut self, _update: u64, _report: &mut Report) {}

    /// Adds what it can compute about a policy without playing it.
    fn judge(&self, _policy: &mut QPolicy, _report: &mut Report) -> Result<()> {
        Ok(())
    }
}

pub(super) fn run(setup: &Setup, task: &DqnTask, session: &mut Session) -> Result<String> {
    fn twice<E: Clone>(environment: E) -> [E; 2] {
        [environment.clone(), environment]
    }
    match task.problem {
        Problem::Tiger { rewards, accuracy, shows_action } => train(
            Dqn::new(
                setup,
                task,
                twice(Tiger::new(rewards, accuracy).showing_action(shows_action)),
                session,
            )?,
            session,
        ),
        Problem::TestMdp { side, stack, max_time } => {
            let worlds = twice(TestMdp::new(side, stack, max_time));
            train(Dqn::new(setup, task, worlds, session)?, session)
        }
        Problem::Tower { action_repeat } => {
            let worlds = TowerGame::pair(session, action_repeat)?;
            train(Dqn::new(setup, task, worlds, session)?, session)
        }
        Problem::Gridworld | Problem::File(_) => {
            let worlds = twice(tabular(&task.problem, &setup.run)?);
            train(Dqn::new(setup, task, worlds, session)?, session)
        }
    }
}

/// The user's MDP as the job in `run` knows it, or else the grid world.
fn tabular(problem: &Problem, run: &RunDir) -> Result<Tabular> {
    let Problem::File(_) = problem else { return Ok(Tabular::gridworld()) };
    Mdp::read(&run.problem_path()).map(Tabular::new)
}

struct Dqn<E> {
    learner: Learner,
    environment: E,
    /// For evaluations, which thus leave the training's episode alone.
    spare: E,
}

#[derive(Serialize, Deserialize)]
struct State<Saved> {
    place: Place,
    environment: Saved,
}

impl<E: Resumable> Dqn<E> {
    fn new(setup: &Setup, task: &DqnTask, worlds: [E; 2], session: &Session) -> Result<Self> {
        let ([mut environment, spare], seed) = (worlds, setup.settings.shared.seed);
        let shape = task.options.fit(environment.spaces())?;
        let fresh = QNetwork::new(shape, &mut stream(seed, 1), setup.compute)?;
        let (weights, adam) = setup.trainee_like(fresh.weights())?;
        let (options, network) = (task.options.clone(), fresh.over(weights.flat()));
        let mut learner = Learner::new(options, network, environment.discount(), seed);
        learner.learning.adam = adam;

        if let Some((checkpoint, state)) = setup.resumed().zip(setup.state::<State<E::Saved>>()?) {
            let target = checkpoint.read(&setup.home, TARGET_FILE)?;
            learner.learning.target = QNetwork::from_safetensors(&target, setup.compute)?;
            learner.place = state.place;
            if let Some(bytes) = checkpoint.read_replay(&setup.home)? {
                learner.replay = postcard::from_bytes(&bytes).context("cannot read the buffer")?;
            } else {
                let text = "this checkpoint no longer has its replay buffer, so that fills anew";
                session.tell(EventKind::Warning, text)?;
            }
            if !environment.restore(state.environment) {
                learner.replay.close();
            }
        }
        Ok(Self { learner, environment, spare })
    }
}

impl<E> Host<E> for Session<'_> {
    fn explore(&mut self, situation: &Situation<E>, generator: &mut Generator) -> usize {
        self.show(|worker| tower::live_frame(worker, situation));
        epsilon_greedy(situation, generator)
    }

    fn pace(&mut self, spent_on: &'static str) -> Result<()> {
        self.spent_on(spent_on);
        Session::pace(self)
    }
}

impl<E: Resumable> Algorithm for Dqn<E> {
    type State = State<E::Saved>;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        if let Task::Dqn(adjusted) = &session.settings().task {
            self.learner.options.learning_rate = adjusted.options.learning_rate;
        }
        let mut report = self.learner.update(&mut self.environment, session)?;
        self.environment.tell(session.step(), &mut report);
        Ok(report)
    }

    fn test_every(&self) -> Option<u64> {
        Some(self.learner.updates_between_evaluations())
    }

    fn test(&mut self, session: &mut Session, report: &mut Report) -> Result<()> {
        let (learner, mut policy) = (&self.learner, self.learner.policy());
        let mut trial = Trial::new(&learner.options, &self.spare, session.settings().shared.seed);
        let evaluation = trial.play(&mut policy, &mut self.spare, || session.pace())?;
        let value = evaluation.reward;
        if value.is_finite() && (learner.is_save_due() || session.ends_with(report)) {
            report.score =
                Some(Score { metric: "eval_reward".into(), value, higher_is_better: true });
        }
        evaluation.add_to(report, &trial, learner.place.steps);
        self.spare.judge(&mut policy, report)
    }

    fn state(&self) -> Self::State {
        State { place: self.learner.place.clone(), environment: self.environment.save() }
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((self.learner.learning.online.weights(), &self.learner.learning.adam))
    }

    fn attachments(&self) -> Vec<Attachment> {
        let (target, replay) =
            (self.learner.learning.target.deep_copy(), self.learner.replay.clone());
        vec![
            Attachment { name: TARGET_FILE, encode: Box::new(move || target.to_safetensors()) },
            Attachment {
                name: REPLAY_FILE,
                encode: Box::new(move || Ok(postcard::to_stdvec(&replay)?)),
            },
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

    fn judge(&self, policy: &mut QPolicy, report: &mut Report) -> Result<()> {
        let shape = policy.network().shape();
        if shape.history == 1 && !shape.layers.is_recurrent() && self.discount() < 1.0 {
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
