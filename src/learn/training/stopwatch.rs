//! Where the time goes.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

pub(super) struct Stopwatch {
    lap_start: Instant,
    /// Since the last finished update.
    unclaimed: Duration,
    /// Seconds by activity, fading so that the shares follow the recent past.
    recent: BTreeMap<&'static str, f64>,
}

impl Stopwatch {
    const MEMORY_SECONDS: f64 = 60.0;

    pub fn start() -> Self {
        Self { lap_start: Instant::now(), unclaimed: Duration::ZERO, recent: BTreeMap::new() }
    }

    /// Books the time since the last lap to `activity`.
    pub fn lap(&mut self, activity: &'static str) {
        let lap = std::mem::replace(&mut self.lap_start, Instant::now()).elapsed();
        self.unclaimed += lap;
        *self.recent.entry(activity).or_default() += lap.as_secs_f64();
    }

    /// Leaves a pause out of the running lap.
    pub fn skip(&mut self, pause: Duration) {
        self.lap_start += pause;
    }

    /// Time in the update that is under way.
    pub fn elapsed(&self) -> Duration {
        self.unclaimed + self.lap_start.elapsed()
    }

    /// Ends an update, and returns how long it took.
    pub fn claim(&mut self) -> Duration {
        let fade = (-self.unclaimed.as_secs_f64() / Self::MEMORY_SECONDS).exp();
        self.recent.values_mut().for_each(|seconds| *seconds *= fade);
        std::mem::take(&mut self.unclaimed)
    }

    pub fn shares(&self) -> BTreeMap<String, f64> {
        let total = self.recent.values().sum::<f64>().max(f64::MIN_POSITIVE);
        let shares = self.recent.iter().map(|(&name, seconds)| (name.to_owned(), seconds / total));
        shares.collect()
    }
}
