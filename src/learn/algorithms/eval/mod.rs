//! Scoring a policy, a low and tail pair, a Q-network or a baseline, on a fixed list of starts.

mod scorecard;

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_run::{
    Checkpoint, Episode, EventKind, Role,
    settings::{EvalTask, Player, Protocol, training_seeds},
};
use towerctl_tower::{Action, ScriptedPlayer, Start};

use self::scorecard::Scorecard;
use super::dqn::scoring::{Climb, SavedNetwork};
use crate::{
    Classifier, Compute, Generator, Policy,
    arena::{Arena, ArenaState, Transition, sample_outputs},
    augment::Augmentation,
    network::Judgement,
    training::{Algorithm, Report, Session, Setup, train},
};

/// Steps that each worker plays in one update.
const STEPS_PER_UPDATE: usize = 200;

pub(super) fn run(setup: &Setup, task: &EvalTask, session: &mut Session) -> Result<String> {
    match SavedNetwork::of_job(setup)? {
        Some(saved) if !saved.plays_tower() => saved.score(setup, task, session),
        saved => train(Evaluation::new(setup, task, saved, session)?, session),
    }
}

struct Evaluation {
    task: EvalTask,
    agent: Option<Agent>,
    q_network: Option<SavedNetwork>,
    arena: Arena,
    tally: Tally,
}

struct Agent {
    compute: Compute,
    classifier: Classifier,
    low: Policy,
    /// With the floor from which it acts.
    tail: Option<(Policy, u32)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tally {
    generator: Generator,
    waiting: VecDeque<Start>,
    /// By worker, for `player=scripted`.
    scripted: Vec<Option<ScriptedPlayer>>,
    /// By worker, for a Q-network.
    #[serde(default)]
    climbs: BTreeMap<usize, Climb>,
    /// Those that were played to their end.
    played: Vec<Episode>,
    planned: usize,
}

#[derive(Serialize, Deserialize)]
struct State {
    arena: ArenaState,
    tally: Tally,
}

impl Evaluation {
    fn new(
        setup: &Setup,
        task: &EvalTask,
        q_network: Option<SavedNetwork>,
        session: &Session,
    ) -> Result<Self> {
        let agent = (task.player == Player::Policy && q_network.is_none()).then(|| {
            let tail = setup.has(Role::Tail).then(|| {
                let manifest = Checkpoint::open(&setup.home, setup.input(Role::Tail)?)?.manifest;
                anyhow::Ok((setup.policy(Role::Tail)?, task.tail_floor(&manifest)))
            });
            anyhow::Ok(Agent {
                compute: setup.compute,
                classifier: setup.classifier()?,
                low: setup.policy(Role::From)?,
                tail: tail.transpose()?,
            })
        });
        let (saved, tally) = setup.state()?.map(|State { arena, tally }| (arena, tally)).unzip();
        if tally.is_none() {
            for warning in seed_warnings(setup, task)? {
                session.tell(EventKind::Warning, warning)?;
            }
        }
        let mut tally = tally.unwrap_or_else(|| Tally::new(setup, task));
        let (arena, lost) = Arena::open(session, saved)?;
        if !lost.is_empty() {
            tally.climbs.clear();
        }
        tally.waiting.extend(lost);
        Ok(Self { task: task.clone(), agent: agent.transpose()?, q_network, arena, tally })
    }

