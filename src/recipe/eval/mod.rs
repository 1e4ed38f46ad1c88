//! Scoring a policy, a low and tail pair, a Q-network or a baseline, on a fixed list of starts.

mod summary;

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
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
    network::PolicyOutput,
    vec_env::{Transition, VecEnv, VecEnvState, sample_actions},
};

/// Steps that each worker plays in one update.
const STEPS_PER_UPDATE: usize = 200;

pub struct TowerEval {
    task: EvalTask,
    agent: Option<Agent>,
    q_network: Option<SavedNetwork>,
    envs: VecEnv,
    progress: EvalProgress,
}

struct Agent {
    classifier: Classifier,
    low: Policy,
    /// With the floor from which it acts.
    tail: Option<(Policy, u32)>,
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
        let agent = (task.player == Player::Policy && q_network.is_none()).then(|| {
            let tail = setup.has(Role::Tail).then(|| {
                let manifest = Checkpoint::open(&setup.home, setup.input(Role::Tail)?)?.manifest;
                anyhow::Ok((Policy::of_job(setup, Role::Tail)?, task.tail_floor(&manifest)))
            });
            anyhow::Ok(Agent {
                classifier: Classifier::of_job(setup)?,
                low: Policy::of_job(setup, Role::From)?,
                tail: tail.transpose()?,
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
        Ok(Self { task: task.clone(), agent: agent.transpose()?, q_network, envs, progress })
    }

    fn choose(&mut self, session: &mut Session) -> Result<Vec<Action>> {
        if self.envs.ready().next().is_none() {
            return Ok(Vec::new());
        }
        if self.task.blank_frames {
            self.envs.blank_frames();
        }
        let output = self.agent.as_ref().and_then(|agent| agent.forward(&mut self.envs));
        self.envs.publish_frame(session, output.as_ref());
        let EvalProgress { rng, scripted, q_episodes, .. } = &mut self.progress;
        if let Some(output) = output {
            let sampled = sample_actions(&output.logits, rng);
            return Ok(sampled.into_iter().map(Action::from_policy).collect());
        }
        if let Some(network) = &self.q_network {
            let choose = |worker| {
                let frame = self.envs.frame(worker).context("a ready worker has a frame")?;
                q_episodes.entry(worker).or_default().act(network, frame, rng)
            };
            return self.envs.ready().map(choose).collect();
        }
        let baseline = |worker: usize| match self.task.player {
            Player::Scripted => {
                let tower = self.envs.tower(worker);
                let tower = tower.context("the scripted player needs the built-in tower")?;
                let fresh = || ScriptedPlayer::new(rng.random());
                Ok(scripted[worker].get_or_insert_with(fresh).act(tower))
            }
            Player::Forward => Ok(Action::FORWARD),
            Player::Random | Player::Policy => {
                Ok(Action::from_policy(rng.random_range(0..Action::POLICY_COUNT)))
            }
        };
        self.envs.ready().map(baseline).collect()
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

impl Agent {
    /// The two policies share one memory, and the floor decides which of them acts.
    fn forward(&self, envs: &mut VecEnv) -> Option<PolicyOutput> {
        let input = envs.observe(&self.classifier)?;
        let Some((tail, tail_floor)) = &self.tail else { return Some(self.low.infer(&input)) };
        let is_high = (0..).zip(envs.floors().map(|floor| floor >= *tail_floor));
        let (high, low): (Vec<(i64, _)>, Vec<_>) = is_high.partition(|&(_, is_high)| is_high);

        let compute = self.low.weights.compute();
        let zeros = |shape: &[i64]| Tensor::zeros(shape, (Kind::Float, compute.device));
        let mut logits = zeros(&[input.len(), Action::POLICY_COUNT as i64]);
        let mut values = zeros(&[input.len()]);
        for (policy, entries) in [(&self.low, low), (tail, high)] {
            if !entries.is_empty() {
                let entries = compute.upload(&Vec::from_iter(entries.iter().map(|entry| entry.0)));
                let part = policy.infer(&input.select(&entries));
                let _ = logits.index_copy_(0, &entries, &part.logits);
                let _ = values.index_copy_(0, &entries, &part.values);
            }
        }
        Some(PolicyOutput { logits, values })
    }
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
        for _ in 0..STEPS_PER_UPDATE {
            session.poll()?;
            self.envs
                .fill(|_| Some((self.progress.waiting.pop_front()?, Augmentation::default())))?;
            session.spent_on("game");
            if self.envs.is_empty() {
                break;
            }
            let actions = self.choose(session)?;
            report.frames += actions.len() as u64;
            for Transition { worker, climbed, mut ended, .. } in
                self.envs.step(&actions, session)?
            {
                floors_climbed += u32::from(climbed);
                if self.task.protocol == Protocol::Floors {
                    ended = ended
                        .or_else(|| self.envs.end_if_climbed(worker, session.step(), "cleared"));
                }
                if let Some(episode) = ended {
                    self.progress.count(&episode);
                    report.episodes.push(episode);
                }
            }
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
