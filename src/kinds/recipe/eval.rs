//! `eval`: scoring a policy or a baseline.

use std::{
    ops::{Range, RangeInclusive},
    path::Path,
};

use anyhow::Result;
use strum::{EnumString, VariantNames};
use towerctl_run::{
    Home, Inputs, JobName, Role, Status,
    checkpoint::Evaluation,
    settings::{KeyGroup, Read, Reader, parsers::*},
    student_95,
};
use towerctl_tower::DEFAULT_FLOORS;

use super::{FAST, PolicyKeys, check_game};
use crate::{
    DataUse, Env, Footprint, Game, Kind, Manifest, Needs, Task,
    inputs::Reads,
    kind::{GPU, LOOP, Spec, Workload},
};

pub(super) const FIRST_SEED: u32 = 1001;
const OFFICIAL_SEEDS: Range<u32> = FIRST_SEED..FIRST_SEED + 5;

pub(crate) const EVAL: Spec = Spec {
    summary: "score a policy on seeds that training never saw",
    fields: EvalTask::fields,
    omitted: &[],
    shared: &[LOOP, GPU, FAST, &["from"]],
    common: &["player", "from", "tail_policy", "protocol", "episodes"],
    adjustable: &[],
    length: None,
    subject: None,
    trains: None,
    read: |reader| EvalTask::read(reader).map(Task::Eval),
};

