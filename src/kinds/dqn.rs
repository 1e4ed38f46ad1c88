//! `dqn`: deep Q-learning.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use towerctl_run::{
    Home,
    settings::{Derived, KeyGroup, Read, Reader, parsers::*},
};

use crate::{
    DataUse, Env, Footprint, Needs, Task,
    footprint::REPLAY_STEP_BYTES,
    inputs::Reads,
    kind::{GPU, LOOP, Spec, TESTED, Workload},
    problems::{GYM, Gym, Mdp, QLayers, QShape, Spaces, by, file_or, json_object},
    recipe::check_game,
};

const MAX_BUFFER: usize = 4_000_000;
/// An observation with this many numbers is a picture, which a GPU takes in faster.
pub(crate) const LARGE_OBSERVATION: usize = 1024;
/// The multiplications of one layer on one batch that take a processor about as long as a GPU's
/// launches take.
const LARGE_LAYER_WORK: usize = 1 << 24;
const PROBLEMS: &[&str] = &["gridworld", "tiger", "test-mdp", "tower"];

pub(crate) const SPEC: Spec = Spec {
    summary: "learn action values by deep Q-learning",
    fields: DqnTask::fields,
    omitted: &["env.workers"],
    shared: &[LOOP, GPU, TESTED],
    common: &["problem", "max_steps", "learning_rate"],
    adjustable: &["learning_rate"],
    length: Some("max_steps"),
    subject: Some(("problem", || [PROBLEMS, &[GYM]].concat())),
    trains: None,
    read: |reader| DqnTask::read(reader).map(Task::Dqn),
};

