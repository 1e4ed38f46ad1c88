//! The settings of each kind of job. config/full.toml says what each one means.

use std::{
    ops::{Range, RangeInclusive},
    path::Path,
};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{
    DecisionTask, Domain, DqnTask, DynamicsTask, Env, ExecTask, Game, GameChoice, Problem, Shared,
    dynamics::game_names,
    reader::{FILE, Read, Reader, choice, real, switch, verbatim, whole},
};
use crate::{
    Kind,
    checkpoint::Manifest,
    problems::{Habit, read_habits},
};

/// Frames in one gradient step. More would not fit any GPU.
const MAX_BATCH: usize = 65_536;
/// Frames that one rollout holds: 44 GB.
const MAX_ROLLOUT: usize = 1 << 20;
const OFFICIAL_SEEDS: Range<u32> = 1001..1006;

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Demos(DemosTask),
    Classifier(ClassifierTask),
    Clone(CloneTask),
    /// Also a fine-tune, and GAIL.
    Ppo(PpoTask),
    Eval(EvalTask),
    Dqn(DqnTask),
    DecisionFocused(DecisionTask),
    Dynamics(DynamicsTask),
    Exec(ExecTask),
    Import,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Network {
    Fixup,
    Impala,
    Small,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    initial: f64,
    /// Reached when the job is.
    pub last: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Testing {
    pub every: u64,
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DemosTask {
    pub steps: usize,
    pub labels: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClassifierTask {
    pub network: Network,
    pub rate: Rate,
    pub batch: usize,
    /// `None` for plain supervised training.
    pub mixmatch: Option<MixMatch>,
    pub augment: bool,
    pub testing: Testing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MixMatch {
    pub frames: usize,
    pub augmentations: usize,
    pub alpha: f64,
    pub weight: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CloneTask {
    pub network: Network,
    pub rate: Rate,
    pub segments: usize,
    pub segment_steps: usize,
    pub max_floor: Option<u32>,
    pub action_noise: f64,
    pub augment: bool,
    pub mirror: bool,
    pub cache_labels: bool,
    pub testing: Testing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PpoTask {
    /// `None` when fine-tuning, where the network is the prior's.
    pub network: Option<Network>,
    pub regularizer: Regularizer,
    pub gail: Option<Gail>,
    pub rate: Rate,
    pub steps: usize,
    pub minibatches: usize,
    pub batch: usize,
    pub clip: f64,
    pub gamma: f64,
    pub lambda: f64,
    pub value_weight: f64,
    pub normalize_advantages: bool,
    pub orb_reward: f64,
    pub augment: bool,
    pub window: usize,
}

/// The discriminator's training, and its pay to the policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gail {
    pub reward: f64,
    pub steps: usize,
    pub segments: usize,
    pub segment_steps: usize,
}

/// What keeps the policy exploring.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Regularizer {
    Entropy {
        weight: f64,
    },
    /// Prierarchy: the KL divergence from the prior, in the loss and in the rewards.
    Prior {
        loss_weight: f64,
        reward_weight: f64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct EvalTask {
    pub player: Player,
    pub tail_policy: Option<String>,
    tail_floor: Option<u32>,
    pub protocol: Protocol,
    /// As they count up. [`Self::tower_seeds`] leaves out those of training.
    pub seeds: Range<u32>,
    training_seeds: RangeInclusive<u32>,
    pub blank_frames: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Player {
    Policy,
    Random,
    Forward,
    Scripted,
}

/// Which episodes an evaluation plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    /// One on each seed.
    Seeds,
    /// One on each of the challenge's five seeds, from the ground floor.
    Official,
    /// One for each seed and starting floor, which ends when that floor is cleared.
    Floors,
}

#[derive(EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
enum ClassifierMethod {
    MixMatch,
    Supervised,
}

impl Task {
    /// The user's MDP or game.
    pub fn problem_file(&self) -> Option<&Path> {
        match self {
            Self::Dqn(DqnTask { problem: Problem::File(path), .. })
            | Self::Dynamics(DynamicsTask { game: GameChoice::File(path), .. }) => Some(path),
            _ => None,
        }
    }

    /// From the user's table of patients, if the job has one.
    pub(crate) fn read_habits(&self) -> anyhow::Result<Option<Vec<Habit>>> {
        let Self::DecisionFocused(DecisionTask { patients, .. }) = self else { return Ok(None) };
        let read = |path| read_habits(path, patients.enrolled_before);
        patients.adherence.as_deref().map(read).transpose()
    }

    /// Whether it could use a GPU. The studies' tensors are too small to gain from one.
    pub fn runs_on_gpu(&self) -> bool {
        match self {
            Self::Demos(_) | Self::DecisionFocused(_) | Self::Dynamics(_) => false,
            Self::Eval(eval) => eval.player == Player::Policy,
            _ => true,
        }
    }

    /// `None` for a job that learns nothing, or has a schedule of its own.
    pub fn rate(&self) -> Option<Rate> {
        match self {
            Self::Classifier(task) => Some(task.rate),
            Self::Clone(task) => Some(task.rate),
            Self::Ppo(task) => Some(task.rate),
            Self::DecisionFocused(task) => Some(task.rate),
            _ => None,
        }
    }

    pub(super) fn read(kind: Kind, reader: &Reader, shared: &Shared) -> Read<Self> {
        Ok(match kind {
            Kind::Demos => Self::Demos(DemosTask {
                steps: reader.get("steps", whole(1..=20_000))?,
                labels: reader.get("labels", whole(0..=20_000))?,
            }),
            Kind::Classifier => Self::Classifier(ClassifierTask::read(reader)?),
            Kind::Clone => Self::Clone(CloneTask::read(reader)?),
            Kind::Finetune | Kind::Ppo | Kind::Gail => {
                Self::Ppo(PpoTask::read(kind, reader, shared)?)
            }
            Kind::Eval => Self::Eval(EvalTask::read(reader, shared)?),
            Kind::Dqn => Self::Dqn(DqnTask::read(reader)?),
            Kind::DecisionFocused => Self::DecisionFocused(DecisionTask::read(reader)?),
            Kind::Dynamics => Self::Dynamics(DynamicsTask::read(reader, shared)?),
            Kind::Exec => Self::Exec(ExecTask::read(reader)?),
            Kind::Import => Self::Import,
        })
    }
}

/// The values of [`Kind::subject_key`] that can have a table of their own.
pub(super) fn subjects(kind: Kind) -> impl Iterator<Item = &'static str> {
    let built_in = match kind {
        Kind::Dqn => Problem::NAMES.to_vec(),
        Kind::DecisionFocused => Domain::VARIANTS.to_vec(),
        Kind::Dynamics => game_names(),
        _ => Vec::new(),
    };
    built_in.into_iter().chain(kind.subject_key().map(|_| FILE))
}

impl Rate {
    /// The learning rate once `share_done` of the way to the nearest stop rule is behind the job.
    pub fn at(self, share_done: f64) -> f64 {
        self.last.map_or(self.initial, |last| self.initial + (last - self.initial) * share_done)
    }

    pub(super) fn read(reader: &Reader) -> Read<Self> {
        Ok(Self {
            initial: reader.get("rate", real(0.0..=1e30))?,
            last: reader.optional("final_rate", real(0.0..=1.0))?,
        })
    }
}

impl Testing {
    fn read(reader: &Reader) -> Read<Self> {
        Ok(Self {
            every: reader.get("test.every", whole(1..=u64::MAX))?,
            size: reader.get("test.size", whole(1..=MAX_BATCH))?,
        })
    }
}

impl ClassifierTask {
    fn read(reader: &Reader) -> Read<Self> {
        let mixmatch = MixMatch {
            frames: reader.get("mixmatch.frames", whole(1..=MAX_BATCH))?,
            augmentations: reader.get("mixmatch.augmentations", whole(1..=16))?,
            alpha: reader.get("mixmatch.alpha", real(0.001..=1000.0))?,
            weight: reader.get("mixmatch.weight", real(0.0..=1000.0))?,
        };
        Ok(Self {
            network: reader.get("network", choice)?,
            rate: Rate::read(reader)?,
            batch: reader.get("batch", whole(1..=MAX_BATCH))?,
            mixmatch: match reader.get("method", choice)? {
                ClassifierMethod::MixMatch => Some(mixmatch),
                ClassifierMethod::Supervised => None,
            },
            augment: reader.get("augment", switch)?,
            testing: Testing::read(reader)?,
        })
    }
}

impl CloneTask {
    fn read(reader: &Reader) -> Read<Self> {
        let segment_steps = reader.get("segment_steps", whole(1..=4096))?;
        Ok(Self {
            network: reader.get("network", choice)?,
            rate: Rate::read(reader)?,
            segments: reader.get("segments", whole(1..=MAX_BATCH / segment_steps))?,
            segment_steps,
            max_floor: reader.optional("max_floor", whole(1..=100))?,
            action_noise: reader.get("action_noise", real(0.0..=1.0))?,
            augment: reader.get("augment", switch)?,
            mirror: reader.get("mirror", switch)?,
            cache_labels: reader.get("cache_labels", switch)?,
            testing: Testing::read(reader)?,
        })
    }
}

impl Gail {
    fn read(reader: &Reader) -> Read<Self> {
        let segment_steps = reader.get("discriminator.segment_steps", whole(1..=4096))?;
        Ok(Self {
            reward: reader.get("discriminator.reward", real(0.0..=1000.0))?,
            steps: reader.get("discriminator.steps", whole(1..=100_000))?,
            segments: reader.get("discriminator.segments", whole(1..=MAX_BATCH / segment_steps))?,
            segment_steps,
        })
    }
}

impl PpoTask {
    fn read(kind: Kind, reader: &Reader, shared: &Shared) -> Read<Self> {
        let weight = |key| reader.get(key, real(0.0..=1000.0));
        let (network, regularizer) = if kind == Kind::Ppo {
            let regularizer = Regularizer::Entropy { weight: weight("entropy_weight")? };
            (Some(reader.get("network", choice)?), regularizer)
        } else {
            let (loss_weight, reward_weight) = (weight("kl_weight")?, weight("kl_reward")?);
            (None, Regularizer::Prior { loss_weight, reward_weight })
        };
        Ok(Self {
            network,
            regularizer,
            gail: (kind == Kind::Gail).then(|| Gail::read(reader)).transpose()?,
            rate: Rate::read(reader)?,
            steps: reader.get("steps", whole(2..=MAX_ROLLOUT / shared.env.workers))?,
            minibatches: reader.get("minibatches", whole(1..=100_000))?,
            batch: reader.get("batch", whole(2..=MAX_BATCH))?,
            clip: reader.get("clip", real(0.0..=1.0))?,
            gamma: reader.get("gamma", real(0.0..=1.0))?,
            lambda: reader.get("lambda", real(0.0..=1.0))?,
            value_weight: weight("value_weight")?,
            normalize_advantages: reader.get("normalize_advantages", switch)?,
            orb_reward: weight("orb_reward")?,
            augment: reader.get("augment", switch)?,
            window: reader.get("window", whole(1..=100_000))?,
        })
    }
}

/// The seeds from which the checkpoint's job drew its towers, if it played any to learn.
pub fn training_seeds(manifest: &Manifest) -> Option<RangeInclusive<u32>> {
    let plays = matches!(manifest.kind, Kind::Finetune | Kind::Ppo | Kind::Gail | Kind::Dqn);
    let bound = |key| whole(0..=Env::MAX_SEED)(manifest.settings.get(key).filter(|_| plays)?).ok();
    Some(bound("env.seed.min")?..=bound("env.seed.max")?)
}

impl EvalTask {
    /// They count up, pass over the seeds of training, and go on from 0. Those of training come
    /// last, unless the first seed is itself one of them.
    pub fn tower_seeds(&self) -> impl Iterator<Item = u32> {
        let first = self.seeds.start;
        let is_last = move |seed: &u32| {
            !self.training_seeds.contains(&first) && self.training_seeds.contains(seed)
        };
        let all = (first..=Env::MAX_SEED).chain(0..first);
        all.clone()
            .filter(move |seed| !is_last(seed))
            .chain(all.filter(is_last))
            .take(self.seeds.len())
    }

    /// Says so if its seeds do not simply count up, or are those of training.
    pub fn detour(&self) -> Option<String> {
        let (first, last) = self.training_seeds.clone().into_inner();
        let training = format!("seeds {first} to {last} are for training");
        if self.training_seeds.contains(&self.seeds.start) {
            return Some(format!("{training}, and it starts among them"));
        }
        let mut pairs = self.tower_seeds().zip(self.seeds.clone());
        let (instead, _) = pairs.find(|(played, counted)| played != counted)?;
        Some(format!("{training}, so it passes over them and goes on from seed {instead}"))
    }

    /// How many seeds are held out from training, if it needs more than that.
    pub(crate) fn too_few_seeds(&self) -> Option<usize> {
        let held_out =
            (0..=Env::MAX_SEED).filter(|seed| !self.training_seeds.contains(seed)).count();
        let wants_held_out = !self.training_seeds.contains(&self.seeds.start);
        (wants_held_out && held_out < self.seeds.len()).then_some(held_out)
    }

    /// The floor from which the policy `tail` acts.
    pub fn tail_floor(&self, tail: &Manifest) -> u32 {
        const PUBLISHED: u32 = 10;
        let trained_from = tail.settings.get("env.start_floor.min");
        let trained_from = trained_from.and_then(|text| whole(1..=100)(text).ok());
        self.tail_floor.or(trained_from).unwrap_or(PUBLISHED)
    }

    fn read(reader: &Reader, shared: &Shared) -> Read<Self> {
        let player = reader.get("player", choice)?;
        let playable = player != Player::Scripted || shared.env.game == Game::Builtin;
        reader.require(playable, "player", "the scripted player only plays the built-in tower")?;
        let first_seed = reader.get("first_seed", whole(0..=Env::MAX_SEED))?;
        let count = reader.get("episodes", whole(1..=Env::MAX_SEED + 1 - first_seed))?;
        let protocol = reader.get("protocol", choice)?;
        let official = protocol == Protocol::Official;
        let from_the_ground = !official || *shared.env.start_floors.end() == 0;
        reader.require(from_the_ground, "protocol", "the official protocol starts on floor 0")?;
        Ok(Self {
            player,
            tail_policy: reader.optional("tail_policy", verbatim)?,
            tail_floor: reader.optional("tail_floor", whole(0..=100))?,
            protocol,
            seeds: if official { OFFICIAL_SEEDS } else { first_seed..first_seed + count },
            training_seeds: shared.env.seeds.clone(),
            blank_frames: reader.get("blank_frames", switch)?,
        })
    }
}
