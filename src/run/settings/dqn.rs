//! The settings of deep Q-learning. config/full.toml says what each one means.

use std::path::PathBuf;

use super::{
    Layers,
    reader::{Read, Reader, file_or, real, reals, switch, whole},
};
use crate::{
    Kind,
    problems::{QLayers, QShape, Spaces, by},
};

const MAX_BUFFER: usize = 4_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct DqnTask {
    pub problem: Problem,
    pub options: DqnOptions,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    Gridworld,
    /// The rewards are for listening, the tiger's door and the other door.
    Tiger {
        rewards: [f64; 3],
        accuracy: f64,
        shows_action: bool,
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
}

/// Named as in DeepQLearning.jl, whose documented values are the defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct DqnOptions {
    pub qnetwork: QLayers,
    /// The shape that the user expects the network's input to have.
    pub input: Option<Vec<usize>>,
    pub history: usize,
    pub learning_rate: f64,
    pub final_rate_share: f64,
    pub max_steps: u64,
    pub batch_size: usize,
    pub train_freq: u64,
    pub target_update_freq: u64,
    pub log_freq: u64,
    pub eval_freq: u64,
    pub num_ep_eval: usize,
    pub eval_eps: f64,
    pub save_freq: u64,
    pub eps_fraction: f64,
    pub eps_end: f64,
    pub double_q: bool,
    pub dueling: bool,
    pub prioritized_replay: bool,
    pub prioritized_replay_alpha: f64,
    pub prioritized_replay_beta: f64,
    pub prioritized_replay_epsilon: f64,
    pub recurrence: bool,
    pub trace_length: usize,
    pub buffer_size: usize,
    pub train_start: usize,
    pub max_episode_length: usize,
    /// `None` for `max_episode_length`.
    pub eval_episode_length: Option<usize>,
    /// `None` is the environment's own.
    pub discount: Option<f64>,
    pub reward_scale: f64,
    pub verbose: bool,
}

/// An option that does not go with the others, or with the environment.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {reason}")]
pub struct Misfit {
    key: &'static str,
    reason: String,
}

impl Problem {
    pub(super) const NAMES: &[&str] = &["gridworld", "tiger", "test-mdp", "tower"];

    /// `None` for a file, which has to be read.
    pub fn spaces(&self) -> Option<Spaces> {
        let (observation, actions) = match *self {
            Self::Gridworld => (vec![2], 4),
            Self::Tiger { shows_action, .. } => (vec![1 + usize::from(shows_action)], 3),
            Self::TestMdp { side, stack, .. } => (vec![side, side, stack], 4),
            Self::Tower { .. } => (vec![84, 84, 3], 12),
            Self::File(_) => return None,
        };
        Some(Spaces { observation, actions })
    }

    fn read(reader: &Reader) -> Read<Self> {
        let three = |text: &str| {
            let rewards = reals(-1e6..=1e6)(text)?;
            rewards.try_into().map_err(|_| "three numbers".to_owned())
        };
        let tiger = Self::Tiger {
            rewards: reader.get("tiger_rewards", three)?,
            accuracy: reader.get("tiger_accuracy", real(0.0..=1.0))?,
            shows_action: reader.get("tiger_shows_action", switch)?,
        };
        let test_mdp = Self::TestMdp {
            side: reader.get("test_mdp_side", whole(1..=256))?,
            stack: reader.get("test_mdp_stack", whole(1..=4))?,
            max_time: reader.get("test_mdp_time", whole(2..=1_000_000))?,
        };
        let tower = Self::Tower { action_repeat: reader.get("action_repeat", whole(1..=100))? };
        Ok(match reader.get("problem", file_or(Self::NAMES))? {
            "gridworld" => Self::Gridworld,
            "tiger" => tiger,
            "test-mdp" => test_mdp,
            "tower" => tower,
            _ => Self::File(reader.text("problem").into()),
        })
    }
}

