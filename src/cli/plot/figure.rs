//! Drawing a grid of charts onto any of plotters' backends.

use std::ops::Range;

use anyhow::{Result, anyhow};
use plotters::{
    coord::{
        Shift,
        ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter},
    },
    prelude::*,
};
use towerctl_curves::{Axis, Curves, Interval, Scale, Smoothing};

use crate::output::printable;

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
pub const FONT: &str = "sans-serif";
/// Pixels.
pub const CHART_SIZE: (u32, u32) = (800, 480);
const LEGEND_ROW: u32 = 28;
const LEGEND_LEFT: u32 = 80;
/// A little more than the average.
const LETTER_WIDTH: u32 = 11;

/// The jobs that share a colour: one, or a group's repeats of one setting.
pub struct Series {
    pub label: String,
    pub jobs: Vec<Curves>,
}

pub struct Figure {
    pub series: Vec<Series>,
    /// The metric that stands in for the axis.
    pub against: Option<String>,
    pub metrics: Vec<String>,
    pub axis: Axis,
    pub scale: Scale,
    pub smoothing: Smoothing,
    pub band: bool,
}

pub type Area<Backend> = DrawingArea<Backend, Shift>;
pub type DrawResult<Backend, T = ()> =
    Result<T, DrawingAreaErrorKind<<Backend as DrawingBackend>::ErrorType>>;

impl Figure {
    pub fn size(&self) -> (u32, u32) {
        let (rows, columns) = self.grid();
        (CHART_SIZE.0 * columns as u32, CHART_SIZE.1 * rows as u32 + self.legend_height())
    }

    pub fn draw(&self, backend: impl DrawingBackend) -> Result<()> {
        plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| anyhow!("the built-in font is damaged"))?;
        let page = backend.into_drawing_area();
        let (legend, charts) = page.split_vertically(self.legend_height());
        let mut charts = self.metrics.iter().zip(charts.split_evenly(self.grid()));
        let draw_chart = |(metric, area): (&String, _)| match &self.against {
            Some(across) => self.draw_portrait(across, metric, &area),
            None => self.draw_curves(metric, &area),
        };
        (page.fill(&WHITE).and_then(|()| self.draw_legend(&legend)))
            .and_then(|()| charts.try_for_each(draw_chart))
            .and_then(|()| page.present())
            .map_err(|error| anyhow!("cannot draw the curves: {error}"))
    }

    fn grid(&self) -> (usize, usize) {
        let columns = self.metrics.len().clamp(1, if self.metrics.len() > 6 { 3 } else { 2 });
        (self.metrics.len().div_ceil(columns), columns)
    }

    /// The left edge and the row of each entry.
    fn legend_places(&self) -> Vec<(u32, u32)> {
        let mut x = LEGEND_LEFT;
        let mut row = 0;
        let right = CHART_SIZE.0 * self.grid().1 as u32;
        let place = |series: &Series| {
            let width = 48 + LETTER_WIDTH * series.label.chars().count() as u32;
            if x > LEGEND_LEFT && x + width > right {
                x = LEGEND_LEFT;
                row += 1;
            }
            x += width;
            (x - width, row)
        };
        self.series.iter().map(place).collect()
    }

    fn legend_height(&self) -> u32 {
        12 + LEGEND_ROW * (1 + self.legend_places().last().map_or(0, |&(_, row)| row))
    }

    fn draw_legend<B: DrawingBackend>(&self, area: &Area<B>) -> DrawResult<B> {
        let style = (FONT, 20).into_text_style(area);
        for ((series, colour), (x, row)) in
            self.series.iter().zip(COLOURS).zip(self.legend_places())
        {
            let (x, y) = (x as i32, (15 + row * LEGEND_ROW) as i32);
            area.draw(&Rectangle::new([(x, y + 7), (x + 24, y + 11)], colour.filled()))?;
            area.draw_text(&printable(&series.label), &style, (x + 32, y))?;
        }
        Ok(())
    }

    /// An empty chart, with its caption and its named bottom side.
    pub(super) fn frame<'a, B: DrawingBackend>(
        &self,
        caption: &str,
        (across, bottom): (&str, TickedAxis),
        range: Interval,
        area: &'a Area<B>,
    ) -> DrawResult<B, ChartContext<'a, B, Cartesian2d<TickedAxis, TickedAxis>>> {
        let mut chart = ChartBuilder::on(area)
            .caption(printable(caption), (FONT, 22))
            .margin(12)
            .margin_right(28)
            .x_label_area_size(46)
            .y_label_area_size(68)
            .build_cartesian_2d(bottom, TickedAxis { range, ticks: self.scale.ticks(range, 9) })?;
        (chart.configure_mesh().x_desc(printable(across)))
            .label_style((FONT, 16).into_font().color(&GREY))
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.08))
            .axis_style(GREY)
            .draw()?;
        Ok(chart)
    }
}

/// A side of a chart, with the same ticks and labels that the console gives it.
pub struct TickedAxis {
    pub range: Interval,
    pub ticks: Vec<(f64, String)>,
}

impl Ranged for TickedAxis {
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

impl ValueFormatter<f64> for TickedAxis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|(place, _)| place == value);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}
