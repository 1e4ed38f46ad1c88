//! Scoring a policy, a low and tail pair, or a baseline, with one episode on each of a run of seeds.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use towerctl_run::{
    Episode, Role,
    settings::{EvalTask, Player},
};
use towerctl_tower::{Action, ScriptedPlayer, Start};

use crate::{
    Classifier, Compute, Generator, Policy,
    adam::Adam,
    arena::{Arena, ArenaState, sample_outputs},
    augment::Augmentation,
    network::{Judgement, Weights},
    training::{Algorithm, Report, Session, Setup},
};

/// Steps that each worker plays in one update.
const STEPS_PER_UPDATE: usize = 200;

pub(super) struct Evaluation {
    task: EvalTask,
    agent: Option<Agent>,
    arena: Arena,
    tally: Tally,
}

struct Agent {
    compute: Compute,
    classifier: Classifier,
    low: Policy,
    tail: Option<Policy>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tally {
    generator: Generator,
    waiting: VecDeque<Start>,
    /// By worker, for `player=scripted`.
    scripted: Vec<Option<ScriptedPlayer>>,
    floors: Vec<u32>,
    reward_sum: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    arena: ArenaState,
    tally: Tally,
}

impl Evaluation {
    pub fn new(setup: &Setup, task: &EvalTask, session: &Session) -> Result<Self> {
        let agent = (task.player == Player::Policy).then(|| {
            let tail = setup.has(Role::Tail).then(|| setup.policy(Role::Tail)).transpose()?;
            anyhow::Ok(Agent {
                compute: setup.compute,
                classifier: setup.classifier()?,
                low: setup.policy(Role::From)?,
                tail,
            })
        });
        let (saved, tally) = setup.state()?.map(|State { arena, tally }| (arena, tally)).unzip();
        let mut tally = tally.unwrap_or_else(|| Tally::new(setup, task));
        let (arena, lost) = Arena::open(session, saved)?;
        tally.waiting.extend(lost);
        Ok(Self { task: task.clone(), agent: agent.transpose()?, arena, tally })
    }

    fn choose(&mut self, session: &mut Session) -> Result<Vec<Action>> {
        let judgement = self.agent.as_ref().map(|agent| agent.judge(&mut self.arena, &self.task));
        self.arena.show(session, judgement.as_ref());
        let Tally { generator, scripted, .. } = &mut self.tally;
        if let Some(judgement) = judgement {
            return Ok(sample_outputs(&judgement.logits, generator)
                .into_iter()
                .map(Action::from_policy)
                .collect());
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
        self.arena.playing().map(baseline).collect()
    }
}

impl Agent {
    /// The two policies share one memory, and the floor says whose turn it is.
    fn judge(&self, arena: &mut Arena, task: &EvalTask) -> Judgement {
        if task.blank_frames {
            arena.blank_frames();
        }
        let sight = arena.look(&self.classifier, self.compute);
        let low = self.low.infer(&sight);
        let is_high: Vec<bool> = arena.floors().map(|floor| floor >= task.tail_floor).collect();
        let Some(tail) = self.tail.as_ref().filter(|_| is_high.contains(&true)) else { return low };
        let (tail, is_high) = (tail.infer(&sight), self.compute.upload(&is_high));
        Judgement {
            logits: tail.logits.where_self(&is_high.unsqueeze(1), &low.logits),
            values: tail.values.where_self(&is_high, &low.values),
        }
    }
}

impl Tally {
    fn new(setup: &Setup, task: &EvalTask) -> Self {
        let (env, mut generator) = (&setup.settings.shared.env, setup.generator());
        let start = |seed| Start { seed, floor: generator.random_range(env.start_floors.clone()) };
        let waiting = (task.first_seed..task.first_seed + task.episodes).map(start).collect();
        Self {
            generator,
            waiting,
            scripted: vec![None; env.workers],
            floors: Vec::new(),
            reward_sum: 0.0,
        }
    }

    /// An episode that was cut is played again, so that every seed counts once.
    fn count(&mut self, episode: &Episode) {
        self.scripted[episode.worker] = None;
        if episode.is_cut() {
            self.waiting.push_back(Start { seed: episode.seed, floor: episode.start_floor });
        } else {
            self.floors.push(episode.floor);
            self.reward_sum += f64::from(episode.reward);
        }
    }

    fn report(&self, report: &mut Report) {
        let count = self.floors.len() as f64;
        report.add("episodes", count);
        let Some(&best) = self.floors.iter().max() else { return };
        let mean = self.floors.iter().copied().map(f64::from).sum::<f64>() / count;
        report.add("mean_floor", mean);
        report.add("best_floor", best.into());
        report.add("mean_reward", self.reward_sum / count);
        if count > 1.0 {
            let variance =
                self.floors.iter().map(|&floor| (f64::from(floor) - mean).powi(2)).sum::<f64>()
                    / (count - 1.0);
            report.add("floor_standard_error", (variance / count).sqrt());
        }
    }
}

impl Algorithm for Evaluation {
    type State = State;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let mut report = Report::default();
        for _ in 0..STEPS_PER_UPDATE {
            session.pace()?;
            self.arena.fill(|| Some((self.tally.waiting.pop_front()?, Augmentation::default())))?;
            session.spent_on("game");
            if self.arena.playing().next().is_none() {
                break;
            }
            let actions = self.choose(session)?;
            report.frames += actions.len() as u64;
            for episode in self
                .arena
                .step(&actions, session)?
                .into_iter()
                .filter_map(|transition| transition.ended)
            {
                self.tally.count(&episode);
                report.episodes.push(episode);
            }
        }
        self.tally.report(&mut report);
        report.completion = Some(self.tally.floors.len() as f64 / f64::from(self.task.episodes));
        Ok(report)
    }

    fn state(&self) -> State {
        State { arena: self.arena.state(), tally: self.tally.clone() }
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        None
    }

    fn featured(&self) -> &'static [&'static str] {
        &["mean_floor", "mean_reward", "episodes"]
    }
}
