//! A chart: smoothed lines over dim bands, with axes, marks, gaps for NaN and a cursor.

use ratatui::{buffer::Buffer, layout::Rect, style::Style, widgets::Widget};

use super::{
    Scale,
    axes::Axes,
    dots::{Dots, Layer, Pen},
    ticks_on,
};
use crate::{
    history::{Axis, History, Interval, MarkKind, Marks, Point, Trace, View},
    theme,
};

/// One job's part of a chart. `plot` draws the same into image files.
pub struct Curve {
    pub live: Trace,
    pub abandoned: Vec<Trace>,
    /// Places along the bottom, least important first.
    pub marks: Vec<(f64, MarkKind)>,
}

impl Curve {
    /// One job's curve, or the mean of several jobs' with its standard error as the band.
    pub fn of(jobs: &[(&History, &Marks)], metric: &str, view: &View) -> Self {
        if let [(history, marks)] = jobs {
            return Self::new(history, marks, metric, view);
        }
        let traces: Vec<_> = jobs.iter().map(|(history, _)| history.trace(metric, view)).collect();
        Self { live: Trace::pooled(&traces), abandoned: Vec::new(), marks: Vec::new() }
    }

    fn new(history: &History, marks: &Marks, metric: &str, view: &View) -> Self {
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

pub struct Chart<'a> {
    /// The last is drawn on top, and has its marks shown.
    pub curves: &'a [(Curve, Style)],
    pub axis: Axis,
    pub window: Interval,
    pub scale: Scale,
    pub band: bool,
    pub cursor: Option<f64>,
}

impl Chart<'_> {
    /// About how many columns of dots a chart has in `area`.
    pub fn columns(area: Rect) -> usize {
        2 * usize::from(area.width.saturating_sub(8).max(1))
    }

    pub fn symbol(kind: MarkKind) -> (&'static str, Style) {
        match kind {
            MarkKind::Checkpoint => ("┴", theme::DIM),
            MarkKind::Best => ("B", theme::GOOD),
            MarkKind::Adjusted => ("A", theme::WARNING),
            MarkKind::Resumed => ("R", theme::WARNING),
        }
    }

    fn draw_curve(&self, curve: &Curve, style: Style, range: Interval, dots: &mut Dots) {
        let up = |value: f64| range.share(self.scale.place(value));
        if self.band {
            let pen = Pen { layer: Layer::Band, style: style.dim() };
            let spread = |point: &&Point| point.summary.finite > 0 && self.window.contains(point.x);
            for point in curve.live.points.iter().filter(spread) {
                // What is too small for a logarithmic scale lies at its foot.
                let low = up(point.summary.min).max(0.0);
                dots.band(self.window.share(point.x), low, up(point.summary.max).max(low), pen);
            }
        }
        let abandoned = Pen { layer: Layer::Abandoned, style: theme::DIM };
        let traces = curve.abandoned.iter().map(|trace| (trace, abandoned));
        for (trace, pen) in traces.chain([(&curve.live, Pen { layer: Layer::Line, style })]) {
            for stretch in trace.stretches() {
                for (index, to) in stretch.iter().enumerate() {
                    let [from, to] = [&stretch[index.saturating_sub(1)], to]
                        .map(|point| (self.window.share(point.x), up(point.smoothed)));
                    if from.1.is_finite() && to.1.is_finite() {
                        dots.line(from, to, pen);
                    }
                }
            }
        }
    }

    fn draw_marks(&self, axes: &Axes, buffer: &mut Buffer) {
        let marks = self.curves.last().into_iter().flat_map(|(curve, _)| &curve.marks);
        let broken = (self.curves.iter().flat_map(|(curve, _)| &curve.live.points))
            .filter(|point| point.summary.non_finite > 0 && self.window.contains(point.x));
        for (x, (symbol, style)) in (marks.map(|&(x, kind)| (x, Self::symbol(kind))))
            .chain(broken.map(|point| (point.x, ("!", theme::BAD))))
        {
            let style = Style::reset().patch(style);
            buffer.set_string(axes.column_of(x), axes.plot.bottom(), symbol, style);
        }
    }
}

impl Widget for Chart<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let ranges = self
            .curves
            .iter()
            .filter_map(|(curve, _)| curve.range(self.window, self.scale, self.band));
        let range = Interval::spanning(ranges);
        let Some(axes) = Axes::draw(self.window, range, self.scale, area, buffer) else { return };
        if let Some(x) = self.cursor.filter(|&x| self.window.contains(x)) {
            for row in axes.plot.top()..axes.plot.bottom() {
                buffer.set_string(axes.column_of(x), row, "┊", theme::PLAIN);
            }
        }
        let mut dots = Dots::new(axes.plot);
        for (curve, style) in self.curves {
            self.draw_curve(curve, *style, range, &mut dots);
        }
        dots.render(buffer);
        self.draw_marks(&axes, buffer);
        axes.label_bottom(|count| ticks_on(self.axis, self.window, count), buffer);
    }
}