towerctl_run::settings! {
    pub struct DqnTask {
        pub problem: Problem;
        pub options: DqnOptions;
        /// Only for the tower.
        pub env: Env;
    } check check_fit;

    pub struct ProblemKeys {
        /// gridworld, tiger, test-mdp, tower, the path of a .toml file with an MDP, or gym:ID for a
        /// Gymnasium environment.
        problem: String = "gridworld", problem;
        /// The tiger problem's rewards for listening, the tiger's door and the other door.
        tiger_rewards: [f64; 3] = "-1 -100 10", three_rewards;
        /// Chance of hearing the tiger on its true side.
        tiger_accuracy: f64 = "0.85", real(0.0..=1.0);
        /// Side of test-mdp's square images.
        test_mdp_side: usize = "5", whole(1..=256);
        /// How many of its latest cells test-mdp shows.
        test_mdp_stack: usize = "4", whole(1..=4);
        /// test-mdp ends when its clock, which starts at 1, reaches this.
        test_mdp_time: u64 = "6", whole(2..=1_000_000);
        /// Frames of the tower that each action lasts.
        action_repeat: u32 = "4", whole(1..=100);
        /// Keyword arguments for a Gymnasium environment, as a JSON object.
        gym_kwargs: String = "{}", json_object;
        /// A Gymnasium environment that takes this long over a step or a reset is replaced.
        gym_timeout: Duration = "60s", duration;
    };

    /// Named as in DeepQLearning.jl, whose documented values are the defaults.
    pub struct DqnOptions {
        /// Layers, such as dense:WIDTH:relu, conv:WIDTH:KERNEL:STRIDE:relu, flatten, encoder,
        /// lstm:WIDTH or gru:WIDTH.
        pub qnetwork: QLayers = "dense:64:relu dense:64:relu dense:actions", str::parse;
        /// Shape of the network's input, as in 84x84x3, to have it checked. auto is the problem's.
        pub input: Option<Vec<usize>> = "auto", optional(shape);
        /// How many of the latest observations the network sees, joined along their last axis.
        pub history: usize = "1", whole(1..=64);
        /// Whether it also sees its own last action. auto is on with recurrence, unless the job
        /// starts from weights that do without.
        pub last_action: Option<bool> = "auto", optional(switch);
        /// Adam's learning rate.
        pub learning_rate: f64 = "1e-4", real(0.0..=1e30);
        /// Share of that rate which is left, after a straight fall, at max_steps.
        pub final_rate_share: f64 = "1.0", real(0.0..=1.0);
        /// Steps to play, without those that first fill the buffer.
        pub max_steps: u64 = "1000", whole(1..=u64::MAX);
        /// Steps in each gradient step, or episodes with recurrence.
        pub batch_size: usize = "32", whole(1..=65_536);
        /// Steps between gradient steps.
        pub train_freq: u64 = "4", whole(1..=u64::MAX);
        /// Steps between copies to the target network. 1 does without one.
        pub target_update_freq: u64 = "500", whole(1..=u64::MAX);
        /// Steps in one update, which is one point on the curves.
        pub log_freq: u64 = "100", whole(1..=u64::MAX);
        /// Steps between evaluations, rounded up to whole updates.
        pub eval_freq: u64 = "100", whole(1..=u64::MAX);
        /// Episodes in each evaluation.
        pub num_ep_eval: usize = "100", whole(1..=1_000_000);
        /// Chance of a random action during an evaluation.
        pub eval_eps: f64 = "0.0", real(0.0..=1.0);
        /// Steps between the evaluations that can make a checkpoint the best.
        pub save_freq: u64 = "1000", whole(1..=u64::MAX);
        /// Share of max_steps over which the chance of a random action falls from 1 to eps_end.
        pub eps_fraction: f64 = "0.5", real(0.0..=1.0);
        /// The last chance of a random action.
        pub eps_end: f64 = "0.01", real(0.0..=1.0);
        /// Whether the online network picks the action that the target network values.
        pub double_q: bool = "true", switch;
        /// Steps whose rewards a target adds up, before it takes the target network's word for the
        /// rest. It has no effect with recurrence.
        pub multi_step: usize = "1", whole(1..=100);
        /// Whether the last dense layers split into a value and an advantage.
        pub dueling: bool = "true", switch;
        /// Whether to replay surprising steps more often.
        pub prioritized_replay: bool = "true", switch;
        /// A priority is (|error| + epsilon) to this power.
        pub prioritized_replay_alpha: f64 = "0.6", real(0.0..=1.0);
        /// First power of the importance weights. It reaches 1 at max_steps.
        pub prioritized_replay_beta: f64 = "0.4", real(0.0..=1.0);
        /// Keeps every priority above zero.
        pub prioritized_replay_epsilon: f64 = "1e-6", real(1e-12..=1.0);
        /// Whether to replay stretches of episodes, as lstm and gru layers need.
        pub recurrence: bool = "false", switch;
        /// Longest such stretch.
        pub trace_length: usize = "40", whole(1..=10_000);
        /// Steps that the buffer holds, or episodes with recurrence.
        pub buffer_size: usize = "1000", whole(1..=MAX_BUFFER);
        /// Random steps, or episodes with recurrence, that first fill the buffer.
        pub train_start: usize = "200", whole(1..=MAX_BUFFER);
        /// Most steps for which one of those random actions is held.
        pub start_hold: u32 = "1", whole(1..=1_000_000);
        /// An episode is broken off after this many steps.
        pub max_episode_length: usize = "100", whole(1..=1_000_000);
        /// The same in an evaluation. auto is max_episode_length.
        pub eval_episode_length: Option<usize> = "auto", optional(whole(1..=1_000_000));
        /// Discount per step. auto is the problem's.
        pub discount: Option<f64> = "auto", optional(real(0.0..=1.0));
        /// Multiplies the rewards that the network learns from. Errors above 1 count less than
        /// squared.
        pub reward_scale: f64 = "1.0", real(1e-9..=1e9);
        /// Whether to print a line for each evaluation.
        pub verbose: bool = "true", switch;
    };
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    Gridworld,
    /// The rewards are for listening, the tiger's door and the other door.
    Tiger {
        rewards: [f64; 3],
        accuracy: f64,
    },
    TestMdp {
        side: usize,
        stack: usize,
        max_time: u64,
    },
    Tower {
        action_repeat: u32,
    },
    File(PathBuf),
    Gym(Gym),
}

