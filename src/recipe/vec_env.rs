//! A vectorised environment: each worker's episode, and the policy's input for it.

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_kinds::Env;
use towerctl_learn::{Compute, Generator, download, training::Session};
use towerctl_run::Episode;
use towerctl_tower::{
    Action, Frame, Label, Observation, SavedGames, Start, Tower, WorkerReply, Workers,
};

use crate::{
    Classifier, Memory,
    augment::{Augmentation, augment},
    network::{PolicyInput, PolicyOutput, upload_frames},
    workers::launch_workers,
};

/// One worker's episode so far.
#[derive(Clone, Serialize, Deserialize)]
struct Slot {
    start: Start,
    #[serde(rename = "turn")]
    state: SlotState,
    augmentation: Augmentation,
    previous: Frame,
    current: Observation,
    /// The action that led to the current frame, and its reward.
    cause: Option<(Action, f32)>,
    memory: Memory,
    /// Whether the memory has its row for the current frame.
    remembered: bool,
    /// The step whose frame is in [`VecEnv::shown`].
    #[serde(skip)]
    shown_step: Option<u64>,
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
    /// [workers, 84, 84, 3] on the device: each worker's last frame, as the policy saw it.
    shown: Option<Tensor>,
}

impl VecEnv {
    /// Also returns the starts of saved episodes that cannot go on, as with the Unity game.
    pub fn open(
        session: &Session,
        env: &Env,
        saved: Option<VecEnvState>,
    ) -> Result<(Self, Vec<Start>)> {
        let slots = vec![None; env.workers];
        let mut envs = Self { workers: launch_workers(session, env)?, slots, shown: None };
        let mut lost = Vec::new();
        if let Some(VecEnvState { slots, games }) = saved {
            if envs.workers.restore(games) {
                envs.slots = slots;
            } else {
                lost.extend(slots.into_iter().flatten().map(|slot| slot.start));
            }
        }
        Ok((envs, lost))
    }

