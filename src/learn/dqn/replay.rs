//! The replay buffer, with the priorities of Schaul et al. (2016).
//!
//! It keeps whole episodes, so each observation is stored once however many steps and histories
//! it is part of. Copies share their episodes, which makes a snapshot cheap.

use std::{collections::VecDeque, sync::Arc};

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Observation, Step, sum_tree::SumTree};
use crate::Generator;

/// A priority is (|error| + `epsilon`) to the power `alpha`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Priorities {
    pub alpha: f64,
    pub epsilon: f64,
}

/// A single step is drawn with those after it, as one long step (Sutton, 1988).
#[derive(Clone, Copy)]
pub(super) struct MultiStep {
    pub steps: usize,
    pub discount: f32,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredEpisode {
    /// One more than there are moves.
    observations: Vec<Observation>,
    /// Each action with its reward.
    moves: Vec<(usize, f32)>,
    terminal: bool,
}

/// What can be drawn: a step, or a whole episode if there are traces.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Entry {
    episode: u64,
    step: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Replay {
    capacity: usize,
    /// The longest stretch of an episode to draw. `None` draws single steps.
    trace: Option<usize>,
    priorities: Option<Priorities>,
    /// Oldest first, numbered from `first_episode`.
    episodes: VecDeque<Arc<StoredEpisode>>,
    first_episode: u64,
    is_open: bool,
    /// A ring, whose oldest is at `cursor` once it is full.
    slots: Vec<Entry>,
    cursor: usize,
    tree: SumTree,
    highest_priority: f64,
}

/// Time runs along the first axis: entry `t * size + i` is step `t` of draw `i`.
pub struct Batch<'a> {
    pub size: usize,
    /// For one time more than there are steps, each with its history, oldest first.
    pub observations: Vec<&'a Observation>,
    /// For those times too. An episode's start has none.
    pub last_actions: Vec<Option<usize>>,
    pub actions: Vec<i64>,
    pub rewards: Vec<f32>,
    /// 0 where the step ended its episode, and else 1. A long step has the discount of all but its
    /// last part here.
    pub continues: Vec<f32>,
    /// Each step's share of the loss. 0 pads a stretch that has ended.
    pub weights: Vec<f32>,
    pub slots: Vec<usize>,
}

impl Replay {
    pub fn new(capacity: usize, trace: Option<usize>, priorities: Option<Priorities>) -> Self {
        Self {
            capacity,
            trace,
            priorities,
            episodes: VecDeque::new(),
            first_episode: 0,
            is_open: false,
            slots: Vec::new(),
            cursor: 0,
            tree: SumTree::zeros(capacity),
            highest_priority: 1.0,
        }
    }

    /// How many steps can be drawn, or how many episodes if there are traces.
    pub fn stock(&self) -> usize {
        self.slots.len()
    }

    /// The latest observation of the episode that is under way, and how many steps it has had.
    pub fn present(&self) -> Option<(&Observation, usize)> {
        let episode = self.episodes.back().filter(|_| self.is_open)?;
        Some((episode.observations.last()?, episode.moves.len()))
    }

    pub fn begin(&mut self, first: Observation) {
        self.close();
        let episode =
            StoredEpisode { observations: vec![first], moves: Vec::new(), terminal: false };
        self.episodes.push_back(episode.into());
        self.is_open = true;
    }

    /// Adds to the episode that is under way.
    pub fn record(&mut self, action: usize, step: Step) {
        let Some(episode) = self.episodes.back_mut().map(Arc::make_mut) else { return };
        let index = episode.moves.len();
        episode.moves.push((action, step.reward as f32));
        episode.observations.push(step.observation);
        episode.terminal = step.terminal;
        if self.trace.is_none() {
            self.offer(index);
        }
        if step.terminal {
            self.close();
        }
    }

    /// Ends the episode that is under way. Unless its last step was terminal, that bootstraps.
    pub fn close(&mut self) {
        let has_moves = self.present().is_some_and(|(_, steps)| steps > 0);
        if has_moves && self.trace.is_some() {
            self.offer(0);
        }
        self.is_open = false;
    }

