//! Either tower game as an environment, seen through its frames alone.

use std::{cell::RefCell, rc::Rc};

use anyhow::Result;
use towerctl_run::{Episode, LiveFrame, settings::Env};
use towerctl_tower::{Action, Frame, Outcome, SavedGames, Workers};

use super::Resumable;
use crate::{
    Generator,
    arena::draw_start,
    dqn::{Cut, Environment, Observation, Situation, Spaces, Step, best},
    training::{Report, Session},
};

/// The first trains and the second evaluates.
const WORKERS: usize = 2;

pub(super) struct TowerGame {
    workers: Rc<RefCell<Workers>>,
    worker: usize,
    env: Env,
    action_repeat: u32,
    /// The episode so far.
    playing: Option<Episode>,
    ended: Vec<Episode>,
}

impl TowerGame {
    pub fn pair(session: &Session, action_repeat: u32) -> Result<[Self; WORKERS]> {
        let workers = Rc::new(RefCell::new(session.launch_workers(WORKERS)?));
        Ok(std::array::from_fn(|worker| Self {
            workers: Rc::clone(&workers),
            worker,
            env: session.settings().shared.env.clone(),
            action_repeat,
            playing: None,
            ended: Vec::new(),
        }))
    }

    /// Gives the game its action, if any, and waits for its answer.
    fn answer(&self, mut action: Option<Action>) -> Result<Outcome> {
        loop {
            let mut orders = [None; WORKERS];
            orders[self.worker] = action.take();
            if let Some(outcome) = self.workers.borrow_mut().step(&orders)?[self.worker].take() {
                return Ok(outcome);
            }
        }
    }

    fn end(&mut self, end: &str) {
        let finish = |episode| Episode { time: chrono::Utc::now(), end: end.into(), ..episode };
        // Nobody collects the evaluations' episodes.
        self.ended.extend(self.playing.take().filter(|_| self.worker == 0).map(finish));
    }
}

impl Environment for TowerGame {
    fn spaces(&self) -> Spaces {
        Spaces { observation: vec![Frame::SIDE, Frame::SIDE, 3], actions: Action::POLICY_COUNT }
    }

    fn discount(&self) -> f64 {
        0.95
    }

    fn reset(&mut self, generator: &mut Generator) -> Result<Observation> {
        self.end("step_limit");
        let start = draw_start(&self.env, generator);
        self.playing = Some(Episode::beginning(self.worker, start.seed, start.floor));
        let at_once = self.workers.borrow_mut().reset(self.worker, start)?;
        Ok(match at_once.map_or_else(|| self.answer(None), |first| Ok(Outcome::Began(first)))? {
            Outcome::Began(first) => pixels(&first.frame),
            _ => pixels(&Frame::black()),
        })
    }

    fn act(&mut self, action: usize, _: &mut Generator) -> Result<Step> {
        let (mut reward, mut left) = (0.0, self.action_repeat);
        loop {
            let Outcome::Stepped(step) = self.answer(Some(Action::from_policy(action)))? else {
                self.end(Episode::CUT);
                return Err(Cut.into());
            };
            (reward, left) = (reward + f64::from(step.reward), left - 1);
            if let Some(episode) = &mut self.playing {
                episode.reward += step.reward;
                (episode.floor, episode.steps) = (step.observation.floor, episode.steps + 1);
            }
            step.end.iter().for_each(|end| self.end(&end.to_string()));
            if left == 0 || step.end.is_some() {
                let observation = pixels(&step.observation.frame);
                return Ok(Step { observation, reward, terminal: step.end.is_some() });
            }
        }
    }
}

impl Resumable for TowerGame {
    type Saved = (SavedGames, Option<Episode>);

    fn save(&self) -> Self::Saved {
        (self.workers.borrow().save(), self.playing.clone())
    }

    fn restore(&mut self, (games, playing): Self::Saved) -> bool {
        let restored = self.workers.borrow_mut().restore(games);
        self.playing = playing.filter(|_| restored);
        restored
    }

    fn tell(&mut self, update: u64, report: &mut Report) {
        self.workers.borrow().set_idle(1);
        let played = self.ended.iter().filter(|episode| !episode.is_cut());
        report.add_mean("floor", played.map(|episode| episode.floor.into()));
        report
            .episodes
            .extend(self.ended.drain(..).map(|episode| Episode { step: update, ..episode }));
    }
}

pub(super) fn pixels(frame: &Frame) -> Observation {
    Observation::Pixels(frame.bytes().into())
}

/// What the Workers screen shows of the training game.
pub(super) fn live_frame<E>(worker: usize, situation: &Situation<E>) -> Option<LiveFrame> {
    let (0, Observation::Pixels(pixels)) = (worker, situation.observation) else { return None };
    let (values, epsilon) = (situation.action_values, situation.epsilon as f32);
    let mut actions = vec![epsilon / values.len() as f32; values.len()];
    actions[best(values)] += 1.0 - epsilon;
    let (time, value) = (chrono::Utc::now(), values[best(values)]);
    Some(LiveFrame { time, worker, pixels: pixels.to_vec(), labels: Vec::new(), actions, value })
}
