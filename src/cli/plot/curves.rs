//! A chart of one metric over a run: lines, bands and marks.

use std::collections::BTreeSet;

use plotters::prelude::*;
use towerctl_curves::{Curve, Interval, MarkKind, Point, Trace, View, ticks_on};

use super::figure::{Area, CHART_SIZE, COLOURS, DrawResult, FONT, Figure, Series, TickedAxis};
use crate::output::joined;

/// Pixels.
const LABEL_WIDTH: f64 = 20.0;

impl Figure {
    pub(super) fn draw_curves<B: DrawingBackend>(
        &self,
        metric: &str,
        area: &Area<B>,
    ) -> DrawResult<B> {
        let histories =
            || self.series.iter().flat_map(|series| &series.jobs).map(|job| &job.history);
        let extents = histories().filter_map(|history| history.extent_for(metric, self.axis));
        let window = Interval::spanning(extents);
        let view = View {
            axis: self.axis,
            window,
            columns: CHART_SIZE.0 as usize / 2,
            smoothing: self.smoothing,
        };
        let curve = |series: &Series| {
            let jobs = series.jobs.iter().filter(|job| job.history.has(metric));
            Curve::of(&Vec::from_iter(jobs), metric, &view)
        };
        let curves: Vec<_> = self.series.iter().map(curve).zip(COLOURS).collect();
        let range = Interval::spanning(
            curves.iter().filter_map(|(curve, _)| curve.range(window, self.scale, self.band)),
        )
        .padded();

        let broken: u64 = histories().map(|history| history.non_finite(metric)).sum();
        let alert = if broken > 0 { format!(" ({broken} NaN)") } else { String::new() };
        let bottom = TickedAxis { range: window, ticks: ticks_on(self.axis, window, 9) };
        let chart =
            self.frame(&format!("{metric}{alert}"), (&self.axis.to_string(), bottom), range, area)?;

        let canvas = chart.plotting_area();
        // What is too small for a logarithmic scale lies at its foot.
        let at = |point: &Point, value| (point.x, self.scale.place(value).max(range.low));
        let draw_line = |trace: &Trace, style: ShapeStyle| {
            trace.segments().try_for_each(|segment| match segment {
                [only] => canvas.draw(&Circle::new(at(only, only.smoothed), 3, style.filled())),
                _ => canvas.draw(&PathElement::new(
                    Vec::from_iter(segment.iter().map(|point| at(point, point.smoothed))),
                    style,
                )),
            })
        };
        for (curve, colour) in curves.iter().filter(|_| self.band) {
            for segment in curve.live.points.split(|point| point.summary.finite == 0) {
                let top = segment.iter().map(|point| at(point, point.summary.max));
                let bottom = segment.iter().rev().map(|point| at(point, point.summary.min));
                let outline: Vec<_> = top.chain(bottom).collect();
                canvas.draw(&Polygon::new(outline.clone(), colour.mix(0.14)))?;
                canvas.draw(&PathElement::new(outline, colour.mix(0.25)))?;
            }
        }
        for (curve, colour) in &curves {
            for trace in &curve.abandoned {
                draw_line(trace, colour.mix(0.45).into())?;
            }
            draw_line(&curve.live, colour.stroke_width(2))?;
            for &(x, kind) in &curve.marks {
                let height = if kind == MarkKind::Checkpoint { 0.02 } else { 1.0 };
                let ends = [(x, range.low), (x, range.at(height))];
                canvas.draw(&PathElement::new(ends, colour.mix(0.4)))?;
            }
            let style = (FONT, 14).into_font().transform(FontTransform::Rotate270).color(colour);
            for (x, label) in mark_labels(curve, window) {
                let text = Text::new(label, (-15, -14), style.clone());
                canvas.draw(&(EmptyElement::at((x, range.low)) + text))?;
            }
            for point in curve.live.points.iter().filter(|point| point.summary.non_finite > 0) {
                canvas.draw(&Cross::new((point.x, range.at(0.02)), 3, RED))?;
            }
        }
        Ok(())
    }
}

/// Marks that are too close for a label each share one, left of the first.
fn mark_labels(curve: &Curve, window: Interval) -> Vec<(f64, String)> {
    let mut marks = curve.marks.clone();
    marks.retain(|&(_, kind)| kind != MarkKind::Checkpoint);
    marks.sort_by(|left, right| left.0.total_cmp(&right.0));
    let room = window.length() * LABEL_WIDTH / f64::from(CHART_SIZE.0);
    let label = |near: &[(f64, MarkKind)]| {
        (near[0].0, joined(BTreeSet::from_iter(near.iter().map(|mark| mark.1)), ", "))
    };
    marks.chunk_by(|left, right| right.0 - left.0 < room).map(label).collect()
}
