//! How far a job has come, and the rules by which it finishes.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use towerctl_run::{
    checkpoint::Score,
    settings::{Elapsed, Stop},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Finished updates.
    pub step: u64,
    pub frames: u64,
    /// Time spent on those updates, pauses left out.
    pub active: Duration,
    pub completion: Option<f64>,
    /// The best [`Score::merit`] so far, and the active time at which it came.
    pub best: Option<(f64, Duration)>,
    pub tests_since_best: u64,
    /// Names what `best` measures, and says which way is up.
    pub last_score: Option<Score>,
}

impl Progress {
    /// Returns whether `score` is the best so far.
    pub fn note_score(&mut self, score: &Score, tested: bool) -> bool {
        self.last_score = Some(score.clone());
        let improved = self.best.is_none_or(|(merit, _)| score.merit() > merit);
        if improved {
            self.best = Some((score.merit(), self.active));
            self.tests_since_best = 0;
        } else if tested {
            self.tests_since_best += 1;
        }
        improved
    }

    pub fn elapsed(&self) -> Elapsed {
        Elapsed { updates: self.step, time: self.active, tests_since_best: self.tests_since_best }
    }

    pub fn reason_to_finish(&self, stop: &Stop) -> Option<String> {
        if self.completion.is_some_and(|share| share >= 1.0) {
            return Some("nothing is left to do".to_owned());
        }
        stop.reached(self.elapsed()).map(|reached| reached.reason)
    }

    /// From 0 to 1, toward whichever end is nearest.
    pub fn share_done(&self, stop: &Stop) -> Option<f64> {
        let shares = self.completion.into_iter().chain(stop.share_done(self.elapsed()));
        shares.reduce(f64::max).map(|share| share.min(1.0))
    }

    pub fn seconds_left(&self, stop: &Stop) -> Option<f64> {
        let share = self.share_done(stop).filter(|&share| share > 0.0)?;
        Some(self.active.as_secs_f64() * (1.0 - share) / share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patience_counts_tests_since_the_best_loss() {
        let stop = Stop { updates: None, time: None, patience: Some(2) };
        let mut progress = Progress::default();
        let finished = [0.9, 1.0, 0.8, 0.85, 0.8].map(|value| {
            let score = Score { metric: "test_loss".into(), value, higher_is_better: false };
            progress.note_score(&score, true);
            progress.reason_to_finish(&stop).is_some()
        });
        assert_eq!(finished, [false, false, false, false, true]);
    }

    #[test]
    fn the_nearest_end_sets_the_time_left() {
        let stop = Stop { updates: Some(100), time: Some(Duration::from_secs(40)), patience: None };
        let progress =
            Progress { step: 10, active: Duration::from_secs(10), ..Progress::default() };
        assert_eq!(progress.seconds_left(&stop), Some(30.0));
    }
}
