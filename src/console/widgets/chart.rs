//! A chart: smoothed lines over dim bands, with axes, marks, gaps for NaN and a cursor.

use ratatui::{buffer::Buffer, layout::Rect, style::Style, widgets::Widget};
use towerctl_curves::{Curve, Interval, MarkKind, Point, Scale, View, ticks_on};

use super::{
    axes::Axes,
    dots::{Dots, Layer, Pen},
};
use crate::theme;

pub struct Chart<'a> {
    /// The last is drawn on top, and has its marks shown.
    pub curves: &'a [(Curve, Style)],
    pub view: View,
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
        let window = self.view.window;
        let up = |value: f64| range.share(self.scale.place(value));
        if self.band {
            let pen = Pen { layer: Layer::Band, style: style.dim() };
            let spread = |point: &&Point| point.summary.finite > 0 && window.contains(point.x);
            for point in curve.live.points.iter().filter(spread) {
                // What is too small for a logarithmic scale lies at its foot.
                let low = up(point.summary.min).max(0.0);
                dots.band(window.share(point.x), low, up(point.summary.max).max(low), pen);
            }
        }
        let abandoned = Pen { layer: Layer::Abandoned, style: theme::DIM };
        let traces = curve.abandoned.iter().map(|trace| (trace, abandoned));
        for (trace, pen) in traces.chain([(&curve.live, Pen { layer: Layer::Line, style })]) {
            for segment in trace.segments() {
                for (index, to) in segment.iter().enumerate() {
                    let [from, to] = [&segment[index.saturating_sub(1)], to]
                        .map(|point| (window.share(point.x), up(point.smoothed)));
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
            .filter(|point| point.summary.non_finite > 0 && self.view.window.contains(point.x));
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
        let window = self.view.window;
        let range_of = |(curve, _): &(Curve, Style)| curve.range(window, self.scale, self.band);
        let range = Interval::spanning(self.curves.iter().filter_map(range_of));
        let Some(axes) = Axes::draw(window, range, self.scale, area, buffer) else { return };
        if let Some(x) = self.cursor.filter(|&x| window.contains(x)) {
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
        axes.label_bottom(|count| ticks_on(self.view.axis, window, count), buffer);
    }
}