/// An option that does not go with the others, or with the environment.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {reason}")]
pub struct Misfit {
    key: &'static str,
    reason: String,
}

impl Derived for Problem {
    type Keys = ProblemKeys;

    fn derive(keys: ProblemKeys, _: &Reader) -> Read<Self> {
        Ok(match keys.problem.as_str() {
            "gridworld" => Self::Gridworld,
            "tiger" => Self::Tiger { rewards: keys.tiger_rewards, accuracy: keys.tiger_accuracy },
            "test-mdp" => Self::TestMdp {
                side: keys.test_mdp_side,
                stack: keys.test_mdp_stack,
                max_time: keys.test_mdp_time,
            },
            "tower" => Self::Tower { action_repeat: keys.action_repeat },
            text if let Some(id) = Gym::id_in(text) => Self::Gym(Gym {
                id: id.to_owned(),
                kwargs: keys.gym_kwargs,
                timeout: keys.gym_timeout,
            }),
            path => Self::File(path.into()),
        })
    }
}

impl Problem {
    /// `None` for a file, which has to be read, and for Gymnasium, which has to be asked.
    pub fn spaces(&self) -> Option<Spaces> {
        let (observation, actions) = match *self {
            Self::Gridworld => (vec![2], 4),
            Self::Tiger { .. } => (vec![1], 3),
            Self::TestMdp { side, stack, .. } => (vec![side, side, stack], 4),
            Self::Tower { .. } => (vec![84, 84, 3], 12),
            Self::File(_) | Self::Gym(_) => return None,
        };
        Some(Spaces { observation, actions })
    }
}

impl DqnTask {
    /// Whether its steps are so small that a GPU would spend them waiting.
    pub(crate) fn is_tiny(&self) -> bool {
        let DqnOptions { qnetwork, batch_size, recurrence, trace_length, .. } = &self.options;
        let steps = batch_size * if *recurrence { *trace_length } else { 1 };
        let shape = self.problem.spaces().map(|it| it.observation).or(self.options.input.clone());
        let observation = shape.map_or(1, |shape| shape.iter().product());
        observation < LARGE_OBSERVATION && qnetwork.widest().pow(2) * steps < LARGE_LAYER_WORK
    }

    fn check_fit(&self, reader: &Reader) -> Read<()> {
        match self.problem.spaces().map(|spaces| self.options.fit(spaces)) {
            Some(Err(misfit)) => reader.require(false, misfit.key, &misfit.reason),
            _ => Ok(()),
        }
    }
}

impl Workload for DqnTask {
    fn needs(&self) -> Needs<'_> {
        let env = matches!(self.problem, Problem::Tower { .. }).then_some(&self.env);
        Needs {
            gpu: true,
            rate: None,
            checkpoints: Reads::OwnKind,
            game: env.map(|env| env.game),
            env,
            data: DataUse::None,
            problem_file: match &self.problem {
                Problem::File(path) => Some(path),
                _ => None,
            },
        }
    }

    fn check(&self, _: &Home) -> Result<Vec<String>> {
        match &self.problem {
            Problem::File(path) => drop(self.options.fit(Mdp::read(path)?.spaces())?),
            Problem::Tower { .. } => check_game(&self.env)?,
            _ => {}
        }
        Ok(Vec::new())
    }

    fn footprint(&self, file: Option<&Path>) -> Result<Option<Footprint>> {
        let spaces = match (&self.problem, self.problem.spaces(), file) {
            (_, Some(spaces), _) => spaces,
            (Problem::File(_), _, Some(file)) => Mdp::read(file)?.spaces(),
            // That of a Gymnasium environment is checked when it is tried.
            _ => return Ok(None),
        };
        let numbers: usize = spaces.observation.iter().product();
        let number_bytes = if matches!(self.problem, Problem::Tower { .. }) { 1 } else { 4 };
        let step_limit = match self.problem {
            Problem::TestMdp { max_time, .. } => Some(max_time),
            _ => None,
        };
        Ok(Some(self.options.footprint(numbers * number_bytes, step_limit)))
    }
}

