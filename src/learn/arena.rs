//! Games in progress, and what an agent sees and remembers of them.

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_run::{Episode, LiveFrame, settings::Env};
use towerctl_tower::{
    Action, Frame, Label, Observation, Outcome, SavedGames, Start, Tower, Workers,
};

use crate::{
    Classifier, Compute, Generator, Memory,
    augment::{Augmentation, augment},
    compute::download,
    network::{Judgement, Sight},
    training::Session,
};

/// One worker's episode so far.
#[derive(Clone, Serialize, Deserialize)]
struct Seat {
    start: Start,
    turn: Turn,
    augmentation: Augmentation,
    previous: Frame,
    current: Observation,
    /// The action that led to the current frame, and its reward.
    cause: Option<(Action, f32)>,
    memory: Memory,
    /// Whether the memory has its row for the current frame.
    remembered: bool,
    /// The step whose frame is in [`Arena::shown`].
    #[serde(skip)]
    shown_step: Option<u64>,
    reward: f32,
    steps: u64,
}

/// Only Unity's games are ever found in the middle of a turn of theirs.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Turn {
    /// The game has yet to show its first frame.
    Opening,
    Ours,
    /// The game has yet to answer this action.
    Answering(Action),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ArenaState {
    seats: Vec<Option<Seat>>,
    games: SavedGames,
}

/// What one action led to.
pub(crate) struct Transition {
    pub worker: usize,
    pub reward: f32,
    pub took_orb: bool,
    pub climbed: bool,
    /// The episode, if this step ended it or it was cut. The seat is then vacant.
    pub ended: Option<Episode>,
}

pub(crate) struct Arena {
    workers: Workers,
    seats: Vec<Option<Seat>>,
    /// [workers, 84, 84, 3] on the device: each worker's last frame, as the policy saw it.
    shown: Option<Tensor>,
}

impl Arena {
    /// Also returns the starts of saved episodes that cannot go on, as with the Unity game.
    pub fn open(session: &Session, saved: Option<ArenaState>) -> Result<(Self, Vec<Start>)> {
        let seats = vec![None; session.settings().shared.env.workers];
        let mut arena = Self { workers: session.launch_workers(seats.len())?, seats, shown: None };
        let mut lost = Vec::new();
        if let Some(ArenaState { seats, games }) = saved {
            if arena.workers.restore(games) {
                arena.seats = seats;
            } else {
                lost.extend(seats.into_iter().flatten().map(|seat| seat.start));
            }
        }
        Ok((arena, lost))
    }

    pub fn state(&self) -> ArenaState {
        ArenaState { seats: self.seats.clone(), games: self.workers.save() }
    }

