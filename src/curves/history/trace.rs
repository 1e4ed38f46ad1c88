//! One metric reduced to the columns of a picture: a smoothed line within a band of extremes.

use strum::{Display, EnumString, VariantArray, VariantNames};
use towerctl_run::mean_and_error;

use super::bucket::{Axis, Bucket, Summary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// The least interval that holds every finite one of `values`.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let finite = values.into_iter().filter(|value| value.is_finite());
        finite.map(|value| Self { low: value, high: value }).reduce(Self::join)
    }

    /// An interval that holds all of `parts` and has a length, so that it can be a scale.
    pub fn spanning(parts: impl IntoIterator<Item = Self>) -> Self {
        let whole = parts.into_iter().reduce(Self::join).unwrap_or(Self { low: 0.0, high: 1.0 });
        if whole.length() > whole.high.abs() * 1e-12 {
            return whole;
        }
        let room = if whole.high == 0.0 { 1.0 } else { whole.high.abs() / 10.0 };
        Self { low: whole.low - room, high: whole.high + room }
    }

    fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// With a margin at either end.
    #[must_use]
    pub fn padded(self) -> Self {
        Self { low: self.at(-0.05), high: self.at(1.05) }
    }

    pub fn length(self) -> f64 {
        self.high - self.low
    }

    pub fn contains(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// 0 at the low end and 1 at the high end.
    pub fn share(self, value: f64) -> f64 {
        (value - self.low) / self.length()
    }

    pub fn at(self, share: f64) -> f64 {
        self.low + share * self.length()
    }
}

/// The width of the smoothing kernel follows the view, so zooming in reveals detail.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantArray, VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Smoothing {
    Off,
    #[default]
    Light,
    Medium,
    Heavy,
}

impl Smoothing {
    /// The kernel's standard deviation, as a share of the view.
    fn deviation(self) -> f64 {
        match self {
            Self::Off => 0.0,
            Self::Light => 0.008,
            Self::Medium => 0.02,
            Self::Heavy => 0.05,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct View {
    pub axis: Axis,
    pub window: Interval,
    pub columns: usize,
    pub smoothing: Smoothing,
}

/// The values that fall in one column.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub x: f64,
    pub summary: Summary,
    /// NaN where any value is not finite, which leaves a gap in the line.
    pub smoothed: f64,
}

/// Left to right, with the nearest point beyond each edge so that the line can run off the view.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub points: Vec<Point>,
}

impl Trace {
    pub(super) fn of(buckets: &[Bucket], view: &View) -> Self {
        let column = |x: f64| (view.window.share(x) * view.columns as f64).floor();
        let mut points: Vec<Point> = Vec::new();
        for bucket in buckets {
            let x = bucket.middle(view.axis);
            let summary = bucket.summary;
            if x < view.window.low {
                points.clear();
            }
            match points.last_mut() {
                Some(last) if column(last.x) >= column(x) => last.summary.merge(&summary),
                _ => points.push(Point { x, summary, smoothed: f64::NAN }),
            }
            if x > view.window.high {
                break;
            }
        }
        let deviation = view.smoothing.deviation() * view.window.length();
        for segment in points.split_mut(|point| point.summary.non_finite > 0) {
            smooth(segment, deviation);
        }
        Self { points }
    }

    /// The mean of several jobs' lines, within a band of one standard error. Where a job has no
    /// values yet, the mean is over the others.
    pub fn pooled(traces: &[Self]) -> Self {
        let reach = |trace: &&Self| trace.points.last().map_or(f64::MIN, |point| point.x);
        let furthest = traces.iter().max_by(|left, right| reach(left).total_cmp(&reach(right)));
        let pool = |&Point { x, .. }: &Point| {
            let heights: Vec<_> = traces.iter().filter_map(|trace| trace.height_at(x)).collect();
            let (mean, error) = mean_and_error(&heights);
            Point { x, summary: Summary::around(mean, error.unwrap_or(0.0)), smoothed: mean }
        };
        Self { points: furthest.iter().flat_map(|trace| &trace.points).map(pool).collect() }
    }

    /// `None` beyond the line's ends.
    fn height_at(&self, x: f64) -> Option<f64> {
        let index = self.points.partition_point(|point| point.x < x);
        let right = self.points.get(index)?;
        if right.x == x {
            return Some(right.smoothed);
        }
        let left = self.points.get(index.checked_sub(1)?)?;
        let share = Interval { low: left.x, high: right.x }.share(x);
        Some(Interval { low: left.smoothed, high: right.smoothed }.at(share))
    }

    /// The parts of the line between gaps.
    pub fn segments(&self) -> impl Iterator<Item = &[Point]> {
        self.points.split(|point| point.smoothed.is_nan()).filter(|segment| !segment.is_empty())
    }

    pub fn nearest(&self, x: f64) -> Option<&Point> {
        self.points.iter().min_by(|left, right| (left.x - x).abs().total_cmp(&(right.x - x).abs()))
    }
}

/// A centred Gaussian mean, which unlike a running mean does not lag behind the curve.
fn smooth(points: &mut [Point], deviation: f64) {
    for index in 0..points.len() {
        let x = points[index].x;
        let from = points.partition_point(|point| point.x < x - 3.0 * deviation);
        let to = points.partition_point(|point| point.x <= x + 3.0 * deviation);
        let mut sum = 0.0;
        let mut weights = 0.0;
        for near in &points[from..to] {
            let distance = if near.x == x { 0.0 } else { (near.x - x) / deviation };
            let weight = (-distance * distance / 2.0).exp() * f64::from(near.summary.finite);
            sum += weight * near.summary.mean();
            weights += weight;
        }
        points[index].smoothed = sum / weights;
    }
}
