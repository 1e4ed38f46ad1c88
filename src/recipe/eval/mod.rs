//! Scoring a policy, a low and tail pair, a Q-network or a baseline, on a fixed list of starts.

mod summary;

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use towerctl_kinds::{Checkpoint, EvalTask, Player, Protocol, training_seeds};
use towerctl_learn::{
    Generator,
    dqn::scoring::SavedNetwork,
    training::{Algorithm, Report, Session, Setup},
};
use towerctl_run::{Episode, EventKind, Role};
use towerctl_tower::{Action, ScriptedPlayer, Start};

use self::summary::EvalSummary;
use crate::{
    Classifier, Policy,
    augment::Augmentation,
    dqn::QEpisode,
    inference::{Agent, Decision, Inference},
    vec_env::{Transition, VecEnv, VecEnvState},
};

/// Steps that each worker plays in one update.
const STEPS_PER_UPDATE: usize = 200;
/// Steps of each worker that stay on the device, before its memory is sent again.
const KEPT_STEPS: usize = 16;

pub struct TowerEval {
    task: EvalTask,
    networks: Option<Networks>,
    q_network: Option<SavedNetwork>,
    envs: VecEnv,
    progress: EvalProgress,
}

/// The parts of an [`Agent`].
struct Networks {
    classifier: Classifier,
    low: Policy,
    tail: Option<(Policy, u32)>,
    inference: Inference,
}

#[derive(Clone, Serialize, Deserialize)]
struct EvalProgress {
    #[serde(rename = "generator")]
    rng: Generator,
    waiting: VecDeque<Start>,
    /// By worker, for `player=scripted`.
    scripted: Vec<Option<ScriptedPlayer>>,
    /// By worker, for a Q-network.
    #[serde(default, rename = "climbs")]
    q_episodes: BTreeMap<usize, QEpisode>,
    /// Those that were played to their end.
    played: Vec<Episode>,
    planned: usize,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    #[serde(rename = "arena")]
    envs: VecEnvState,
    #[serde(rename = "tally")]
    progress: EvalProgress,
}

impl TowerEval {
    pub fn new(
        setup: &Setup,
        task: &EvalTask,
        q_network: Option<SavedNetwork>,
        session: &Session,
    ) -> Result<Self> {
        let networks = (task.player == Player::Policy && q_network.is_none()).then(|| {
            let tail = setup.has(Role::Tail).then(|| {
                let manifest = Checkpoint::open(&setup.home, setup.input(Role::Tail)?)?.manifest;
                anyhow::Ok((Policy::of_job(setup, Role::Tail)?, task.tail_floor(&manifest)))
            });
            anyhow::Ok(Networks {
                classifier: Classifier::of_job(setup)?,
                low: Policy::of_job(setup, Role::From)?,
                tail: tail.transpose()?,
                inference: Inference::new(&task.env, KEPT_STEPS, setup.compute),
            })
        });
        let (saved, progress) =
            setup.state()?.map(|State { envs, progress }| (envs, progress)).unzip();
        if progress.is_none() {
            for warning in seed_warnings(setup, task)? {
                session.log_event(EventKind::Warning, warning)?;
            }
        }
        let mut progress = progress.unwrap_or_else(|| EvalProgress::new(setup, task));
        let (envs, lost) = VecEnv::open(session, &task.env, saved)?;
        if !lost.is_empty() {
            progress.q_episodes.clear();
        }
        progress.waiting.extend(lost);
        Ok(Self { task: task.clone(), networks: networks.transpose()?, q_network, envs, progress })
    }

    /// Starts the episodes that can start, and the networks on the games that are ready.
    fn begin_step(&mut self, session: &mut Session) -> Result<()> {
        session.poll()?;
        self.envs.fill(|_| Some((self.progress.waiting.pop_front()?, Augmentation::default())))?;
        session.spent_on("game");
        if self.task.blank_frames {
            self.envs.blank_frames();
        }
        if let Some(Networks { classifier, low, tail, inference }) = &mut self.networks {
            let tail = tail.as_ref().map(|(policy, floor)| (policy, *floor));
            inference.submit(&mut self.envs, Agent { classifier, low, tail });
        }
        Ok(())
    }

