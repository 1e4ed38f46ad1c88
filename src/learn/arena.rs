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
    augmentation: Augmentation,
    previous: Frame,
    current: Observation,
    /// The action that led to the current frame, and its reward.
    cause: Option<(Action, f32)>,
    memory: Memory,
    /// Whether the memory has its row for the current frame.
    remembered: bool,
    reward: f32,
    steps: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ArenaState {
    seats: Vec<Option<Seat>>,
    games: SavedGames,
}

/// What one action led to.
pub(crate) struct Transition {
    pub reward: f32,
    pub took_orb: bool,
    /// The episode, if this step ended it or it was cut. The seat is then vacant.
    pub ended: Option<Episode>,
}

pub(crate) struct Arena {
    workers: Workers,
    seats: Vec<Option<Seat>>,
}

impl Arena {
    /// Also returns the starts of saved episodes that cannot go on, as with the Unity game.
    pub fn open(session: &Session, saved: Option<ArenaState>) -> Result<(Self, Vec<Start>)> {
        let seats = vec![None; session.settings().shared.env.workers];
        let mut arena = Self { workers: session.launch_workers()?, seats };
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

    /// Starts an episode on each vacant seat for which `next` has one.
    pub fn fill(&mut self, mut next: impl FnMut() -> Option<(Start, Augmentation)>) -> Result<()> {
        for (worker, seat) in self.seats.iter_mut().enumerate().filter(|(_, seat)| seat.is_none()) {
            let Some((start, augmentation)) = next() else { break };
            let current = self.workers.reset(worker, start)?;
            let (previous, memory) = (current.frame.clone(), Memory::default());
            *seat = Some(Seat {
                start,
                augmentation,
                previous,
                current,
                cause: None,
                memory,
                remembered: false,
                reward: 0.0,
                steps: 0,
            });
        }
        Ok(())
    }

    /// The workers that are in an episode. Every batch here has one entry for each, in this order.
    pub fn playing(&self) -> impl Iterator<Item = usize> {
        self.seats.iter().enumerate().filter_map(|(worker, seat)| seat.as_ref().map(|_| worker))
    }

    pub fn floors(&self) -> impl Iterator<Item = u32> {
        self.seats.iter().flatten().map(|seat| seat.current.floor)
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
    pub fn look(&mut self, classifier: &Classifier, compute: Compute) -> Sight {
        let mut seats: Vec<_> = self.seats.iter_mut().flatten().collect();
        let augmentations: Vec<_> = seats.iter().map(|seat| seat.augmentation).collect();
        let pixels = |frame: fn(&Seat) -> &Frame| {
            augment(
                compute.upload_frames(seats.iter().map(|seat| frame(seat))),
                &augmentations,
                compute,
            )
        };
        let (previous, current) =
            (pixels(|seat| &seat.previous), pixels(|seat| &seat.current.frame));
        let percepts =
            classifier.perceive_as(seats.iter().map(|seat| &seat.current.frame), &current);
        for (seat, percept) in seats.iter_mut().zip(percepts) {
            if !std::mem::replace(&mut seat.remembered, true) {
                seat.memory.push(seat.cause, &percept);
            }
        }
        Sight::new(&previous, &current, seats.iter().map(|seat| &seat.memory))
    }

    /// Offers the console the frame of the worker that it is looking at, if any.
    pub fn show(&self, session: &mut Session, judgement: Option<&Judgement>) {
        session.show(|worker| {
            let seat = self.seats.get(worker)?.as_ref()?;
            let entry = self.playing().position(|playing| playing == worker)? as i64;
            let pixels = seat.current.frame.bytes().to_vec();
            let (labels, actions, value) = judgement.map_or_else(Default::default, |judgement| {
                let labels = seat.memory.numbers()[Memory::SIZE - Label::COUNT..].to_vec();
                let actions = download(&judgement.logits.get(entry).softmax(0, Kind::Float));
                (labels, actions, download(&judgement.values.get(entry))[0])
            });
            Some(LiveFrame { time: chrono::Utc::now(), worker, pixels, labels, actions, value })
        });
    }

    pub fn step(&mut self, actions: &[Action], session: &mut Session) -> Result<Vec<Transition>> {
        session.spent_on("acting");
        let mut orders = vec![None; self.seats.len()];
        for (worker, &action) in self.playing().zip(actions) {
            orders[worker] = Some(action);
        }
        let outcomes = self.workers.step(&orders)?;

        let mut transitions = Vec::new();
        for (worker, (order, outcome)) in orders.into_iter().zip(outcomes).enumerate() {
            let (Some(seat), Some(action), Some(outcome)) =
                (&mut self.seats[worker], order, outcome)
            else {
                continue;
            };
            let (reward, took_orb, end) = match outcome {
                Outcome::Cut => (0.0, false, Some(Episode::CUT.to_owned())),
                Outcome::Stepped(step) => {
                    let took_orb = seat.advance(action, step.reward, step.observation);
                    (
                        step.reward,
                        took_orb && step.end.is_none(),
                        step.end.map(|end| end.to_string()),
                    )
                }
            };
            let ended = end.map(|end| seat.episode(worker, session.step(), end));
            if ended.is_some() {
                self.seats[worker] = None;
            }
            transitions.push(Transition { reward, took_orb, ended });
        }
        session.spent_on("game");
        Ok(transitions)
    }
}

impl Seat {
    /// Returns whether an orb was taken: only that adds time without a change of floor.
    fn advance(&mut self, action: Action, reward: f32, observation: Observation) -> bool {
        let before = std::mem::replace(&mut self.current, observation);
        let took_orb =
            self.current.floor == before.floor && self.current.time_left > before.time_left;
        self.previous = before.frame;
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