    /// `size` different draws, which must be in stock. `beta` is the power of the importance
    /// weights.
    pub fn sample(
        &mut self,
        size: usize,
        history: usize,
        beta: f64,
        rng: &mut Generator,
    ) -> Batch<'_> {
        self.sample_long(size, history, beta, MultiStep { steps: 1, discount: 1.0 }, rng)
    }

    pub(super) fn sample_long(
        &mut self,
        size: usize,
        history: usize,
        beta: f64,
        multi_step: MultiStep,
        rng: &mut Generator,
    ) -> Batch<'_> {
        let stride = if self.trace.is_some() { 1 } else { multi_step.steps };
        let slots = self.draw(size, rng);
        let importance: Vec<_> = slots.iter().map(|&slot| self.importance(slot, beta)).collect();
        let trace = self.trace.unwrap_or(1);
        let scale = importance.iter().copied().fold(0.0, f64::max) * (size * trace) as f64;
        let stretch = |&slot: &usize| {
            let Entry { episode, step } = self.slots[slot];
            let episode = &*self.episodes[(episode - self.first_episode) as usize];
            let length = trace.min(episode.moves.len());
            let anywhere = || rng.random_range(0..=episode.moves.len() - length);
            let start = self.trace.is_some().then(anywhere).unwrap_or(step);
            (episode, start, length)
        };
        let stretches: Vec<_> = slots.iter().map(stretch).collect();
        let longest = stretches.iter().map(|&(.., length)| length).max().unwrap_or(0);

        let entries = (longest + 1) * size;
        let mut batch = Batch {
            size,
            observations: Vec::with_capacity(entries * history),
            last_actions: Vec::with_capacity(entries),
            actions: Vec::with_capacity(entries),
            rewards: Vec::with_capacity(entries),
            continues: Vec::with_capacity(entries),
            weights: Vec::with_capacity(entries),
            slots,
        };
        for time in 0..=longest {
            for (&(episode, start, length), importance) in stretches.iter().zip(&importance) {
                let now = (start + stride * time.min(length)).min(episode.moves.len());
                let seen = |age| &episode.observations[now.saturating_sub(age)];
                batch.observations.extend((0..history).rev().map(seen));
                batch.last_actions.push(now.checked_sub(1).map(|before| episode.moves[before].0));
                if time < longest {
                    let end = (now + stride).min(episode.moves.len());
                    let moves = &episode.moves[now..end];
                    let add = |later, &(_, reward): &(_, f32)| reward + multi_step.discount * later;
                    let ends = episode.terminal && end == episode.moves.len();
                    let within = multi_step.discount.powi(moves.len().saturating_sub(1) as i32);
                    batch.actions.push(moves.first().map_or(0, |&(action, _)| action as i64));
                    batch.rewards.push(moves.iter().rev().fold(0.0, add));
                    batch.continues.push(f32::from(!ends) * within);
                    batch.weights.push(f32::from(time < length) * (importance / scale) as f32);
                }
            }
        }
        batch
    }

    /// Gives each slot the priority of its error.
    pub fn refresh(&mut self, errors: impl IntoIterator<Item = (usize, f64)>) {
        let Some(Priorities { alpha, epsilon }) = self.priorities else { return };
        // A diverged network is the guards' business, and must not spoil the tree first.
        for (slot, error) in errors.into_iter().filter(|(_, error)| error.is_finite()) {
            let priority = (error.abs() + epsilon).powf(alpha);
            self.highest_priority = self.highest_priority.max(priority);
            self.tree.set(slot, priority);
        }
    }

    /// Makes a step of the newest episode available, and forgets what that displaces.
    fn offer(&mut self, step: usize) {
        let slot = Entry { episode: self.first_episode + self.episodes.len() as u64 - 1, step };
        match self.slots.get_mut(self.cursor) {
            Some(oldest) => *oldest = slot,
            None => self.slots.push(slot),
        }
        self.tree.set(self.cursor, self.highest_priority);
        self.cursor = (self.cursor + 1) % self.capacity;
        let oldest = self.slots[self.cursor % self.slots.len()].episode;
        self.episodes.drain(..(oldest - self.first_episode) as usize);
        self.first_episode = oldest;
    }

    /// Without replacement: each is taken out of the tree until all are drawn.
    fn draw(&mut self, size: usize, rng: &mut Generator) -> Vec<usize> {
        if self.priorities.is_none() {
            return rand::seq::index::sample(rng, self.slots.len(), size).into_vec();
        }
        let take = |_| {
            let slot = self.tree.find(rng.random());
            let priority = self.tree.get(slot);
            self.tree.set(slot, 0.0);
            (slot, priority)
        };
        let taken: Vec<_> = (0..size).map(take).collect();
        taken.iter().for_each(|&(slot, priority)| self.tree.set(slot, priority));
        taken.into_iter().map(|(slot, _)| slot).collect()
    }

    fn probability(&self, slot: usize) -> f64 {
        self.tree.get(slot) / self.tree.total()
    }

    fn importance(&self, slot: usize, beta: f64) -> f64 {
        match self.priorities {
            Some(_) => (self.stock() as f64 * self.probability(slot)).powf(-beta),
            None => 1.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream;

    /// Observation and reward are both the step's number, counted on from `first`.
    fn play(replay: &mut Replay, first: u8, steps: u8, terminal: bool) {
        replay.begin([f32::from(first)].into());
        for number in first + 1..=first + steps {
            let observation = [number.into()].into();
            let terminal = terminal && number == first + steps;
            replay.record(0, Step { observation, reward: number.into(), terminal });
        }
        replay.close();
    }

    fn seen(batch: &Batch) -> Vec<f32> {
        let number = |observation: &&Observation| match observation {
            Observation::Numbers(numbers) => numbers[0],
            Observation::Pixels(_) => panic!("pixels"),
        };
        batch.observations.iter().map(number).collect()
    }

    #[test]
    fn priorities_give_the_reference_probabilities_and_weights() {
        let mut replay = Replay::new(4, None, Some(Priorities { alpha: 0.6, epsilon: 1e-3 }));
        play(&mut replay, 0, 4, true);
        replay.refresh([0.0, -0.5, 1.0, 2.0].into_iter().enumerate());
        let expected = [
            (0.004963, 4.795839),
            (0.206862, 1.078707),
            (0.313357, 0.913609),
            (0.474818, 0.773687),
        ];
        for (slot, (probability, weight)) in expected.into_iter().enumerate() {
            assert!((replay.probability(slot) - probability).abs() < 1e-6);
            assert!((replay.importance(slot, 0.4) - weight).abs() < 1e-6);
        }

        let batch = replay.sample(4, 1, 0.4, &mut stream(0, 0));
        for (&slot, &weight) in batch.slots.iter().zip(&batch.weights) {
            assert!((f64::from(weight) * 4.0 - expected[slot].1 / expected[0].1).abs() < 1e-6);
        }
        assert_eq!(std::collections::BTreeSet::from_iter(batch.slots).len(), 4);
    }

    #[test]
    fn the_ring_forgets_old_episodes_and_a_time_out_bootstraps() {
        let mut replay = Replay::new(2, None, None);
        play(&mut replay, 0, 5, true);
        play(&mut replay, 10, 1, true);
        play(&mut replay, 20, 1, false);
        assert_eq!(replay.episodes.len(), 2);

        let batch = replay.sample(2, 1, 1.0, &mut stream(0, 0));
        let mut steps: Vec<_> = batch.rewards.into_iter().zip(batch.continues).collect();
        steps.sort_by(|left, right| left.0.total_cmp(&right.0));
        assert_eq!(steps, [(11.0, 0.0), (21.0, 1.0)]);
    }

    #[test]
    fn a_trace_starts_anywhere_in_its_episode_with_its_history() {
        let mut replay = Replay::new(1, Some(2), None);
        let mut rng = stream(0, 0);
        play(&mut replay, 0, 3, false);
        let traces = Vec::from_iter((0..20).map(|_| seen(&replay.sample(1, 2, 1.0, &mut rng))));
        let [early, late] =
            [vec![0.0, 0.0, 0.0, 1.0, 1.0, 2.0], vec![0.0, 1.0, 1.0, 2.0, 2.0, 3.0]];
        assert!(traces.contains(&early) && traces.contains(&late));
        assert!(traces.iter().all(|trace| [&early, &late].contains(&trace)));
    }

    #[test]
    fn a_long_step_adds_up_rewards_until_its_episode_ends() {
        for (terminal, at_the_end) in [(true, [0.0, 0.0]), (false, [0.5, 1.0])] {
            let mut replay = Replay::new(3, None, None);
            play(&mut replay, 0, 3, terminal);
            let multi_step = MultiStep { steps: 2, discount: 0.5 };
            let batch = replay.sample_long(3, 1, 1.0, multi_step, &mut stream(0, 0));
            let expected = [[2.0, 2.0, 0.5], [3.0, 3.5, at_the_end[0]], [3.0, 3.0, at_the_end[1]]];
            for (draw, &slot) in batch.slots.iter().enumerate() {
                let next = seen(&batch)[3 + draw];
                assert_eq!([next, batch.rewards[draw], batch.continues[draw]], expected[slot]);
            }
        }
    }

    #[test]
    fn each_time_comes_with_the_action_that_led_to_it() {
        let mut replay = Replay::new(1, Some(3), None);
        replay.begin([0.0].into());
        for action in [2, 0, 1] {
            replay.record(action, Step { observation: [0.0].into(), reward: 0.0, terminal: false });
        }
        replay.close();
        let batch = replay.sample(1, 1, 1.0, &mut stream(0, 0));
        assert_eq!(batch.last_actions, [None, Some(2), Some(0), Some(1)]);
    }

    #[test]
    fn padding_has_no_weight() {
        let mut replay = Replay::new(2, Some(4), None);
        play(&mut replay, 0, 1, true);
        play(&mut replay, 10, 3, true);
        let batch = replay.sample(2, 1, 1.0, &mut stream(0, 0));
        assert_eq!((batch.weights.len(), batch.weights.iter().sum::<f32>()), (6, 4.0 / 8.0));
    }
}
