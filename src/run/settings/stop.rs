//! The stop rule: when a job has trained for long enough.

use std::{fmt, time::Duration};

use super::parsers::*;

crate::settings! {
    pub struct Stop {
        /// Finish after this many updates, or none.
        pub updates as "stop.updates": Option<u64> = "none", optional(whole(1..=u64::MAX));
        /// Finish after this much training time, pauses left out, or none.
        pub time as "stop.time": Option<Duration> = "none", optional(duration);
        /// Finish after this many tests in a row without a better test loss, or none.
        pub patience as "stop.patience": Option<u64> = "none", optional(whole(1..=u64::MAX));
    };
}

/// How far a job has come, in the terms of a stop rule.
#[derive(Clone, Copy, Debug, Default)]
pub struct Elapsed {
    pub updates: u64,
    pub time: Duration,
    pub tests_since_best: u64,
}

/// The part of a stop rule that holds.
#[derive(Debug, PartialEq)]
pub struct Reached {
    pub key: &'static str,
    pub reason: String,
}

impl Stop {
    pub const KEYS: [&str; 3] = ["stop.updates", "stop.time", "stop.patience"];

    pub fn reached(&self, elapsed: Elapsed) -> Option<Reached> {
        let Elapsed { updates, time, tests_since_best } = elapsed;
        let (key, reason) = if self.updates.is_some_and(|limit| updates >= limit) {
            ("stop.updates", format!("reached {updates} updates"))
        } else if let Some(limit) = self.time.filter(|&limit| time >= limit) {
            ("stop.time", format!("trained for {}", humantime::format_duration(limit)))
        } else if self.patience.is_some_and(|limit| tests_since_best >= limit) {
            ("stop.patience", format!("the test loss has not improved in {tests_since_best} tests"))
        } else {
            return None;
        };
        Some(Reached { key, reason })
    }

    /// From 0 to 1, toward whichever of the updates and the time runs out first.
    pub fn share_done(&self, elapsed: Elapsed) -> Option<f64> {
        let by_updates = self.updates.map(|limit| elapsed.updates as f64 / limit as f64);
        let by_time = self.time.map(|limit| elapsed.time.div_duration_f64(limit));
        by_updates.into_iter().chain(by_time).reduce(f64::max).map(|share| share.min(1.0))
    }

    pub fn is_empty(&self) -> bool {
        self.updates.is_none() && self.time.is_none() && self.patience.is_none()
    }
}

/// As in `after 50 updates or 2h`.
impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = [
            self.updates.map(|updates| format!("{updates} updates")),
            self.time.map(|time| humantime::format_duration(time).to_string()),
            self.patience.map(|tests| format!("{tests} tests without a better loss")),
        ];
        write!(formatter, "after {}", Vec::from_iter(rules.into_iter().flatten()).join(" or "))
    }
}
