//! Choosing stretches of recordings.

use std::{ops::Range, sync::Arc};

use rand::RngExt;
use towerctl_learn::Generator;
use towerctl_tower::data::Recording;

/// A stretch of one recording.
#[derive(Clone)]
pub(crate) struct Span {
    pub recording: usize,
    pub steps: Range<usize>,
}

/// The number of steps before each recording, and lastly in all.
#[derive(Clone)]
pub(crate) struct Lengths(Arc<[usize]>);

impl Lengths {
    pub fn of(recordings: &[Recording]) -> Self {
        let add = |total: &mut usize, recording: &Recording| {
            *total += recording.actions.len();
            Some(*total)
        };
        Self(std::iter::once(0).chain(recordings.iter().scan(0, add)).collect())
    }

    pub fn steps(&self) -> usize {
        self.0[self.0.len() - 1]
    }

    /// Up to `length` steps, from a recording drawn in proportion to its length.
    pub fn draw(&self, length: usize, rng: &mut Generator) -> Span {
        let (recording, _) = self.locate(rng.random_range(0..self.steps()));
        let available = self.length(recording);
        let start = rng.random_range(0..=available.saturating_sub(length));
        Span { recording, steps: start..available.min(start + length) }
    }

    /// Stretches of up to `length` steps, evenly spread, that hold about `total` steps in all.
    pub fn spread(&self, length: usize, total: usize) -> Vec<Span> {
        let stride = (self.steps() * length).div_ceil(total).max(length);
        let span = |position| {
            let (recording, start) = self.locate(position);
            let available = self.length(recording);
            Span { recording, steps: start..available.min(start + length) }
        };
        (0..self.steps()).step_by(stride).map(span).collect()
    }

    fn length(&self, recording: usize) -> usize {
        self.0[recording + 1] - self.0[recording]
    }

    /// The recording and step at `position` among all steps.
    fn locate(&self, position: usize) -> (usize, usize) {
        let recording = self.0.partition_point(|&before| before <= position) - 1;
        (recording, position - self.0[recording])
    }
}
