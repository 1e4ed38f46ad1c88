//! What a chart draws of one metric, in the console and in `plot`'s image files alike.

use crate::{Curves, History, Interval, MarkKind, Point, Scale, Trace, View};

/// One job's part of a chart.
pub struct Curve {
    pub live: Trace,
    pub abandoned: Vec<Trace>,
    /// Places along the bottom, least important first.
    pub marks: Vec<(f64, MarkKind)>,
}

impl Curve {
    /// One job's curve, or the mean of several jobs' with its standard error as the band.
    pub fn of(jobs: &[&Curves], metric: &str, view: &View) -> Self {
        if let [job] = jobs {
            return Self::new(job, metric, view);
        }
        let traces: Vec<_> = jobs.iter().map(|job| job.history.trace(metric, view)).collect();
        Self { live: Trace::pooled(&traces), abandoned: Vec::new(), marks: Vec::new() }
    }

    fn new(Curves { history, marks, .. }: &Curves, metric: &str, view: &View) -> Self {
        let placed = marks
            .iter()
            .filter_map(|mark| Some((history.locate(mark.step, view.axis)?, mark.kind)));
        let mut marks: Vec<_> = placed.filter(|&(x, _)| view.window.contains(x)).collect();
        marks.sort_by_key(|&(_, kind)| kind);
        // A tick in every column would say nothing.
        if marks.len() > view.columns / 6 {
            marks.retain(|&(_, kind)| kind != MarkKind::Checkpoint);
        }
        let abandoned = history.abandoned_traces(metric, view).collect();
        Self { live: history.trace(metric, view), abandoned, marks }
    }

    /// The places on `scale` that the curve takes up within `window`.
    pub fn range(&self, window: Interval, scale: Scale, band: bool) -> Option<Interval> {
        let values = |point: &Point| match band {
            true => [point.smoothed, point.summary.min, point.summary.max],
            false => [point.smoothed; 3],
        };
        let traces = [&self.live].into_iter().chain(self.abandoned.iter().filter(|_| band));
        let seen = traces.flat_map(|trace| &trace.points).filter(|point| window.contains(point.x));
        let place = |value| scale.place(value);
        Interval::around(seen.flat_map(values).map(place))
            .or_else(|| Interval::around(self.live.points.iter().flat_map(values).map(place)))
    }
}

/// One job's part of a portrait, as places across and up.
pub struct Orbit(pub Vec<(f64, f64)>);

impl Orbit {
    pub fn new(history: &History, across: &str, up: &str, scale: Scale) -> Self {
        let places = history.path(across, up).into_iter().map(|(x, y)| (x, scale.place(y)));
        Self(places.filter(|(_, y)| y.is_finite()).collect())
    }

    /// What `orbits` take up, across and up.
    pub fn bounds<'a>(orbits: impl Iterator<Item = &'a Self>) -> (Interval, Interval) {
        let (across, up): (Vec<_>, Vec<_>) = orbits.flat_map(|orbit| &orbit.0).copied().unzip();
        (Interval::spanning(Interval::around(across)), Interval::spanning(Interval::around(up)))
    }
}

/// The name under which a job reports `metric` on seeds that its training never sees. Charts of
/// `metric` draw that too.
pub fn held_out(metric: &str) -> String {
    format!("held_out_{metric}")
}