    fn choose(&mut self, session: &mut Session) -> Result<Vec<Action>> {
        if self.arena.ready().next().is_none() {
            return Ok(Vec::new());
        }
        if self.task.blank_frames {
            self.arena.blank_frames();
        }
        let judgement = self.agent.as_ref().and_then(|agent| agent.judge(&mut self.arena));
        self.arena.show(session, judgement.as_ref());
        let Tally { generator, scripted, climbs, .. } = &mut self.tally;
        if let Some(judgement) = judgement {
            return Ok(sample_outputs(&judgement.logits, generator)
                .into_iter()
                .map(Action::from_policy)
                .collect());
        }
        if let Some(network) = &self.q_network {
            let choose = |worker| {
                let frame = self.arena.frame(worker).context("a ready worker has a frame")?;
                network.climb(climbs.entry(worker).or_default(), frame, generator)
            };
            return self.arena.ready().map(choose).collect();
        }
        let baseline = |worker: usize| match self.task.player {
            Player::Scripted => {
                let tower = self
                    .arena
                    .tower(worker)
                    .context("the scripted player needs the built-in tower")?;
                Ok(scripted[worker]
                    .get_or_insert_with(|| ScriptedPlayer::new(generator.random()))
                    .act(tower))
            }
            Player::Forward => Ok(Action::FORWARD),
            Player::Random | Player::Policy => {
                Ok(Action::from_policy(generator.random_range(0..Action::POLICY_COUNT)))
            }
        };
        self.arena.ready().map(baseline).collect()
    }
}

/// Where the seeds that it plays are not plain, or not new to the policies that it scores.
fn seed_warnings(setup: &Setup, task: &EvalTask) -> Result<Vec<String>> {
    let mut warnings = Vec::from_iter(task.detour());
    for role in [Role::From, Role::Tail].into_iter().filter(|&role| setup.has(role)) {
        let checkpoint = Checkpoint::open(&setup.home, setup.input(role)?)?;
        let Some(trained_on) = training_seeds(&checkpoint.manifest) else { continue };
        let seen = task.tower_seeds().filter(|seed| trained_on.contains(seed)).count();
        if seen > 0 {
            let (first, last) = trained_on.into_inner();
            warnings.push(format!(
                "{seen} of its seeds are among those that {} trained on, {first} to {last}",
                checkpoint.reference()
            ));
        }
    }
    Ok(warnings)
}

impl Agent {
    /// The two policies share one memory, and the floor says whose turn it is.
    fn judge(&self, arena: &mut Arena) -> Option<Judgement> {
        let sight = arena.look(&self.classifier, self.compute)?;
        let Some((tail, tail_floor)) = &self.tail else { return Some(self.low.infer(&sight)) };
        let is_high = (0..).zip(arena.floors().map(|floor| floor >= *tail_floor));
        let (high, low): (Vec<(i64, _)>, Vec<_>) = is_high.partition(|&(_, is_high)| is_high);

        let zeros = |shape: &[i64]| Tensor::zeros(shape, (Kind::Float, self.compute.device));
        let mut logits = zeros(&[sight.len(), Action::POLICY_COUNT as i64]);
        let mut values = zeros(&[sight.len()]);
        for (policy, entries) in [(&self.low, low), (tail, high)] {
            if !entries.is_empty() {
                let entries =
                    self.compute.upload(&Vec::from_iter(entries.iter().map(|entry| entry.0)));
                let part = policy.infer(&sight.select(&entries));
                let _ = logits.index_copy_(0, &entries, &part.logits);
                let _ = values.index_copy_(0, &entries, &part.values);
            }
        }
        Some(Judgement { logits, values })
    }
}

impl Tally {
    fn new(setup: &Setup, task: &EvalTask) -> Self {
        let (env, mut generator) = (&setup.settings.shared.env, setup.generator());
        let mut waiting = VecDeque::new();
        for seed in task.tower_seeds() {
            let mut floors = env.start_floors.clone();
            if task.protocol != Protocol::Floors {
                let floor = generator.random_range(floors);
                floors = floor..=floor;
            }
            waiting.extend(floors.map(|floor| Start { seed, floor }));
        }
        let (scripted, planned) = (vec![None; env.workers], waiting.len());
        Self { generator, waiting, scripted, climbs: BTreeMap::new(), played: Vec::new(), planned }
    }

    /// An episode that was cut is played again, so that every start counts once.
    fn count(&mut self, episode: &Episode) {
        self.scripted[episode.worker] = None;
        self.climbs.remove(&episode.worker);
        if episode.is_cut() {
            self.waiting.push_back(Start { seed: episode.seed, floor: episode.start_floor });
        } else {
            self.played.push(episode.clone());
        }
    }
}

impl Algorithm for Evaluation {
    type State = State;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let mut report = Report::default();
        let mut floors_climbed = 0;
        for _ in 0..STEPS_PER_UPDATE {
            session.pace()?;
            self.arena
                .fill(|_| Some((self.tally.waiting.pop_front()?, Augmentation::default())))?;
            session.spent_on("game");
            if self.arena.is_empty() {
                break;
            }
            let actions = self.choose(session)?;
            report.frames += actions.len() as u64;
            for Transition { worker, climbed, mut ended, .. } in
                self.arena.step(&actions, session)?
            {
                floors_climbed += u32::from(climbed);
                if self.task.protocol == Protocol::Floors {
                    ended = ended
                        .or_else(|| self.arena.end_if_climbed(worker, session.step(), "cleared"));
                }
                ended.iter().for_each(|episode| self.tally.count(episode));
                report.episodes.extend(ended);
            }
        }
        let Tally { played, planned, .. } = &self.tally;
        let (protocol, total_floors) =
            (self.task.protocol, session.settings().shared.env.total_floors);
        let scorecard = Scorecard { played, protocol, total_floors };
        scorecard.report(
            &Vec::from_iter(self.arena.running(session.step())),
            *planned,
            &mut report,
        );
        if report.frames > 0 {
            report.add("floors_per_1k", 1000.0 * f64::from(floors_climbed) / report.frames as f64);
        }
        if played.len() == *planned {
            println!("{scorecard}");
        }
        report.completion = Some(played.len() as f64 / *planned as f64);
        Ok(report)
    }

    fn state(&self) -> State {
        State { arena: self.arena.state(), tally: self.tally.clone() }
    }

    fn featured(&self) -> &'static [&'static str] {
        match self.task.protocol {
            Protocol::Floors => &["solved", "floors_per_1k", "episodes"],
            Protocol::Seeds | Protocol::Official => {
                &["mean_floor", "mean_reward", "floors_per_1k", "episodes"]
            }
        }
    }
}
