//! A vectorised environment: each worker's episode, as far as the agent knows it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use towerctl_kinds::Env;
use towerctl_learn::training::Session;
use towerctl_run::{Episode, replays::Replay};
use towerctl_tower::{Action, Frame, Observation, SavedGames, Start, Tower, WorkerReply, Workers};

use crate::{
    Detection, Memory, augment::Augmentation, inference::Decision, memory::Cause,
    workers::launch_workers,
};

/// One worker's episode so far.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Slot {
    start: Start,
    #[serde(rename = "turn")]
    state: SlotState,
    augmentation: Augmentation,
    previous: Frame,
    current: Observation,
    /// Of the current frame.
    cause: Cause,
    memory: Memory,
    /// Whether the memory has its row for the current frame.
    remembered: bool,
    reward: f32,
    steps: u64,
}

/// The built-in towers reply at once, so only Unity's games stay in a state other than `Ready`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum SlotState {
    /// The game has yet to show its first frame.
    #[serde(rename = "opening")]
    Resetting,
    #[serde(rename = "ours")]
    Ready,
    /// The game has yet to answer this action.
    #[serde(rename = "answering")]
    Stepping(Action),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct VecEnvState {
    #[serde(rename = "seats")]
    slots: Vec<Option<Slot>>,
    games: SavedGames,
}

/// What one action led to.
pub(crate) struct Transition {
    pub worker: usize,
    pub reward: f32,
    pub took_orb: bool,
    pub climbed: bool,
    /// The episode, if this step ended it or it was cut. The slot is then empty.
    pub ended: Option<Episode>,
}

pub(crate) struct VecEnv {
    workers: Workers,
    slots: Vec<Option<Slot>>,
}

impl VecEnv {
    /// Also returns what [`Self::restore`] does.
    pub fn open(
        session: &Session,
        env: &Env,
        saved: Option<VecEnvState>,
    ) -> Result<(Self, Vec<Start>)> {
        let slots = vec![None; env.workers];
        let mut envs = Self { workers: launch_workers(session, env)?, slots };
        let lost = saved.map(|saved| envs.restore(saved)).unwrap_or_default();
        Ok((envs, lost))
    }

    pub fn state(&self) -> VecEnvState {
        VecEnvState { slots: self.slots.clone(), games: self.workers.save() }
    }

    /// Empties every slot, and returns what [`Self::restore`] needs to put the episodes back.
    pub fn set_aside(&mut self, session: &mut Session) -> Result<VecEnvState> {
        while self.workers.is_busy() {
            session.poll()?;
            self.workers.step(&vec![None; self.slots.len()])?;
        }
        let state = self.state();
        self.slots.fill(None);
        Ok(state)
    }

    /// Returns the starts of episodes that cannot go on, as with the Unity game.
    pub fn restore(&mut self, VecEnvState { slots, games }: VecEnvState) -> Vec<Start> {
        if !self.workers.restore(games) {
            return slots.into_iter().flatten().map(|slot| slot.start).collect();
        }
        self.slots = slots;
        Vec::new()
    }

    /// Of an episode that has just ended, until the next [`Self::fill`].
    pub fn replay(&self, episode: &Episode) -> Option<Replay> {
        self.workers.replay(episode)
    }

    /// Starts an episode on each empty slot for which `next`, given the worker, has one.
    pub fn fill(
        &mut self,
        mut next: impl FnMut(usize) -> Option<(Start, Augmentation)>,
    ) -> Result<()> {
        for (worker, slot) in self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.is_none()) {
            let Some((start, augmentation)) = next(worker) else {
                self.workers.set_idle(worker);
                continue;
            };
            let slot = slot.insert(Slot::new(start, augmentation));
            if let Some(first) = self.workers.reset(worker, start)? {
                slot.begin(first);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.slots.iter().all(Option::is_none)
    }

    /// The episodes that are being played, as far as they have come.
    pub fn running(&self, update: u64) -> impl Iterator<Item = Episode> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(move |(worker, slot)| {
            Some(slot.as_ref()?.episode(worker, update, String::new()))
        })
    }

    /// The workers that wait for an action.
    pub fn ready(&self) -> impl Iterator<Item = usize> {
        let is_ready = |&worker: &usize| self.slots[worker].as_ref().is_some_and(Slot::is_ready);
        (0..self.slots.len()).filter(is_ready)
    }

    /// The episode of a worker that is known to have one.
    pub fn slot(&self, worker: usize) -> &Slot {
        self.slots[worker].as_ref().expect("the worker is playing")
    }

    pub fn slot_mut(&mut self, worker: usize) -> &mut Slot {
        self.slots[worker].as_mut().expect("the worker is playing")
    }

    /// Ends the worker's episode if it has left the floor it began on.
    pub fn end_if_climbed(&mut self, worker: usize, step: u64) -> Option<Episode> {
        let slot = self.slots[worker].take_if(|slot| slot.current.floor > slot.start.floor)?;
        Some(slot.episode(worker, step, Episode::CLEARED.to_owned()))
    }

    pub fn tower(&self, worker: usize) -> Option<&Tower> {
        self.workers.tower(worker)
    }