    /// Starts an episode on each vacant seat for which `next`, given the worker, has one.
    pub fn fill(
        &mut self,
        mut next: impl FnMut(usize) -> Option<(Start, Augmentation)>,
    ) -> Result<()> {
        for (worker, seat) in self.seats.iter_mut().enumerate().filter(|(_, seat)| seat.is_none()) {
            let Some((start, augmentation)) = next(worker) else {
                self.workers.set_idle(worker);
                continue;
            };
            let opening = self.workers.reset(worker, start)?;
            let seat = seat.insert(Seat::new(start, augmentation));
            opening.into_iter().for_each(|observation| seat.begin(observation));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.seats.iter().all(Option::is_none)
    }

    /// The episodes that are being played, as far as they have come.
    pub fn running(&self, update: u64) -> impl Iterator<Item = Episode> {
        let seats = self.seats.iter().enumerate();
        seats.filter_map(move |(worker, seat)| {
            Some(seat.as_ref()?.episode(worker, update, String::new()))
        })
    }

    /// The workers that wait for an action. Every batch here has one entry for each, in this order.
    pub fn ready(&self) -> impl Iterator<Item = usize> {
        let is_ready = |&worker: &usize| self.seats[worker].as_ref().is_some_and(Seat::is_ready);
        (0..self.seats.len()).filter(is_ready)
    }

    pub fn frame(&self, worker: usize) -> Option<&Frame> {
        self.seats[worker].as_ref().map(|seat| &seat.current.frame)
    }

    pub fn floors(&self) -> impl Iterator<Item = u32> {
        self.seats.iter().flatten().filter(|seat| seat.is_ready()).map(|seat| seat.current.floor)
    }

    /// Ends the worker's episode, with `end` as the cause, if it has left the floor it began on.
    pub fn end_if_climbed(&mut self, worker: usize, step: u64, end: &str) -> Option<Episode> {
        let seat = self.seats[worker].take_if(|seat| seat.current.floor > seat.start.floor)?;
        Some(seat.episode(worker, step, end.to_owned()))
    }

    pub fn tower(&self, worker: usize) -> Option<&Tower> {
        self.workers.tower(worker)
    }

    /// Hides what the games show, bars and all, from the next [`Self::look`].
    pub fn blank_frames(&mut self) {
        for seat in self.seats.iter_mut().flatten() {
            (seat.previous, seat.current.frame) = (Frame::black(), Frame::black());
        }
    }

    /// Classifies the new frames into the memories, and returns what the policy is to be shown.
    /// `None` while no worker is ready.
    pub fn look(&mut self, classifier: &Classifier, compute: Compute) -> Option<Sight> {
        let (previous, current) = self.frames_on_device(compute)?;
        let mut seats: Vec<_> =
            self.seats.iter_mut().flatten().filter(|seat| seat.is_ready()).collect();
        let percepts =
            classifier.perceive_as(seats.iter().map(|seat| &seat.current.frame), &current);
        for (seat, percept) in seats.iter_mut().zip(percepts) {
            seat.shown_step = Some(seat.steps);
            if !std::mem::replace(&mut seat.remembered, true) {
                seat.memory.push(seat.cause, &percept);
            }
        }
        Some(Sight::new(&previous, &current, seats.iter().map(|seat| &seat.memory)))
    }

    /// The ready workers' previous and current frames, augmented. A previous frame is seldom sent,
    /// as it was the current one a step ago.
    fn frames_on_device(&mut self, compute: Compute) -> Option<(Tensor, Tensor)> {
        let seated =
            (0i64..).zip(&self.seats).filter_map(|(row, seat)| Some((row, seat.as_ref()?)));
        let ready: Vec<_> = seated.filter(|(_, seat)| seat.is_ready()).collect();
        if ready.is_empty() {
            return None;
        }
        let currents =
            ready.iter().map(|&(row, seat)| (row, &seat.current.frame, seat.augmentation));
        let missing = (ready.iter())
            .filter(|(_, seat)| seat.shown_step.is_none_or(|step| step + 1 != seat.steps))
            .map(|&(row, seat)| (row, &seat.previous, seat.augmentation));
        // All in one call, as its cost on a small batch is mostly that of calling.
        let (rows, frames, augmentations): (Vec<_>, Vec<_>, Vec<_>) =
            currents.chain(missing).collect();
        let sent = augment(compute.upload_frames(frames), &augmentations, compute);
        let [rows, mut sent] = [compute.upload(&rows), sent]
            .map(|all| all.tensor_split_indices([ready.len() as i64], 0));

        let shape = [self.seats.len(), Frame::SIDE, Frame::SIDE, 3].map(|size| size as i64);
        let shown =
            self.shown.get_or_insert_with(|| Tensor::zeros(shape, (Kind::Uint8, compute.device)));
        let previous = shown.index_copy_(0, &rows[1], &sent[1]).index_select(0, &rows[0]);
        let _ = shown.index_copy_(0, &rows[0], &sent[0]);
        Some((previous, sent.swap_remove(0)))
    }

    /// Offers the console the frame of the worker that it is looking at, if any.
    pub fn show(&self, session: &mut Session, judgement: Option<&Judgement>) {
        session.show(|worker| {
            let seat = self.seats.get(worker)?.as_ref()?;
            let entry = self.ready().position(|ready| ready == worker)? as i64;
            let pixels = seat.current.frame.bytes().to_vec();
            let (labels, actions, value) = judgement.map_or_else(Default::default, |judgement| {
                let labels = seat.memory.numbers()[Memory::SIZE - Label::COUNT..].to_vec();
                let actions = download(&judgement.logits.get(entry).softmax(0, Kind::Float));
                (labels, actions, download(&judgement.values.get(entry))[0])
            });
            Some(LiveFrame { time: chrono::Utc::now(), worker, pixels, labels, actions, value })
        });
    }

    /// Plays one action for each ready worker, and waits until some game answers. The answers
    /// may be to earlier actions. There is none where a game only showed its first frame.
    pub fn step(&mut self, actions: &[Action], session: &mut Session) -> Result<Vec<Transition>> {
        session.spent_on("acting");
        let mut orders = vec![None; self.seats.len()];
        for (worker, &action) in self.ready().zip(actions) {
            orders[worker] = Some(action);
        }
        for (seat, order) in self.seats.iter_mut().zip(&orders) {
            if let (Some(seat), &Some(action)) = (seat, order) {
                seat.turn = Turn::Answering(action);
            }
        }
        let mut outcomes = self.workers.step(&orders)?;
        while outcomes.iter().all(Option::is_none) {
            session.pace()?;
            outcomes = self.workers.step(&vec![None; orders.len()])?;
        }
        let accept = |(worker, outcome): (usize, Option<Outcome>)| {
            self.accept(worker, outcome?, session.step())
        };
        let transitions = outcomes.into_iter().enumerate().filter_map(accept).collect();
        session.spent_on("game");
        Ok(transitions)
    }

    fn accept(&mut self, worker: usize, outcome: Outcome, update: u64) -> Option<Transition> {
        let seat = self.seats[worker].as_mut()?;
        let floor_before = seat.current.floor;
        let (reward, took_orb, end) = match (outcome, seat.turn) {
            (Outcome::Began(observation), _) => {
                seat.begin(observation);
                return None;
            }
            (Outcome::Stepped(step), Turn::Answering(action)) => {
                let took_orb = seat.advance(action, step.reward, step.observation);
                (step.reward, took_orb && step.end.is_none(), step.end.map(|end| end.to_string()))
            }
            _ => (0.0, false, Some(Episode::CUT.to_owned())),
        };
        let climbed = seat.current.floor > floor_before;
        let ended = end.map(|end| seat.episode(worker, update, end));
        if ended.is_some() {
            self.seats[worker] = None;
        }
        Some(Transition { worker, reward, took_orb, climbed, ended })
    }
}

impl Seat {
    fn new(start: Start, augmentation: Augmentation) -> Self {
        Self {
            start,
            turn: Turn::Opening,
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
        self.turn == Turn::Ours
    }

    fn begin(&mut self, observation: Observation) {
        (self.previous, self.turn) = (observation.frame.clone(), Turn::Ours);
        self.current = observation;
    }

    /// Returns whether an orb was taken: only that adds time without a change of floor.
    fn advance(&mut self, action: Action, reward: f32, observation: Observation) -> bool {
        let before = std::mem::replace(&mut self.current, observation);
        let took_orb =
            self.current.floor == before.floor && self.current.time_left > before.time_left;
        (self.previous, self.turn) = (before.frame, Turn::Ours);
        (self.cause, self.remembered) = (Some((action, reward)), false);
        self.reward += reward;
        self.steps += 1;
        took_orb
    }

    fn episode(&self, worker: usize, step: u64, end: String) -> Episode {
        let Self { start, reward, steps, .. } = *self;
        let floor = self.current.floor;
        Episode {
            time: chrono::Utc::now(),
            step,
            worker,
            seed: start.seed,
            start_floor: start.floor,
            floor,
            reward,
            steps,
            end,
        }
    }
}

pub(crate) fn draw_start(env: &Env, generator: &mut Generator) -> Start {
    let seed = generator.random_range(env.seeds.clone());
    Start { seed, floor: generator.random_range(env.start_floors.clone()) }
}

/// One policy output for each row of `logits`, drawn by our generator so that it can be resumed.
pub(crate) fn sample_outputs(logits: &Tensor, generator: &mut Generator) -> Vec<usize> {
    let probabilities = download(&logits.softmax(1, Kind::Float));
    let sample = |row: &[f32]| {
        let mut left: f32 = generator.random();
        let passed = row.iter().take_while(|&&probability| {
            left -= probability;
            left >= 0.0
        });
        passed.count().min(Action::POLICY_COUNT - 1)
    };
    probabilities.chunks(Action::POLICY_COUNT).map(sample).collect()
}