    pub fn state(&self) -> VecEnvState {
        VecEnvState { slots: self.slots.clone(), games: self.workers.save() }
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

    /// The workers that wait for an action. Every batch here has one entry for each, in this order.
    pub fn ready(&self) -> impl Iterator<Item = usize> {
        let is_ready = |&worker: &usize| self.slots[worker].as_ref().is_some_and(Slot::is_ready);
        (0..self.slots.len()).filter(is_ready)
    }

    pub fn frame(&self, worker: usize) -> Option<&Frame> {
        self.slots[worker].as_ref().map(|slot| &slot.current.frame)
    }

    pub fn floors(&self) -> impl Iterator<Item = u32> {
        self.slots.iter().flatten().filter(|slot| slot.is_ready()).map(|slot| slot.current.floor)
    }

    /// Ends the worker's episode, with `end` as the cause, if it has left the floor it began on.
    pub fn end_if_climbed(&mut self, worker: usize, step: u64, end: &str) -> Option<Episode> {
        let slot = self.slots[worker].take_if(|slot| slot.current.floor > slot.start.floor)?;
        Some(slot.episode(worker, step, end.to_owned()))
    }

    pub fn tower(&self, worker: usize) -> Option<&Tower> {
        self.workers.tower(worker)
    }

    /// Hides what the games show, bars and all, from the next [`Self::observe`].
    pub fn blank_frames(&mut self) {
        for slot in self.slots.iter_mut().flatten() {
            slot.previous = Frame::black();
            slot.current.frame = Frame::black();
        }
    }

    /// Classifies the new frames into the memories, and returns what the policy is to be shown.
    /// `None` while no worker is ready.
    pub fn observe(&mut self, classifier: &Classifier) -> Option<PolicyInput> {
        let (previous, current) = self.frames_on_device(classifier.weights.compute())?;
        let mut slots: Vec<_> =
            self.slots.iter_mut().flatten().filter(|slot| slot.is_ready()).collect();
        let detections =
            classifier.detect_in(slots.iter().map(|slot| &slot.current.frame), &current);
        for (slot, detection) in slots.iter_mut().zip(detections) {
            slot.shown_step = Some(slot.steps);
            if !std::mem::replace(&mut slot.remembered, true) {
                slot.memory.push(slot.cause, &detection);
            }
        }
        Some(PolicyInput::new(&previous, &current, slots.iter().map(|slot| &slot.memory)))
    }

    /// The ready workers' previous and current frames, augmented. A previous frame is seldom sent,
    /// as it was the current one a step ago.
    fn frames_on_device(&mut self, compute: Compute) -> Option<(Tensor, Tensor)> {
        let occupied =
            (0i64..).zip(&self.slots).filter_map(|(row, slot)| Some((row, slot.as_ref()?)));
        let ready: Vec<_> = occupied.filter(|(_, slot)| slot.is_ready()).collect();
        if ready.is_empty() {
            return None;
        }
        let currents =
            ready.iter().map(|&(row, slot)| (row, &slot.current.frame, slot.augmentation));
        let missing = (ready.iter())
            .filter(|(_, slot)| slot.shown_step.is_none_or(|step| step + 1 != slot.steps))
            .map(|&(row, slot)| (row, &slot.previous, slot.augmentation));
        // In one call, because on a small batch the overhead of a call dominates.
        let (rows, frames, augmentations): (Vec<_>, Vec<_>, Vec<_>) =
            currents.chain(missing).collect();
        let sent = augment(upload_frames(frames, compute), &augmentations, compute);
        let [rows, mut sent] = [compute.upload(&rows), sent]
            .map(|all| all.tensor_split_indices([ready.len() as i64], 0));

        let shape = [self.slots.len(), Frame::SIDE, Frame::SIDE, 3].map(|size| size as i64);
        let shown =
            self.shown.get_or_insert_with(|| Tensor::zeros(shape, (Kind::Uint8, compute.device)));
        let previous = shown.index_copy_(0, &rows[1], &sent[1]).index_select(0, &rows[0]);
        let _ = shown.index_copy_(0, &rows[0], &sent[0]);
        Some((previous, sent.swap_remove(0)))
    }

    /// Offers the console the frame of the worker that it is looking at, if any.
    pub fn publish_frame(&self, session: &mut Session, output: Option<&PolicyOutput>) {
        session.publish_frame(|worker| {
            let slot = self.slots.get(worker)?.as_ref()?;
            let entry = self.ready().position(|ready| ready == worker)? as i64;
            let pixels = slot.current.frame.bytes().to_vec();
            let (labels, actions, value) = output.map_or_else(Default::default, |output| {
                let labels = slot.memory.numbers()[Memory::SIZE - Label::COUNT..].to_vec();
                let actions = download(&output.logits.get(entry).softmax(0, Kind::Float));
                (labels, actions, download(&output.values.get(entry))[0])
            });
            Some(towerctl_tower::live_frame(worker, pixels, labels, actions, value))
        });
    }

    /// Plays one action for each ready worker, and waits until some game answers. The answers
    /// may be to earlier actions. There is none where a game only showed its first frame.
    pub fn step(&mut self, actions: &[Action], session: &mut Session) -> Result<Vec<Transition>> {
        session.spent_on("acting");
        let mut by_worker = vec![None; self.slots.len()];
        for (worker, &action) in self.ready().zip(actions) {
            by_worker[worker] = Some(action);
        }
        for (slot, action) in self.slots.iter_mut().zip(&by_worker) {
            if let (Some(slot), &Some(action)) = (slot, action) {
                slot.state = SlotState::Stepping(action);
            }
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
            shown_step: None,
            reward: 0.0,
            steps: 0,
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

/// An action index for each row of `logits`, drawn by our generator so that it can be resumed.
pub(crate) fn sample_actions(logits: &Tensor, rng: &mut Generator) -> Vec<usize> {
    let probabilities = download(&logits.softmax(1, Kind::Float));
    let sample = |row: &[f32]| {
        let mut left: f32 = rng.random();
        let passed = row.iter().take_while(|&&probability| {
            left -= probability;
            left >= 0.0
        });
        passed.count().min(Action::POLICY_COUNT - 1)
    };
    probabilities.chunks(Action::POLICY_COUNT).map(sample).collect()
}
