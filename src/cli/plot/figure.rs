//! Drawing a grid of charts onto any of plotters' backends.

use std::{collections::BTreeSet, ops::Range};

use anyhow::{Result, anyhow};
use plotters::{
    coord::{
        Shift,
        ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter},
    },
    prelude::*,
};
use towerctl_console::{
    Curve, Scale,
    history::{Axis, History, Interval, MarkKind, Marks, Point, Smoothing, Trace, View},
    ticks_on,
};
use towerctl_run::JobName;

use crate::output::{joined, printable};

/// Okabe and Ito's palette, whose colours stay apart for colour-blind readers.
pub const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const GREY: RGBColor = RGBColor(110, 110, 110);
const FONT: &str = "sans-serif";
/// Pixels.
const CHART_SIZE: (u32, u32) = (800, 480);
const LEGEND_HEIGHT: u32 = 40;
const LABEL_WIDTH: f64 = 20.0;

pub struct Job {
    pub name: JobName,
    pub history: History,
    pub marks: Marks,
    pub featured: Vec<String>,
}

pub struct Figure {
    pub jobs: Vec<Job>,
    pub metrics: Vec<String>,
    pub axis: Axis,
    pub scale: Scale,
    pub smoothing: Smoothing,
    pub band: bool,
}

type Area<Backend> = DrawingArea<Backend, Shift>;
type Drawn<Backend> = Result<(), DrawingAreaErrorKind<<Backend as DrawingBackend>::ErrorType>>;

impl Figure {
    pub fn size(&self) -> (u32, u32) {
        let (rows, columns) = self.grid();
        (CHART_SIZE.0 * columns as u32, CHART_SIZE.1 * rows as u32 + LEGEND_HEIGHT)
    }

    pub fn draw(&self, backend: impl DrawingBackend) -> Result<()> {
        plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| anyhow!("the built-in font is damaged"))?;
        let page = backend.into_drawing_area();
        let (legend, charts) = page.split_vertically(LEGEND_HEIGHT);
        let mut charts = self.metrics.iter().zip(charts.split_evenly(self.grid()));
        (page.fill(&WHITE).and_then(|()| self.draw_legend(&legend)))
            .and_then(|()| charts.try_for_each(|(metric, area)| self.draw_chart(metric, &area)))
            .and_then(|()| page.present())
            .map_err(|error| anyhow!("cannot draw the curves: {error}"))
    }

    fn grid(&self) -> (usize, usize) {
        let columns = self.metrics.len().clamp(1, if self.metrics.len() > 6 { 3 } else { 2 });
        (self.metrics.len().div_ceil(columns), columns)
    }

    fn draw_legend<B: DrawingBackend>(&self, area: &Area<B>) -> Drawn<B> {
        let style = (FONT, 20).into_text_style(area);
        let mut x = 80;
        for (job, colour) in self.jobs.iter().zip(COLOURS) {
            area.draw(&Rectangle::new([(x, 22), (x + 24, 26)], colour.filled()))?;
            area.draw_text(job.name.as_str(), &style, (x + 32, 15))?;
            x += 64 + area.estimate_text_size(job.name.as_str(), &style)?.0 as i32;
        }
        Ok(())
    }

    fn draw_chart<B: DrawingBackend>(&self, metric: &str, area: &Area<B>) -> Drawn<B> {
        let jobs = || self.jobs.iter().zip(COLOURS).filter(|(job, _)| job.history.has(metric));
        let window =
            Interval::spanning(jobs().filter_map(|(job, _)| job.history.extent(self.axis)));
        let view = View {
            axis: self.axis,
            window,
            columns: CHART_SIZE.0 as usize / 2,
            smoothing: self.smoothing,
        };
        let curves: Vec<_> = jobs()
            .map(|(job, colour)| (Curve::new(&job.history, &job.marks, metric, &view), colour))
            .collect();
        let tight = Interval::spanning(
            curves.iter().filter_map(|(curve, _)| curve.range(window, self.scale, self.band)),
        );
        let range = Interval { low: tight.at(-0.05), high: tight.at(1.05) };

        let broken: u64 = jobs().map(|(job, _)| job.history.non_finite(metric)).sum();
        let alert = if broken > 0 { format!(" ({broken} NaN)") } else { String::new() };
        let mut chart = ChartBuilder::on(area)
            .caption(printable(metric) + &alert, (FONT, 22))
            .margin(12)
            .margin_right(28)
            .x_label_area_size(46)
            .y_label_area_size(68)
            .build_cartesian_2d(
                Ticked { range: window, ticks: ticks_on(self.axis, window, 9) },
                Ticked { range, ticks: self.scale.ticks(range, 9) },
            )?;
        (chart.configure_mesh().x_desc(self.axis.to_string()))
            .label_style((FONT, 16).into_font().color(&GREY))
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.08))
            .axis_style(GREY)
            .draw()?;

        let canvas = chart.plotting_area();
        // What is too small for a logarithmic scale lies at its foot.
        let at = |point: &Point, value| (point.x, self.scale.place(value).max(range.low));
        let draw_line = |trace: &Trace, style: ShapeStyle| {
            trace.stretches().try_for_each(|stretch| match stretch {
                [only] => canvas.draw(&Circle::new(at(only, only.smoothed), 3, style.filled())),
                _ => canvas.draw(&PathElement::new(
                    Vec::from_iter(stretch.iter().map(|point| at(point, point.smoothed))),
                    style,
                )),
            })
        };
        for (curve, colour) in curves.iter().filter(|_| self.band) {
            for stretch in curve.live.points.split(|point| point.summary.finite == 0) {
                let top = stretch.iter().map(|point| at(point, point.summary.max));
                let bottom = stretch.iter().rev().map(|point| at(point, point.summary.min));
                let outline: Vec<_> = top.chain(bottom).collect();
                canvas.draw(&Polygon::new(outline.clone(), colour.mix(0.14)))?;
                canvas.draw(&PathElement::new(outline, colour.mix(0.25)))?;
            }
        }
        for (curve, colour) in &curves {
            curve
                .abandoned
                .iter()
                .try_for_each(|trace| draw_line(trace, colour.mix(0.45).into()))?;
            draw_line(&curve.live, colour.stroke_width(2))?;
            for &(x, kind) in &curve.marks {
                let height = if kind == MarkKind::Checkpoint { 0.02 } else { 1.0 };
                canvas.draw(&PathElement::new(
                    [(x, range.low), (x, range.at(height))],
                    colour.mix(0.4),
                ))?;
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

/// A side of a chart, with the same ticks and labels that the console gives it.
struct Ticked {
    range: Interval,
    ticks: Vec<(f64, String)>,
}

impl Ranged for Ticked {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.range.share(*value).clamp(0.0, 1.0) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(place, _)| place).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.low..self.range.high
    }
}

impl ValueFormatter<f64> for Ticked {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|(place, _)| place == value);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}