    /// Returns how many floors were climbed.
    fn finish_step(&mut self, session: &mut Session, report: &mut Report) -> Result<u32> {
        let actions = self.choose(session)?;
        report.frames += actions.len() as u64;
        let mut floors_climbed = 0;
        for Transition { worker, climbed, mut ended, .. } in self.envs.step(&actions, session)? {
            floors_climbed += u32::from(climbed);
            if self.task.protocol == Protocol::Floors {
                ended = ended.or_else(|| self.envs.end_if_climbed(worker, session.step()));
            }
            if let Some(episode) = ended {
                self.progress.count(&episode);
                report.replays.extend(self.envs.replay(&episode));
                report.episodes.push(episode);
            }
        }
        Ok(floors_climbed)
    }

    fn choose(&mut self, session: &mut Session) -> Result<Vec<(usize, Action)>> {
        let EvalProgress { rng, scripted, q_episodes, .. } = &mut self.progress;
        if let Some(networks) = &mut self.networks {
            let decisions =
                networks.inference.collect(&mut self.envs).map(|(all, _)| all).unwrap_or_default();
            self.envs.publish_frame(session, Some(&decisions));
            let sample = |it: &Decision| (it.worker, Action::from_policy(it.sample(rng)));
            return Ok(decisions.iter().map(sample).collect());
        }
        self.envs.publish_frame(session, None);
        if let Some(network) = &self.q_network {
            let choose = |worker| {
                let frame = self.envs.slot(worker).frame();
                Ok((worker, q_episodes.entry(worker).or_default().act(network, frame, rng)?))
            };
            return self.envs.ready().map(choose).collect();
        }
        let mut baseline = |worker: usize| match self.task.player {
            Player::Scripted => {
                let tower = self.envs.tower(worker);
                let tower = tower.context("the scripted player needs the built-in tower")?;
                let fresh = || ScriptedPlayer::new(rng.random());
                anyhow::Ok(scripted[worker].get_or_insert_with(fresh).act(tower))
            }
            Player::Forward => Ok(Action::FORWARD),
            Player::Random | Player::Policy => {
                Ok(Action::from_policy(rng.random_range(0..Action::POLICY_COUNT)))
            }
        };
        self.envs.ready().map(|worker| Ok((worker, baseline(worker)?))).collect()
    }
}

/// Warns if the seeds do not simply count up, or if a scored policy trained on some of them.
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

impl EvalProgress {
    fn new(setup: &Setup, task: &EvalTask) -> Self {
        let env = &task.env;
        let mut rng = setup.rng();
        let mut waiting = VecDeque::new();
        for seed in task.tower_seeds() {
            let mut floors = env.start_floors.clone();
            if task.protocol != Protocol::Floors {
                let floor = rng.random_range(floors);
                floors = floor..=floor;
            }
            waiting.extend(floors.map(|floor| Start { seed, floor }));
        }
        let scripted = vec![None; env.workers];
        let planned = waiting.len();
        Self { rng, waiting, scripted, q_episodes: BTreeMap::new(), played: Vec::new(), planned }
    }

    /// An episode that was cut is played again, so that every start counts once.
    fn count(&mut self, episode: &Episode) {
        self.scripted[episode.worker] = None;
        self.q_episodes.remove(&episode.worker);
        if episode.is_cut() {
            self.waiting.push_back(Start { seed: episode.seed, floor: episode.start_floor });
        } else {
            self.played.push(episode.clone());
        }
    }
}

impl Algorithm for TowerEval {
    type State = State;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let mut report = Report::default();
        let mut floors_climbed = 0;
        let groups = self.networks.as_ref().map_or(1, |networks| networks.inference.groups());
        for _ in 0..STEPS_PER_UPDATE * groups {
            self.begin_step(session)?;
            if self.envs.is_empty() {
                break;
            }
            floors_climbed += self.finish_step(session, &mut report)?;
        }
        // Nothing that is under way on the device can be saved.
        while self.networks.as_ref().is_some_and(|networks| networks.inference.is_busy()) {
            floors_climbed += self.finish_step(session, &mut report)?;
        }
        let EvalProgress { played, planned, .. } = &self.progress;
        let protocol = self.task.protocol;
        let total_floors = self.task.env.total_floors;
        let summary = EvalSummary { played, protocol, total_floors };
        summary.report(&Vec::from_iter(self.envs.running(session.step())), *planned, &mut report);
        if report.frames > 0 {
            report.add("floors_per_1k", 1000.0 * f64::from(floors_climbed) / report.frames as f64);
        }
        if played.len() == *planned {
            println!("{summary}");
        }
        report.completion = Some(played.len() as f64 / *planned as f64);
        Ok(report)
    }

    fn state(&self) -> State {
        State { envs: self.envs.state(), progress: self.progress.clone() }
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
