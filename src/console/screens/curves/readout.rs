//! The words around an enlarged chart: what its marks mean, and the values under its cursor.

use ratatui::prelude::*;
use towerctl_curves::{Axis, Curve, Curves, Interval, MarkKind, Point, View};

use super::selected_curves;
use crate::{format, store::Store, theme, widgets::Chart};

pub fn legend(curves: &[(Curve, Style)]) -> Line<'static> {
    let mut kinds: Vec<_> =
        curves.last().iter().flat_map(|(curve, _)| &curve.marks).map(|mark| mark.1).collect();
    kinds.dedup();
    let entry = |kind: MarkKind| {
        let (symbol, style) = Chart::symbol(kind);
        ["  ".into(), Span::styled(symbol, style), Span::styled(format!(" {kind}"), theme::DIM)]
    };
    kinds.into_iter().flat_map(entry).skip(1).collect()
}

/// Where `x` is, and then each series' values there, the selected job's first.
pub fn read_out(metric: &str, x: f64, view: &View, store: &Store) -> Vec<Line<'static>> {
    let charted = store.charted_for(metric);
    let width = |label: &str| Span::raw(label).width();
    let widest = charted.iter().map(|series| width(&series.label)).max().unwrap_or(0);
    let values = charted.iter().rev().map(|series| {
        let trace = series.curve(metric, view, store).live;
        let reach = view.window.length() / view.columns as f64;
        let span = Interval::around(
            trace.points.iter().flat_map(|point| [point.x - reach, point.x + reach]),
        );
        let point = trace.nearest(x).filter(|_| span.is_some_and(|span| span.contains(x)));
        let label = &series.label;
        let padding = " ".repeat(widest - width(&series.label));
        let mut line = Line::from(Span::styled(format!(" ━ {label}{padding}  "), series.style));
        let describe = if series.jobs.len() > 1 { describe_mean } else { describe };
        line.extend(point.map_or(vec!["-".into()], describe));
        line
    });
    let position = selected_curves(store).map(|curves| position(x, view, curves));
    position.into_iter().chain(values).collect()
}

/// Where the cursor is, and the most important event there.
fn position(x: f64, view: &View, curves: &Curves) -> Line<'static> {
    let place = match view.axis {
        Axis::Time => format!(" after {}", format::duration(x)),
        Axis::Frames => format!(" at frame {x:.0}"),
        Axis::Updates => format!(" at update {x:.0}"),
    };
    let reach = view.window.length() / view.columns as f64;
    let near =
        |step| curves.history.locate(step, view.axis).is_some_and(|mark| (mark - x).abs() <= reach);
    let mark = curves.marks.iter().filter(|mark| near(mark.step)).max_by_key(|mark| mark.kind);
    let event =
        mark.map(|mark| Span::styled(format!("  {}", mark.text), Chart::symbol(mark.kind).1));
    [Span::raw(place)].into_iter().chain(event).collect()
}

fn describe_mean(point: &Point) -> Vec<Span<'static>> {
    let error = format::number(point.summary.max - point.smoothed);
    let mean = Span::styled(format::number(point.smoothed), theme::STRONG);
    vec![mean, Span::styled("  standard error ", theme::DIM), error.into()]
}

fn describe(point: &Point) -> Vec<Span<'static>> {
    let summary = point.summary;
    let mut spans = vec![Span::styled(format::number(summary.mean()), theme::STRONG)];
    let mut add = |name: &str, value: String| {
        spans.extend([Span::styled(format!("  {name} "), theme::DIM), value.into()]);
    };
    if point.smoothed.is_finite() {
        add("smoothed", format::number(point.smoothed));
    }
    if summary.finite > 1 {
        add("min", format::number(summary.min));
        add("max", format::number(summary.max));
        add("values", summary.finite.to_string());
    }
    if summary.non_finite > 0 {
        spans.push(Span::styled(format!("  {} NaN", summary.non_finite), theme::BAD));
    }
    spans
}
