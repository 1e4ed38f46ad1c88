//! How long the disk will last.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::DiskView;

const SAMPLE_EVERY: Duration = Duration::from_secs(60);
/// Six hours, so that one save or one deletion does not swing the estimate.
const MAX_SAMPLES: usize = 360;
/// The samples are cut into this many stretches, each with a rate of its own.
const STRETCHES: usize = 5;
/// Half an hour. Less cannot tell a steady rate from a burst.
const MIN_SAMPLES: usize = 31;

#[derive(Default)]
pub struct DiskGauge {
    samples: VecDeque<(Instant, u64)>,
}

impl DiskGauge {
    pub fn read(&mut self, now: Instant, free_bytes: u64) -> DiskView {
        if self.samples.back().is_none_or(|&(last, _)| now - last >= SAMPLE_EVERY) {
            self.samples.push_back((now, free_bytes));
            self.samples.drain(..self.samples.len().saturating_sub(MAX_SAMPLES));
        }
        let days_left = self.bytes_a_day().map(|rate| free_bytes as f64 / rate);
        DiskView { free_bytes, days_left }
    }

    /// The median rate, which no burst sets, or the latest if the filling has slowed since.
    fn bytes_a_day(&self) -> Option<f64> {
        if self.samples.len() < MIN_SAMPLES {
            return None;
        }
        let edge = |stretch: usize| self.samples[stretch * (self.samples.len() - 1) / STRETCHES];
        let mut rates: [f64; STRETCHES] = std::array::from_fn(|stretch| {
            let (start, free_before) = edge(stretch);
            let (end, free_after) = edge(stretch + 1);
            free_before.saturating_sub(free_after) as f64 * 86_400.0 / (end - start).as_secs_f64()
        });
        let latest = rates[STRETCHES - 1];
        rates.sort_by(f64::total_cmp);
        Some(rates[STRETCHES / 2].min(latest)).filter(|&rate| rate > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The forecast after each minute, given the bytes that are free then.
    fn forecasts(free: impl Iterator<Item = u64>) -> Vec<Option<f64>> {
        let mut gauge = DiskGauge::default();
        let start = Instant::now();
        let read = |(minute, free)| gauge.read(start + SAMPLE_EVERY * minute, free).days_left;
        (0..).zip(free).map(read).collect()
    }

    #[test]
    fn days_left_follow_the_steady_rate_whatever_was_written_or_deleted_at_once() {
        let steady = (0..=1000).map(|minute| 15_400 - minute);
        let jolts = |minute| if (700..900).contains(&minute) { 9_000_000 } else { 0 };
        let days = forecasts((0..).zip(steady).map(|(minute, free)| free + jolts(minute)));
        assert_eq!(days[10], None, "too early to say");
        assert!((days[1000].unwrap() - 10.0).abs() < 1e-9, "{:?}", days[1000]);
    }

    #[test]
    fn a_burst_that_has_ended_forecasts_nothing() {
        for minutes in [3, 20] {
            let free = (0..600).map(|minute: u64| 70_000 - 500 * minute.min(minutes));
            assert_eq!(forecasts(free).iter().flatten().count(), 0, "{minutes}");
        }
    }
}
