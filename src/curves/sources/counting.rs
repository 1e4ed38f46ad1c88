//! From the counters on a line or in a row to its step.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::vocabulary::Counter;

/// The starts of earlier epochs are forgotten.
const MAX_EPOCHS: usize = 4096;

/// A counter as the program gave it, such as `Step [100/600]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    pub counter: Counter,
    pub is_plural: bool,
    pub value: u64,
    pub total: Option<u64>,
}

impl Count {
    pub fn new(counter: Counter, value: u64, total: Option<u64>) -> Self {
        Self { counter, is_plural: false, value, total }
    }

    /// The one that says best how far the program is, and the epoch if that is another.
    pub fn finest(counts: &[Self]) -> Option<(Self, Option<u64>)> {
        // In `episode 7, steps 200` the steps are its length.
        let rank =
            |count: &&Self| (count.counter == Counter::Total || !count.is_plural, count.counter);
        let finest = *counts.iter().rev().max_by_key(rank)?;
        let epoch = counts.iter().find(|count| count.counter == Counter::Epoch);
        Some((finest, epoch.filter(|_| finest.counter == Counter::Step).map(|epoch| epoch.value)))
    }
}

/// Turns a count that starts again with each epoch into one that goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Laps {
    /// The steps of the laps before the present one.
    base: u64,
    /// `base` from each epoch on, for a program that goes back to one.
    bases: BTreeMap<u64, u64>,
    epoch: Option<u64>,
    count: u64,
    total: Option<u64>,
    /// Whether the last count was given in this launch.
    is_current: bool,
}

impl Laps {
    pub fn restart(&mut self) {
        self.is_current = false;
    }

    /// The step of a count on a line. One that falls within its epoch is a roll-back.
    pub fn place(&mut self, epoch: Option<u64>, count: Count) -> u64 {
        let is_later = self.epoch.is_some() && epoch > self.epoch;
        self.advance(epoch, count, is_later && count.value <= self.count)
    }

    /// The step of a progress bar. While its program runs, a bar that falls is the next one.
    pub fn place_bar(&mut self, epoch: Option<u64>, count: Count) -> u64 {
        let is_later = self.epoch.is_some() && epoch > self.epoch;
        let has_fallen = count.value < self.count;
        self.advance(epoch, count, has_fallen && (is_later || self.is_current))
    }

    fn advance(&mut self, epoch: Option<u64>, count: Count, is_new_lap: bool) -> u64 {
        if is_new_lap {
            let length = self.total.unwrap_or(self.count + u64::from(count.value == 0));
            self.base = self.base.saturating_add(length.max(self.count));
        } else if epoch < self.epoch || (!self.is_current && epoch == self.epoch) {
            let earlier = epoch.and_then(|epoch| self.bases.range(..=epoch).next_back());
            self.base = earlier.map_or(0, |(_, &base)| base);
        }
        if let Some(new) = epoch.filter(|_| epoch > self.epoch && self.base > 0) {
            self.bases.insert(new, self.base);
            if self.bases.len() > MAX_EPOCHS {
                self.bases.pop_first();
            }
        }
        self.epoch = epoch;
        self.count = count.value;
        self.total = count.total;
        self.is_current = true;
        self.base.saturating_add(count.value)
    }
}
