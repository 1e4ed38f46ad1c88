//! The step, the latest values and the headline of a program that writes no status itself.

use std::{cmp::Reverse, io, path::Path};

use towerctl_run::{Marker, MetricLine, Number, Source, Status};

use crate::{
    live_lines,
    per_curve::PerCurve,
    track::{Effect, Track},
    vocabulary::{interest, is_held_out, is_result},
};

const FEATURED_METRICS: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Latest {
    curves: PerCurve<LastPoint>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LastPoint {
    pub track: Track,
    pub value: f64,
}

impl LastPoint {
    /// Whether the point counts.
    #[inline]
    pub fn take(&mut self, source: Source, step: u64, value: f64) -> bool {
        let counts = self.track.take(source, step) != Effect::Ignored;
        if counts {
            self.value = value;
        }
        counts
    }
}

impl Latest {
    /// From the whole file. Unlike [`Self::take`], it sees past a [`Marker::Resumed`].
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut latest = Self::default();
        live_lines(path, |mut line| {
            latest.take(&mut line);
            io::Result::Ok(())
        })?;
        Ok(latest)
    }

    pub(crate) fn of<'a>(points: impl Iterator<Item = (&'a String, LastPoint)>) -> Self {
        let mut curves = PerCurve::default();
        for (name, point) in points.filter(|(_, point)| point.track.source.is_some()) {
            curves.number(name, || point);
        }
        Self { curves }
    }

    /// Takes in the next line, and leaves it the values that count.
    pub fn take(&mut self, line: &mut MetricLine) {
        let MetricLine { step, source, marker, .. } = *line;
        if let Some(marker) = marker {
            self.mark(marker, step);
        }
        line.values.retain(|(name, value)| {
            self.curves.entry(name).is_none_or(|last| last.take(source, step, *value))
        });
    }

    pub fn mark(&mut self, marker: Marker, step: u64) {
        for last in &mut self.curves.items {
            last.track.mark(marker, step);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.curves.items.is_empty()
    }

    pub fn is_only_printed(&self) -> bool {
        self.curves.items.iter().all(|last| last.track.source == Some(Source::Text))
    }

    /// The furthest step of training since the program last started. Validation may count on its
    /// own, so it is asked only where there is nothing else.
    pub fn step_of_launch(&self) -> Option<u64> {
        self.furthest(|track| !track.is_stale)
    }

    /// Sets the step, the metrics and the featured ones. `headline` is the user's choice.
    pub fn describe(&self, status: &mut Status, headline: Option<&str>) {
        status.step = self.step_of_launch().or_else(|| self.furthest(|_| true)).unwrap_or(0);
        status.metrics =
            self.curves.iter().map(|(name, last)| (name.clone(), Number(last.value))).collect();
        let mut ranked: Vec<_> = self.curves.iter().collect();
        ranked.sort_by_cached_key(|(name, last)| {
            let is_printed = last.track.source == Some(Source::Text);
            let interest = interest(name);
            (Some(name.as_str()) != headline, interest == 0, is_printed, Reverse(interest))
        });
        status.featured = ranked.iter().take(FEATURED_METRICS).map(|it| it.0.clone()).collect();
    }

    fn furthest(&self, counts: impl Fn(&Track) -> bool) -> Option<u64> {
        let curves = self.curves.iter().filter(|(_, last)| counts(&last.track));
        // A program's own files know its step better than its bar does.
        let key = |(name, last): (&String, &LastPoint)| {
            let is_printed = last.track.source == Some(Source::Text);
            (
                interest(name) > 0,
                !is_held_out(name),
                !is_printed && is_result(name),
                last.track.step,
            )
        };
        curves.map(key).max().map(|(.., step)| step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status_of(lines: &[(u64, &'static str)]) -> Status {
        let mut latest = Latest::default();
        for &(step, name) in lines {
            latest.take(&mut MetricLine::now(step, vec![(name.into(), 1.0)]));
        }
        let mut status = Status::default();
        latest.describe(&mut status, None);
        status
    }

    #[test]
    fn the_step_is_that_of_training_whatever_validation_counts() {
        assert_eq!(status_of(&[(400, "train_loss"), (2, "val_loss")]).step, 400);
        assert_eq!(status_of(&[(2, "train"), (900, "val")]).step, 2);
        assert_eq!(status_of(&[(7, "test")]).step, 7);
    }

    #[test]
    fn the_headline_is_what_a_person_would_pick() {
        for (names, expected) in [
            ("time/fps rollout/ep_len_mean train/loss rollout/ep_rew_mean", "rollout/ep_rew_mean"),
            ("charts/SPS losses/value_loss charts/episodic_return", "charts/episodic_return"),
            ("hp_metric epoch train_loss val_loss", "val_loss"),
            ("lr train_acc val_loss val_acc", "val_acc"),
            ("grad_norm learning_rate value_loss loss", "loss"),
            ("reward_std reward_loss rank1/reward reward", "reward"),
            ("entropy start floor gained", "gained"),
            ("acc val/mAP", "val/mAP"),
            ("lr x", "x"),
        ] {
            let lines: Vec<_> = names.split(' ').map(|name| (1, name)).collect();
            assert_eq!(status_of(&lines).featured[0], expected);
        }
    }
}
