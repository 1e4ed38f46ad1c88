//! A run of one curve's points, summed up so that no extreme and no NaN is lost.

use std::ops::Range;

use serde::{Deserialize, Serialize};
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

/// One point of a curve.
pub struct Sample {
    /// Where its line is in the file.
    pub bytes: Range<u64>,
    pub position: Position,
    pub value: f64,
}

/// Buckets are most of the console's memory, so they hold nothing that can be derived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bucket {
    /// The part of the file that holds its last points, among lines of other curves.
    bytes: Range<u64>,
    /// Few buckets have any.
    cuts: Option<Box<Cuts>>,
    pub first: Position,
    pub last: Position,
    pub summary: Summary,
}

/// Where roll-backs have left abandoned points in and before a bucket.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Cuts {
    /// The bucket's parts before its last. Between two of them lie points that were abandoned.
    earlier_bytes: Vec<Range<u64>>,
    /// Whether abandoned points may lie between the bucket before it and this one.
    follows_cut: bool,
}

impl Bucket {
    pub fn new(sample: &Sample, follows_cut: bool) -> Self {
        Self {
            bytes: sample.bytes.clone(),
            cuts: follows_cut.then(|| Box::new(Cuts { follows_cut, ..Cuts::default() })),
            first: sample.position,
            last: sample.position,
            summary: Summary::around(sample.value, 0.0),
        }
    }

    /// Adds `sample` to the last of `buckets`, or to a new one if that holds `full` points.
    #[inline]
    pub fn append(buckets: &mut Vec<Self>, full: u64, sample: &Sample, follows_cut: bool) {
        match buckets.last_mut().filter(|last| last.points() < full && !follows_cut) {
            Some(last) => {
                last.bytes.end = sample.bytes.end;
                last.last = sample.position;
                last.summary.merge(&Summary::around(sample.value, 0.0));
            }
            None => buckets.push(Self::new(sample, follows_cut)),
        }
    }

    /// Joins neighbours wherever the result holds at most `full` points.
    pub fn coarsen(buckets: &mut Vec<Self>, full: u64) {
        buckets.dedup_by(|later, earlier| {
            let fits = earlier.points() + later.points() <= full;
            if fits {
                earlier.merge(later);
            }
            fits
        });
    }

    pub fn points(&self) -> u64 {
        u64::from(self.summary.finite) + u64::from(self.summary.non_finite)
    }

    pub fn middle(&self, axis: Axis) -> f64 {
        self.first.on(axis).midpoint(self.last.on(axis))
    }

    /// The parts of the file that hold its points, and no others of its curve.
    pub fn parts(&self) -> impl Iterator<Item = Range<u64>> {
        self.cuts.iter().flat_map(|cuts| &cuts.earlier_bytes).chain([&self.bytes]).cloned()
    }

    fn merge(&mut self, later: &Self) {
        let follows_cut = later.cuts.as_ref().is_some_and(|cuts| cuts.follows_cut);
        for (index, part) in later.parts().enumerate() {
            if index == 0 && !follows_cut {
                self.bytes.end = part.end;
            } else {
                let earlier = std::mem::replace(&mut self.bytes, part);
                self.cuts.get_or_insert_default().earlier_bytes.push(earlier);
            }
        }
        self.last = later.last;
        self.summary.merge(&later.summary);
    }
}
