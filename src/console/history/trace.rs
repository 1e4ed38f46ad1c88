//! One metric reduced to the columns of a picture: a smoothed line within a band of extremes.

use strum::{Display, EnumString, VariantArray, VariantNames};

use super::slice::{Axis, Slice, Summary};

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
    pub(super) fn of(slices: &[Slice], metric: usize, view: &View) -> Self {
        let column = |x: f64| (view.window.share(x) * view.columns as f64).floor();
        let mut points: Vec<Point> = Vec::new();
        for slice in slices.iter().filter(|slice| !slice.summary(metric).is_empty()) {
            let (x, summary) = (slice.middle(view.axis), *slice.summary(metric));
            if x < view.window.low {
                points.clear();
            }
            match points.last_mut() {
                Some(last) if column(last.x) >= column(x) => last.summary.absorb(&summary),
                _ => points.push(Point { x, summary, smoothed: f64::NAN }),
            }
            if x > view.window.high {
                break;
            }
        }
        let deviation = view.smoothing.deviation() * view.window.length();
        for stretch in points.split_mut(|point| point.summary.non_finite > 0) {
            smooth(stretch, deviation);
        }
        Self { points }
    }

    /// The parts of the line between gaps.
    pub fn stretches(&self) -> impl Iterator<Item = &[Point]> {
        self.points.split(|point| point.smoothed.is_nan()).filter(|stretch| !stretch.is_empty())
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
        let (mut sum, mut weights) = (0.0, 0.0);
        for near in &points[from..to] {
            let distance = if near.x == x { 0.0 } else { (near.x - x) / deviation };
            let weight = (-distance * distance / 2.0).exp() * f64::from(near.summary.finite);
            sum += weight * near.summary.mean();
            weights += weight;
        }
        points[index].smoothed = sum / weights;
    }
}