    /// Hides what the games show, bars and all, from the agent.
    pub fn blank_frames(&mut self) {
        for slot in self.slots.iter_mut().flatten() {
            slot.previous = Frame::black();
            slot.current.frame = Frame::black();
        }
    }

    /// Offers the console the frame of the worker that it is looking at, if that one is among
    /// `decisions`. A player that makes none passes `None`.
    pub fn publish_frame(&self, session: &mut Session, decisions: Option<&[Decision]>) {
        session.publish_frame(|worker| {
            let slot = self.slots.get(worker)?.as_ref().filter(|slot| slot.is_ready())?;
            let (labels, actions, value) = match decisions {
                None => Default::default(),
                Some(all) => {
                    let own = all.iter().find(|decision| decision.worker == worker)?;
                    (own.detection[1..].to_vec(), own.probabilities.to_vec(), own.value)
                }
            };
            let pixels = slot.current.frame.bytes().to_vec();
            Some(towerctl_tower::live_frame(worker, pixels, labels, actions, value))
        });
    }

    /// Plays each ready worker's action, and waits until some game answers. The answers may be to
    /// earlier actions. There is none where a game only showed its first frame.
    pub fn step(
        &mut self,
        actions: &[(usize, Action)],
        session: &mut Session,
    ) -> Result<Vec<Transition>> {
        session.spent_on("acting");
        let mut by_worker = vec![None; self.slots.len()];
        for &(worker, action) in actions {
            by_worker[worker] = Some(action);
            self.slot_mut(worker).state = SlotState::Stepping(action);
        }
        let mut replies = self.workers.step(&by_worker)?;
        while replies.iter().all(Option::is_none) {
            session.poll()?;
            replies = self.workers.step(&vec![None; by_worker.len()])?;
        }
        let accept = |(worker, reply): (usize, Option<WorkerReply>)| {
            self.accept(worker, reply?, session.step())
        };
        let transitions = replies.into_iter().enumerate().filter_map(accept).collect();
        session.spent_on("game");
        Ok(transitions)
    }

    fn accept(&mut self, worker: usize, reply: WorkerReply, update: u64) -> Option<Transition> {
        let slot = self.slots[worker].as_mut()?;
        let floor_before = slot.current.floor;
        let (reward, took_orb, end) = match (reply, slot.state) {
            (WorkerReply::Began(observation), _) => {
                slot.begin(observation);
                return None;
            }
            (WorkerReply::Stepped(step), SlotState::Stepping(action)) => {
                let took_orb = slot.advance(action, step.reward, step.observation);
                (step.reward, took_orb && step.end.is_none(), step.end.map(|end| end.to_string()))
            }
            _ => (0.0, false, Some(Episode::CUT.to_owned())),
        };
        let climbed = slot.current.floor > floor_before;
        let ended = end.map(|end| slot.episode(worker, update, end));
        if ended.is_some() {
            self.slots[worker] = None;
        }
        Some(Transition { worker, reward, took_orb, climbed, ended })
    }
}

impl Slot {
    fn new(start: Start, augmentation: Augmentation) -> Self {
        Self {
            start,
            state: SlotState::Resetting,
            augmentation,
            previous: Frame::black(),
            current: Observation::blank(start.floor),
            cause: None,
            memory: Memory::default(),
            remembered: false,
            reward: 0.0,
            steps: 0,
        }
    }

    pub fn frame(&self) -> &Frame {
        &self.current.frame
    }

    pub fn previous(&self) -> &Frame {
        &self.previous
    }

    pub fn floor(&self) -> u32 {
        self.current.floor
    }

    pub fn augmentation(&self) -> Augmentation {
        self.augmentation
    }

    pub fn cause(&self) -> Cause {
        self.cause
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// `false` at the episode's first frame.
    pub fn has_moved(&self) -> bool {
        self.steps > 0
    }

    /// Adds the current frame's row to the memory.
    pub fn remember(&mut self, detection: &Detection) {
        self.memory.push(self.cause, detection);
        self.remembered = true;
    }

    /// Undoes [`Self::remember`], as the frame that ends one rollout also begins the next.
    pub fn forget_current(&mut self) {
        if std::mem::take(&mut self.remembered) {
            self.memory.pop();
        }
    }

    fn is_ready(&self) -> bool {
        self.state == SlotState::Ready
    }

    fn begin(&mut self, observation: Observation) {
        self.previous = observation.frame.clone();
        self.state = SlotState::Ready;
        self.current = observation;
    }

    /// Returns whether an orb was taken: only that adds time without a change of floor.
    fn advance(&mut self, action: Action, reward: f32, observation: Observation) -> bool {
        let before = std::mem::replace(&mut self.current, observation);
        let took_orb =
            self.current.floor == before.floor && self.current.time_left > before.time_left;
        self.previous = before.frame;
        self.state = SlotState::Ready;
        self.cause = Some((action, reward));
        self.remembered = false;
        self.reward += reward;
        self.steps += 1;
        took_orb
    }

    fn episode(&self, worker: usize, step: u64, end: String) -> Episode {
        let first = Episode::beginning(worker, self.start.seed, self.start.floor);
        let Self { reward, steps, .. } = *self;
        Episode { step, floor: self.current.floor, reward, steps, end, ..first }
    }
}
