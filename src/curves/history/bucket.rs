//! A run of consecutive metric lines, summed up so that no extreme and no NaN is lost.

use std::ops::Range;

use strum::{Display, EnumString, VariantArray, VariantNames};

/// What a curve is drawn against.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantArray, VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Axis {
    #[default]
    Frames,
    Updates,
    /// Wall-clock time since the job's first metric.
    Time,
}

/// Where a line lies on every axis.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub step: u64,
    pub frames: f64,
    pub seconds: f64,
}

impl Position {
    pub fn on(&self, axis: Axis) -> f64 {
        match axis {
            Axis::Frames => self.frames,
            Axis::Updates => self.step as f64,
            Axis::Time => self.seconds,
        }
    }
}

/// Some values of one metric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub min: f64,
    pub max: f64,
    sum: f64,
    /// The last finite value, or else NaN.
    pub last: f64,
    pub finite: u32,
    pub non_finite: u32,
}

impl Summary {
    pub const EMPTY: Self = Self {
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
        sum: 0.0,
        last: f64::NAN,
        finite: 0,
        non_finite: 0,
    };

    pub fn is_empty(&self) -> bool {
        self.finite == 0 && self.non_finite == 0
    }

    /// NaN when no value is finite.
    pub fn mean(&self) -> f64 {
        self.sum / f64::from(self.finite)
    }

    /// One value, with a band of `margin` to either side.
    pub fn around(value: f64, margin: f64) -> Self {
        if !value.is_finite() {
            return Self { non_finite: 1, ..Self::EMPTY };
        }
        Self {
            min: value - margin,
            max: value + margin,
            sum: value,
            last: value,
            finite: 1,
            non_finite: 0,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.sum += other.sum;
        self.last = if other.finite > 0 { other.last } else { self.last };
        self.finite += other.finite;
        self.non_finite += other.non_finite;
    }
}

/// One line of the file, with its metrics by number.
pub struct Sample<'a> {
    pub bytes: Range<u64>,
    pub position: Position,
    pub values: &'a [(usize, f64)],
}

#[derive(Clone, Debug)]
pub struct Bucket {
    /// Where its lines are in the file. A roll-back within it makes more than one range.
    pub bytes: Vec<Range<u64>>,
    pub lines: u64,
    pub first: Position,
    pub last: Position,
    /// By metric number.
    summaries: Vec<Summary>,
}

impl Bucket {
    /// Adds `sample` to the last of `buckets`, or to a new one if that holds `full` lines.
    pub fn append(buckets: &mut Vec<Self>, full: u64, sample: &Sample<'_>) {
        if buckets.last().is_none_or(|last| last.lines >= full) {
            let (first, last) = (sample.position, sample.position);
            buckets.push(Self { bytes: Vec::new(), lines: 0, first, last, summaries: Vec::new() });
        }
        let Some(bucket) = buckets.last_mut() else { return };
        bucket.cover(sample.bytes.clone());
        bucket.lines += 1;
        bucket.last = sample.position;
        for &(metric, value) in sample.values {
            bucket.summary_mut(metric).merge(&Summary::around(value, 0.0));
        }
    }

    /// Joins neighbours wherever the result holds at most `full` lines.
    pub fn coarsen(buckets: &mut Vec<Self>, full: u64) {
        buckets.dedup_by(|later, earlier| {
            let fits = earlier.lines + later.lines <= full;
            if fits {
                earlier.merge(later);
            }
            fits
        });
    }

    pub fn summary(&self, metric: usize) -> &Summary {
        self.summaries.get(metric).unwrap_or(&Summary::EMPTY)
    }

    pub fn middle(&self, axis: Axis) -> f64 {
        self.first.on(axis).midpoint(self.last.on(axis))
    }

    fn merge(&mut self, later: &Self) {
        later.bytes.iter().for_each(|bytes| self.cover(bytes.clone()));
        self.lines += later.lines;
        self.last = later.last;
        for (metric, summary) in later.summaries.iter().enumerate() {
            self.summary_mut(metric).merge(summary);
        }
    }

    fn cover(&mut self, bytes: Range<u64>) {
        match self.bytes.last_mut() {
            Some(last) if last.end == bytes.start => last.end = bytes.end,
            _ => self.bytes.push(bytes),
        }
    }

    fn summary_mut(&mut self, metric: usize) -> &mut Summary {
        if self.summaries.len() <= metric {
            self.summaries.resize(metric + 1, Summary::EMPTY);
        }
        &mut self.summaries[metric]
    }
}