towerctl_run::settings! {
    pub struct EvalTask {
        /// policy, or a baseline: random, forward or scripted.
        pub player: Player = "policy", choice;
        /// Policy that takes over at tail_floor. auto is the tag tail, unless from is set.
        pub tail_policy: Option<String> = "auto", optional(verbatim);
        /// Floor from which the tail policy acts. auto is the lowest that it trained from, or else
        /// 10.
        tail_floor: Option<u32> = "auto", optional(whole(0..=100));
        /// seeds (an episode each), official (seeds 1001 to 1005), or floors (each seed and start
        /// floor).
        pub protocol: Protocol = "seeds", choice;
        /// How many seeds to play.
        episodes: u32 = "100", whole(1..=Env::MAX_SEED + 1);
        /// The first tower seed. The rest count up from it, passing over env.seed.min to
        /// env.seed.max.
        first_seed: u32 = "1001", whole(0..=Env::MAX_SEED);
        /// Show the policy black frames, to check that it depends on what it sees.
        pub blank_frames: bool = "false", switch;
        pub policy: PolicyKeys;
        pub env: Env;
    } check check_protocol;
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

/// The seeds from which the checkpoint's job drew its towers, if it played any to learn.
pub fn training_seeds(manifest: &Manifest) -> Option<RangeInclusive<u32>> {
    let plays =
        matches!(manifest.contents.kind, Kind::Finetune | Kind::Ppo | Kind::Gail | Kind::Dqn);
    let bound = |key| whole(0..=Env::MAX_SEED)(manifest.settings.get(key).filter(|_| plays)?).ok();
    Some(bound("env.seed.min")?..=bound("env.seed.max")?)
}

/// How the games differ from the usual built-in tower played from the ground, in a few words each.
pub fn unusual_rules(env: &Env) -> Vec<String> {
    let game = match env.game {
        Game::Unity => Some("on Unity".to_owned()),
        Game::Builtin => {
            (env.total_floors != DEFAULT_FLOORS).then(|| format!("of {} floors", env.total_floors))
        }
    };
    let start = match env.start_floors.clone().into_inner() {
        (0, 0) => None,
        (lowest, highest) if lowest == highest => Some(format!("from floor {lowest}")),
        (lowest, highest) => Some(format!("from floors {lowest}-{highest}")),
    };
    game.into_iter().chain(start).chain(env.tower_options().visuals.describe()).collect()
}

impl EvalTask {
    /// What a job that has played all its episodes says about its input in `role`.
    pub fn result(
        &self,
        job: &JobName,
        status: &Status,
        inputs: &Inputs,
        role: Role,
    ) -> Option<Evaluation> {
        let value =
            |name: &str| Some(status.metrics.get(name)?.0).filter(|value| value.is_finite());
        let episodes = value("episodes")?;
        let names = ["mean_floor", "solved", "mean_reward"];
        let (metric, mean) = names.into_iter().find_map(|name| Some((name, value(name)?)))?;
        let margin = match metric {
            "solved" if episodes > 1.0 => {
                Some(student_95(episodes - 1.0) * (mean * (1.0 - mean) / (episodes - 1.0)).sqrt())
            }
            _ => value("floor_margin"),
        };
        let partner = inputs.get(if role == Role::Tail { &Role::From } else { &Role::Tail });
        let mut conditions =
            Vec::from_iter(partner.map(|it| format!("with {}:{}", it.job, it.step)));
        conditions.extend(unusual_rules(&self.env));
        (self.has_played_all(status) && !self.blank_frames).then(|| Evaluation {
            job: job.clone(),
            metric: metric.to_owned(),
            mean,
            margin,
            episodes: episodes as usize,
            conditions,
        })
    }

    pub fn has_played_all(&self, status: &Status) -> bool {
        let floors = self.env.start_floors.clone().count();
        let each = if self.protocol == Protocol::Floors { floors } else { 1 };
        status.metrics.get("episodes").is_some_and(|it| it.0 as usize == each * self.seeds().len())
    }

    /// As they count up. [`Self::tower_seeds`] leaves out those of training.
    pub fn seeds(&self) -> Range<u32> {
        match self.protocol {
            Protocol::Official => OFFICIAL_SEEDS,
            Protocol::Seeds | Protocol::Floors => self.first_seed..self.first_seed + self.episodes,
        }
    }

    /// They count up, pass over the seeds of training, and go on from 0. Those of training come
    /// last, unless the first seed is itself one of them.
    pub fn tower_seeds(&self) -> impl Iterator<Item = u32> {
        let first = self.seeds().start;
        let is_last =
            move |seed: &u32| !self.env.seeds.contains(&first) && self.env.seeds.contains(seed);
        let all = (first..=Env::MAX_SEED).chain(0..first);
        all.clone()
            .filter(move |seed| !is_last(seed))
            .chain(all.filter(is_last))
            .take(self.seeds().len())
    }

    /// Says so if its seeds do not simply count up, or are those of training.
    pub fn detour(&self) -> Option<String> {
        let (first, last) = self.env.seeds.clone().into_inner();
        let training = format!("seeds {first} to {last} are for training");
        if self.env.seeds.contains(&self.seeds().start) {
            return Some(format!("{training}, and it starts among them"));
        }
        let mut pairs = self.tower_seeds().zip(self.seeds());
        let (instead, _) = pairs.find(|(played, counted)| played != counted)?;
        Some(format!("{training}, so it passes over them and goes on from seed {instead}"))
    }

    /// How many seeds are held out from training, if it needs more than that.
    pub(crate) fn too_few_seeds(&self) -> Option<usize> {
        let held_out = (0..=Env::MAX_SEED).filter(|seed| !self.env.seeds.contains(seed)).count();
        let wants_held_out = !self.env.seeds.contains(&self.seeds().start);
        (wants_held_out && held_out < self.seeds().len()).then_some(held_out)
    }

    /// The floor from which the policy `tail` acts.
    pub fn tail_floor(&self, tail: &Manifest) -> u32 {
        const PUBLISHED: u32 = 10;
        let trained_from = tail.settings.get("env.start_floor.min");
        let trained_from = trained_from.and_then(|text| whole(1..=100)(text).ok());
        self.tail_floor.or(trained_from).unwrap_or(PUBLISHED)
    }

    fn check_protocol(&self, reader: &Reader) -> Read<()> {
        let playable = self.player != Player::Scripted || self.env.game == Game::Builtin;
        reader.require(playable, "player", "the scripted player only plays the built-in tower")?;
        let from_the_ground =
            self.protocol != Protocol::Official || *self.env.start_floors.end() == 0;
        reader.require(from_the_ground, "protocol", "the official protocol starts on floor 0")
    }
}

impl Workload for EvalTask {
    fn needs(&self) -> Needs<'_> {
        let is_policy = self.player == Player::Policy;
        Needs {
            gpu: is_policy,
            rate: None,
            checkpoints: if is_policy { Reads::Agent(self) } else { Reads::Nothing },
            game: Some(self.env.game),
            env: Some(&self.env),
            data: DataUse::None,
            problem_file: None,
        }
    }

    fn check(&self, _: &Home) -> Result<Vec<String>> {
        check_game(&self.env).map(|()| Vec::new())
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        Ok(None)
    }
}
