//! Either tower game as an environment, seen through its frames alone.

use std::{cell::RefCell, rc::Rc};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use towerctl_kinds::{Env, Problem};
use towerctl_learn::{
    Generator,
    dqn::{
        Cut, Environment, Observation, RecurrentState, Situation, Spaces, Step, argmax,
        argmax_or_random, job::Resumable, scoring::SavedNetwork,
    },
    training::{Report, Session},
};
use towerctl_run::{Episode, LiveFrame, replays::Replay};
use towerctl_tower::{Action, Frame, SavedGames, WorkerReply, Workers, live_frame};

use crate::workers::{draw_start, launch_workers};

/// The first trains and the second evaluates.
const WORKERS: usize = 2;

pub struct TowerEnv {
    workers: Rc<RefCell<Workers>>,
    worker: usize,
    env: Env,
    action_repeat: u32,
    /// The episode so far.
    playing: Option<Episode>,
    ended: Vec<Replay>,
}

impl TowerEnv {
    pub fn pair(session: &Session, env: &Env, action_repeat: u32) -> Result<[Self; WORKERS]> {
        let workers = Rc::new(RefCell::new(launch_workers(
            session,
            &Env { workers: WORKERS, ..env.clone() },
        )?));
        Ok(std::array::from_fn(|worker| Self {
            workers: Rc::clone(&workers),
            worker,
            env: env.clone(),
            action_repeat,
            playing: None,
            ended: Vec::new(),
        }))
    }

    /// Gives the game its action, if any, and waits for its answer.
    fn wait_for_reply(&self, mut action: Option<Action>) -> Result<WorkerReply> {
        loop {
            let mut by_worker = [None; WORKERS];
            by_worker[self.worker] = action.take();
            if let Some(reply) = self.workers.borrow_mut().step(&by_worker)?[self.worker].take() {
                return Ok(reply);
            }
        }
    }

    fn end(&mut self, end: &str) {
        let finish = |episode| Episode { time: chrono::Utc::now(), end: end.into(), ..episode };
        // Nobody collects the evaluations' episodes.
        let episode = self.playing.take().filter(|_| self.worker == 0).map(finish);
        self.ended.extend(episode.and_then(|episode| self.workers.borrow().replay(&episode)));
    }
}

impl Environment for TowerEnv {
    fn spaces(&self) -> Spaces {
        Spaces { observation: vec![Frame::SIDE, Frame::SIDE, 3], actions: Action::POLICY_COUNT }
    }

    fn discount(&self) -> f64 {
        0.95
    }

    fn reset(&mut self, rng: &mut Generator) -> Result<Observation> {
        self.end("step_limit");
        let start = draw_start(&self.env, rng);
        self.playing = Some(Episode::beginning(self.worker, start.seed, start.floor));
        let at_once = self.workers.borrow_mut().reset(self.worker, start)?;
        let reply =
            at_once.map(WorkerReply::Began).map_or_else(|| self.wait_for_reply(None), Ok)?;
        Ok(match reply {
            WorkerReply::Began(first) => pixels(&first.frame),
            _ => pixels(&Frame::black()),
        })
    }

    fn act(&mut self, action: usize, _: &mut Generator) -> Result<Step> {
        let mut reward = 0.0;
        let mut left = self.action_repeat;
        loop {
            let WorkerReply::Stepped(step) =
                self.wait_for_reply(Some(Action::from_policy(action)))?
            else {
                self.end(Episode::CUT);
                return Err(Cut.into());
            };
            reward += f64::from(step.reward);
            left -= 1;
            if let Some(episode) = &mut self.playing {
                episode.reward += step.reward;
                episode.floor = step.observation.floor;
                episode.steps += 1;
            }
            if let Some(end) = step.end {
                self.end(&end.to_string());
            }
            if left == 0 || step.end.is_some() {
                let observation = pixels(&step.observation.frame);
                return Ok(Step { observation, reward, terminal: step.end.is_some() });
            }
        }
    }
}

impl Resumable for TowerEnv {
    type Saved = (SavedGames, Option<Episode>);

    fn save(&self) -> Self::Saved {
        (self.workers.borrow().save(), self.playing.clone())
    }

    fn restore(&mut self, (games, playing): Self::Saved) -> bool {
        let restored = self.workers.borrow_mut().restore(games);
        self.playing = playing.filter(|_| restored);
        restored
    }

    fn live_frame(situation: &Situation<Self>) -> Option<LiveFrame> {
        let Observation::Pixels(pixels) = situation.observation else { return None };
        let values = situation.action_values;
        let epsilon = situation.epsilon as f32;
        let mut actions = vec![epsilon / values.len() as f32; values.len()];
        actions[argmax(values)] += 1.0 - epsilon;
        Some(live_frame(0, pixels.to_vec(), Vec::new(), actions, values[argmax(values)]))
    }

    fn report_update(&mut self, update: u64, report: &mut Report) {
        self.workers.borrow().set_idle(1);
        let played = self.ended.iter().filter(|replay| !replay.episode.is_cut());
        report.add_mean("floor", played.map(|replay| replay.episode.floor.into()));
        for mut replay in self.ended.drain(..) {
            replay.episode.step = update;
            report.episodes.push(replay.episode.clone());
            report.replays.push(replay);
        }
    }
}

fn pixels(frame: &Frame) -> Observation {
    Observation::Pixels(frame.bytes().into())
}

/// One tower episode, as a Q-network plays it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct QEpisode {
    #[serde(rename = "mind")]
    recurrent: RecurrentState,
    action: Action,
    /// Frames for which the action still holds.
    repeats: u32,
}

impl QEpisode {
    pub fn act(
        &mut self,
        saved: &SavedNetwork,
        frame: &Frame,
        rng: &mut Generator,
    ) -> Result<Action> {
        if let (0, &Problem::Tower { action_repeat }) = (self.repeats, &saved.task.problem) {
            let values = saved.network.step(&mut self.recurrent, &pixels(frame))?;
            let choice = argmax_or_random(&values, saved.task.options.eval_eps, rng);
            self.recurrent.took(choice);
            self.action = Action::from_policy(choice);
            self.repeats = action_repeat;
        }
        self.repeats -= 1;
        Ok(self.action)
    }
}
