//! How long the disk will last.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::DiskView;

const SAMPLE_EVERY: Duration = Duration::from_secs(60);
/// Six hours, so that one save or one deletion does not swing the estimate.
const MAX_SAMPLES: usize = 360;
const MIN_SPAN: Duration = Duration::from_secs(300);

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
        let (then, free_then) = self.samples[0];
        let (days, used) =
            ((now - then).as_secs_f64() / 86_400.0, free_then.saturating_sub(free_bytes));
        let is_known = now - then >= MIN_SPAN && used > 0;
        DiskView { free_bytes, days_left: is_known.then(|| days * free_bytes as f64 / used as f64) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_left_follow_the_rate_of_the_last_hours() {
        let (mut gauge, start) = (DiskGauge::default(), Instant::now());
        let mut read = |minute: u64, free| gauge.read(start + SAMPLE_EVERY * minute as u32, free);
        assert_eq!(read(0, 9_000_000).days_left, None);
        assert_eq!(read(1, 20_000).days_left, None, "too early to say");
        let last = (2..=1000).map(|minute| read(minute, 15_400 - minute)).last().unwrap();
        assert!((last.days_left.unwrap() - 10.0).abs() < 1e-9, "{last:?}");
        assert_eq!(read(1001, 50_000).days_left, None, "it is not filling");
    }
}