impl DqnOptions {
    /// `step_limit` is the environment's own, if it has one.
    pub(crate) fn footprint(&self, observation_bytes: usize, step_limit: Option<u64>) -> Footprint {
        let longest_episode = step_limit.unwrap_or(u64::MAX).min(self.max_episode_length as u64);
        let (entry_steps, keys) = match self.recurrence {
            true => (longest_episode, "buffer_size or max_episode_length"),
            false => (1, "buffer_size"),
        };
        let played = self.max_steps.saturating_add(self.train_start as u64 * entry_steps);
        let steps = played.min(self.buffer_size as u64 * entry_steps);
        Footprint {
            bytes: (2 * steps).saturating_mul(observation_bytes as u64 + REPLAY_STEP_BYTES),
            follows_device: false,
            what: "its replay buffer and the copy that is saved",
            keys,
        }
    }

    /// The network for an environment with these `spaces`, if the options allow one.
    pub fn fit(&self, spaces: Spaces) -> Result<QShape, Misfit> {
        let require = |holds: bool, key, reason| holds.then_some(()).ok_or(Misfit { key, reason });
        let batch = self.batch_size;
        let unit = if self.recurrence { "episodes" } else { "steps" };
        for (key, count) in [
            ("batch_size", batch),
            ("history", self.history),
            ("multi_step", self.multi_step),
            ("trace_length", self.trace_length),
            ("max_episode_length", self.max_episode_length),
            ("log_freq", self.log_freq as usize),
            ("save_freq", self.save_freq as usize),
        ] {
            require(count > 0, key, "it must be at least 1".to_owned())?;
        }
        let too_few = format!("that is fewer {unit} than one batch takes: batch_size is {batch}");
        require(self.buffer_size >= batch, "buffer_size", too_few.clone())?;
        require(self.train_start >= batch, "train_start", too_few)?;
        let advice = "a recurrent network learns from whole episodes, so set recurrence=true";
        require(self.recurrence || !self.qnetwork.is_recurrent(), "qnetwork", advice.to_owned())?;

        let mut layers = self.qnetwork.fitted_to(&spaces.observation);
        if self.last_action.unwrap_or(self.recurrence) {
            layers = layers.with_last_action();
        }
        let history = self.history;
        let dueling = self.dueling;
        let shape = QShape { layers, spaces, history, dueling };
        let as_stated = self.input.as_ref().is_none_or(|stated| *stated == shape.input());
        require(as_stated, "input", format!("this problem's input is {}", by(&shape.input())))?;
        shape.plan().map_err(|reason| Misfit { key: "qnetwork", reason })?;
        Ok(shape)
    }
}

impl Default for DqnOptions {
    fn default() -> Self {
        Self::defaults()
    }
}

fn problem(text: &str) -> Result<String, String> {
    match Gym::id_in(text) {
        Some(_) => Ok(text.to_owned()),
        None => file_or(PROBLEMS)(text).map_err(|others| format!("gym:ID, or {others}")),
    }
}

fn three_rewards(text: &str) -> Result<[f64; 3], String> {
    reals(-1e6..=1e6)(text)?.try_into().map_err(|_| "three numbers".to_owned())
}

fn shape(text: &str) -> Result<Vec<usize>, String> {
    let sizes: Result<_, _> = text.split('x').map(whole(1..=usize::MAX)).collect();
    sizes.map_err(|_| "a shape such as 2 or 84x84x3".to_owned())
}
