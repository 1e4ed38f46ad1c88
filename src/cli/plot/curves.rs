//! A chart of one metric over a run: lines, bands and marks.

use std::collections::BTreeSet;

use plotters::prelude::*;
use towerctl_curves::{
    Curve, Interval, MarkKind, Point, Smoothing, Trace, View, held_out, ticks_on,
};

use super::{
    chart::{Area, Canvas, Chart, DrawResult, Frame, TickedAxis, draw_band, tick_counts},
    figure::Figure,
    seeds::Seeds,
    series::Series,
    text::FONT,
};
use crate::output::joined;

/// Pixels.
const LABEL_WIDTH: f64 = 20.0;

impl Figure {
    pub(super) fn draw_curves<B: DrawingBackend>(
        &self,
        metric: &str,
        chart: &Chart,
        area: &Area<B>,
    ) -> DrawResult<B> {
        let jobs = || self.series.iter().flat_map(|series| series.reporting(metric));
        let extents = jobs().filter_map(|job| job.history.extent_for(metric, self.axis));
        let window = Interval::spanning(extents);
        let width = area.dim_in_pixel().0;
        let columns = width as usize / 2;
        let view = View { axis: self.axis, window, columns, smoothing: self.smoothing };
        let curve = |series: &Series| Curve::of(&series.reporting(metric), metric, &view);
        let curves: Vec<_> = self.series.iter().map(|it| (curve(it), it.colour)).collect();
        let held_out = self.held_out_curves(metric, view);
        let ranges = (curves.iter().map(|(curve, _)| curve.range(window, self.scale, self.band)))
            .chain(held_out.iter().map(|(curve, _)| curve.range(window, self.scale, false)));
        let range = Interval::spanning(ranges.flatten()).padded();
        let mut note = self.note_on(metric, &view);
        if !held_out.is_empty() {
            note += " Dots: on held-out seeds.";
        }

        let broken: u64 = jobs().map(|job| job.history.non_finite(metric)).sum();
        let (bottom_ticks, side_ticks) = tick_counts(area);
        let frame = Frame {
            alert: (broken > 0).then(|| format!("({broken} NaN)")),
            x_name: &self.axis.to_string(),
            bottom: TickedAxis { range: window, ticks: ticks_on(self.axis, window, bottom_ticks) },
            side: TickedAxis { range, ticks: self.scale.ticks(range, side_ticks) },
            note,
        };
        let canvas = chart.draw_frame(frame, area)?;

        // What is too small for a logarithmic scale lies at its foot.
        let height = |value| self.scale.place(value).max(range.low);
        let draw_line = |trace: &Trace, style: ShapeStyle| {
            let at = |point: &Point| (point.x, height(point.smoothed));
            trace.segments().try_for_each(|segment| match segment {
                [only] => canvas.draw(&Circle::new(at(only), 3, style.filled())),
                _ => canvas.draw(&PathElement::new(Vec::from_iter(segment.iter().map(at)), style)),
            })
        };
        let edges = |&Point { x, summary, .. }: &Point| {
            (x, Interval { low: height(summary.min), high: height(summary.max) })
        };
        for (curve, colour) in curves.iter().filter(|_| self.band) {
            for segment in curve.live.points.split(|point| point.summary.finite == 0) {
                draw_band(&Vec::from_iter(segment.iter().map(edges)), *colour, &canvas)?;
            }
        }
        let label_room = window.length() * LABEL_WIDTH / f64::from(width);
        for (curve, colour) in &curves {
            for trace in &curve.abandoned {
                draw_line(trace, colour.mix(0.45).into())?;
            }
            draw_line(&curve.live, colour.stroke_width(2))?;
            draw_marks(curve, *colour, range, label_room, &canvas)?;
        }
        for (curve, colour) in &held_out {
            for point in &curve.live.points {
                canvas.draw(&Circle::new((point.x, height(point.smoothed)), 5, colour.filled()))?;
            }
        }
        Ok(())
    }

    /// Unsmoothed, as their few points are means already.
    fn held_out_curves(&self, metric: &str, view: View) -> Vec<(Curve, RGBColor)> {
        let name = held_out(metric);
        let view = View { smoothing: Smoothing::Off, ..view };
        let reporting = self.series.iter().filter(|series| !series.reporting(&name).is_empty());
        reporting.map(|it| (Curve::of(&it.reporting(&name), &name, &view), it.colour)).collect()
    }

    fn note_on(&self, metric: &str, view: &View) -> String {
        let ends_differ = |series: &Series| {
            let ends = series.reporting(metric).into_iter().map(|job| {
                let points = job.history.trace(metric, view).points;
                Interval::spanning(Interval::around(points.iter().map(|point| point.x)))
            });
            // Seeds seldom stop in the very same column.
            let slack = view.window.length() / 100.0;
            let ends: Vec<_> = ends.collect();
            let whole = Interval::spanning(ends.iter().copied());
            ends.iter().any(|own| own.length() < whole.length() - slack)
        };
        let counts = self.series.iter().map(|series| series.reporting(metric).len()).collect();
        let seeds = Seeds { counts, has_gaps: self.series.iter().any(ends_differ) };
        let note = seeds.note(self.band.then_some("min to max of the raw values"));
        match self.smoothing {
            Smoothing::Off => note,
            smoothing => format!("{note} Smoothing: {smoothing}."),
        }
    }
}

/// `label_room` is the width of a label, in the units of the bottom axis.
fn draw_marks<B: DrawingBackend>(
    curve: &Curve,
    colour: RGBColor,
    range: Interval,
    label_room: f64,
    canvas: &Canvas<B>,
) -> DrawResult<B> {
    for &(x, kind) in &curve.marks {
        let height = if kind == MarkKind::Checkpoint { 0.02 } else { 1.0 };
        let ends = [(x, range.low), (x, range.at(height))];
        canvas.draw(&PathElement::new(ends, colour.mix(0.4)))?;
    }
    let style = (FONT, 14).into_font().transform(FontTransform::Rotate270).color(&colour);
    for (x, label) in mark_labels(curve, label_room) {
        let text = Text::new(label, (-15, -14), style.clone());
        canvas.draw(&(EmptyElement::at((x, range.low)) + text))?;
    }
    for point in curve.live.points.iter().filter(|point| point.summary.non_finite > 0) {
        canvas.draw(&Cross::new((point.x, range.at(0.02)), 3, RED))?;
    }
    Ok(())
}

/// Marks that are closer than `room` share one label, left of the first.
fn mark_labels(curve: &Curve, room: f64) -> Vec<(f64, String)> {
    let mut marks = curve.marks.clone();
    marks.retain(|&(_, kind)| kind != MarkKind::Checkpoint);
    marks.sort_by(|left, right| left.0.total_cmp(&right.0));
    let label = |near: &[(f64, MarkKind)]| {
        (near[0].0, joined(BTreeSet::from_iter(near.iter().map(|mark| mark.1)), ", "))
    };
    marks.chunk_by(|left, right| right.0 - left.0 < room).map(label).collect()
}
