//! Which tower each take is played on, and which split it goes to.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use towerctl_tower::Start;
use towerctl_tower::data::{Recording, Split};

/// One recording in this many is for testing.
const TEST_SHARE: usize = 10;

pub struct TakeSchedule {
    seeds: RangeInclusive<u32>,
    floor: u32,
    /// Of recordings that start on that floor.
    count_by_seed: HashMap<u32, usize>,
    splits: Vec<Split>,
}

impl TakeSchedule {
    pub fn new(existing: &[Recording], seeds: RangeInclusive<u32>, floor: u32) -> Self {
        let mut takes = Self { seeds, floor, count_by_seed: HashMap::new(), splits: Vec::new() };
        for recording in existing {
            let start = Start { seed: recording.seed, floor: recording.start_floor };
            takes.count(start, recording.split());
        }
        takes
    }

    /// The least-recorded seed, and of those the lowest.
    pub(crate) fn next_start(&self) -> Start {
        let seed = self.seeds.clone().min_by_key(|seed| self.count_by_seed.get(seed));
        Start { seed: seed.unwrap_or_default(), floor: self.floor }
    }

    /// By rule and not by chance, so that a first take can always be trained on.
    pub(crate) fn next_split(&self) -> Split {
        let tests = self.splits.iter().filter(|&&split| split == Split::Test).count();
        let due = self.splits.len() >= tests * TEST_SHARE + TEST_SHARE / 2;
        if due { Split::Test } else { Split::Train }
    }

    pub(crate) fn count(&mut self, start: Start, split: Split) {
        self.splits.push(split);
        if start.floor == self.floor {
            *self.count_by_seed.entry(start.seed).or_default() += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_take_turns_and_every_tenth_take_is_for_testing() {
        let mut takes = TakeSchedule::new(&[], 7..=9, 5);
        takes.count(Start { seed: 7, floor: 5 }, Split::Train);
        takes.count(Start { seed: 8, floor: 0 }, Split::Train);
        let mut seeds = Vec::new();
        let mut tests = Vec::new();
        for number in 2..20 {
            let start = takes.next_start();
            let split = takes.next_split();
            takes.count(start, split);
            seeds.push(start.seed);
            tests.extend((split == Split::Test).then_some(number));
        }
        assert_eq!(seeds[..5], [8, 9, 7, 8, 9]);
        assert_eq!(tests, [5, 15]);
    }
}