impl DqnTask {
    pub(super) fn read(reader: &Reader) -> Read<Self> {
        let task = Self { problem: Problem::read(reader)?, options: DqnOptions::read(reader)? };
        if let Some(Err(misfit)) = task.problem.spaces().map(|spaces| task.options.fit(spaces)) {
            reader.require(false, misfit.key, &misfit.reason)?;
        }
        Ok(task)
    }
}

impl DqnOptions {
    /// The network for an environment with these `spaces`, if the options allow one.
    pub fn fit(&self, spaces: Spaces) -> Result<QShape, Misfit> {
        let require = |holds: bool, key, reason| holds.then_some(()).ok_or(Misfit { key, reason });
        let (batch, unit) = (self.batch_size, if self.recurrence { "episodes" } else { "steps" });
        for (key, count) in [
            ("batch_size", batch),
            ("history", self.history),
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

        let (layers, history, dueling) = (self.qnetwork.clone(), self.history, self.dueling);
        let shape = QShape { layers, spaces, history, dueling };
        let as_stated = self.input.as_ref().is_none_or(|stated| *stated == shape.input());
        require(as_stated, "input", format!("this problem's input is {}", by(&shape.input())))?;
        shape.plan().map_err(|reason| Misfit { key: "qnetwork", reason })?;
        Ok(shape)
    }

    fn read(reader: &Reader) -> Read<Self> {
        let steps = |key| reader.get(key, whole(1..=u64::MAX));
        let share = |key| reader.get(key, real(0.0..=1.0));
        let shape = |text: &str| {
            let sizes: Result<_, _> = text.split('x').map(whole(1..=usize::MAX)).collect();
            sizes.map_err(|_| "a shape such as 2 or 84x84x3".to_owned())
        };
        Ok(Self {
            qnetwork: reader.get("qnetwork", str::parse)?,
            input: reader.optional("input", shape)?,
            history: reader.get("history", whole(1..=64))?,
            learning_rate: reader.get("learning_rate", real(0.0..=1e30))?,
            final_rate_share: share("final_rate_share")?,
            max_steps: steps("max_steps")?,
            batch_size: reader.get("batch_size", whole(1..=65_536))?,
            train_freq: steps("train_freq")?,
            target_update_freq: steps("target_update_freq")?,
            log_freq: steps("log_freq")?,
            eval_freq: steps("eval_freq")?,
            num_ep_eval: reader.get("num_ep_eval", whole(1..=1_000_000))?,
            eval_eps: share("eval_eps")?,
            save_freq: steps("save_freq")?,
            eps_fraction: share("eps_fraction")?,
            eps_end: share("eps_end")?,
            double_q: reader.get("double_q", switch)?,
            dueling: reader.get("dueling", switch)?,
            prioritized_replay: reader.get("prioritized_replay", switch)?,
            prioritized_replay_alpha: share("prioritized_replay_alpha")?,
            prioritized_replay_beta: share("prioritized_replay_beta")?,
            prioritized_replay_epsilon: reader
                .get("prioritized_replay_epsilon", real(1e-12..=1.0))?,
            recurrence: reader.get("recurrence", switch)?,
            trace_length: reader.get("trace_length", whole(1..=10_000))?,
            buffer_size: reader.get("buffer_size", whole(1..=MAX_BUFFER))?,
            train_start: reader.get("train_start", whole(1..=MAX_BUFFER))?,
            max_episode_length: reader.get("max_episode_length", whole(1..=1_000_000))?,
            eval_episode_length: reader.optional("eval_episode_length", whole(1..=1_000_000))?,
            discount: reader.optional("discount", real(0.0..=1.0))?,
            reward_scale: reader.get("reward_scale", real(1e-9..=1e9))?,
            verbose: reader.get("verbose", switch)?,
        })
    }
}

impl Default for DqnOptions {
    fn default() -> Self {
        let settings = Layers::preset("full").and_then(|layers| layers.job(Kind::Dqn));
        match settings.map(|settings| settings.task) {
            Ok(super::Task::Dqn(task)) => task.options,
            _ => unreachable!("the preset holds valid settings for dqn"),
        }
    }
}
