//! What every chart has: a caption, two labelled axes, and a note below them.

use std::ops::Range;

use plotters::{
    coord::{
        Shift,
        ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter},
    },
    prelude::*,
};
use towerctl_curves::Interval;

use super::text::{self, FONT};

const GREY: RGBColor = RGBColor(100, 100, 100);
// All in pixels.
const MARGIN: u32 = 12;
const NOTE_SIZE: u32 = 15;
const NOTE_ROW: u32 = 18;
const TICK_LABEL_SIZE: u32 = 16;
const AXIS_LABEL_SIZE: u32 = 18;
/// The room that a tick needs along the bottom, and up the side.
const TICK_ROOM: (u32, u32) = (85, 50);

pub type Area<Backend> = DrawingArea<Backend, Shift>;
/// The inside of a chart, in the units of its axes.
pub type Canvas<Backend> = DrawingArea<Backend, Cartesian2d<TickedAxis, TickedAxis>>;
pub type DrawResult<Backend, T = ()> =
    Result<T, DrawingAreaErrorKind<<Backend as DrawingBackend>::ErrorType>>;

pub enum Subject {
    Metric(String),
    Portrait { across: String, up: String },
    ClearRates,
}

pub struct Chart {
    pub subject: Subject,
    pub x_label: Option<String>,
    /// It takes the place of the caption.
    pub y_label: Option<String>,
}

/// What a chart's own drawing decides.
pub struct Frame<'a> {
    /// Beside the subject's name.
    pub alert: Option<String>,
    pub x_name: &'a str,
    pub bottom: TickedAxis,
    pub side: TickedAxis,
    pub note: String,
}

impl Subject {
    pub fn name(&self) -> &str {
        match self {
            Self::Metric(name) | Self::Portrait { up: name, .. } => name,
            Self::ClearRates => "clear rate",
        }
    }
}

impl Chart {
    /// Draws all but the data.
    pub fn draw_frame<B: DrawingBackend>(
        &self,
        Frame { alert, x_name, bottom, side, note }: Frame,
        area: &Area<B>,
    ) -> DrawResult<B, Canvas<B>> {
        let area = draw_note(&note, area)?;
        let name = self.y_label.is_none().then(|| self.subject.name());
        let caption = Vec::from_iter(name.into_iter().chain(alert.as_deref())).join(" ");
        let widths = side.ticks.iter().map(|(_, label)| text::width(label, TICK_LABEL_SIZE));
        // Short labels get the room of usual ones, so that the charts of a column line up.
        let tick_labels = widths.max().unwrap_or(0).max(44) + MARGIN;
        let y_label = if self.y_label.is_some() { AXIS_LABEL_SIZE + 4 } else { 0 };
        let mut builder = ChartBuilder::on(&area);
        if !caption.is_empty() {
            builder.caption(text::one_line(&caption), (FONT, 22));
        }
        let mut chart = (builder.margin(MARGIN).margin_right(28).margin_bottom(4))
            .x_label_area_size(46)
            .y_label_area_size(tick_labels + y_label)
            .build_cartesian_2d(bottom, side)?;
        (chart.configure_mesh())
            .x_desc(text::one_line(self.x_label.as_deref().unwrap_or(x_name)))
            .y_desc(text::one_line(self.y_label.as_deref().unwrap_or_default()))
            .axis_desc_style((FONT, AXIS_LABEL_SIZE))
            .label_style((FONT, TICK_LABEL_SIZE).into_font().color(&GREY))
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.08))
            .axis_style(GREY)
            .draw()?;
        Ok(chart.plotting_area().clone())
    }
}

/// Returns the part of `area` above the note.
fn draw_note<B: DrawingBackend>(note: &str, area: &Area<B>) -> DrawResult<B, Area<B>> {
    let (width, height) = area.dim_in_pixel();
    let lines = text::wrap(note, NOTE_SIZE, width - 4 * MARGIN);
    let (above, below) = area.split_vertically(height - NOTE_ROW * lines.len() as u32 - MARGIN / 2);
    let style = (FONT, NOTE_SIZE).into_font().color(&GREY);
    for (line, row) in lines.iter().zip(0..) {
        let left = width.saturating_sub(text::width(line, NOTE_SIZE)) / 2;
        below.draw_text(line, &style, (left as i32, row * NOTE_ROW as i32))?;
    }
    Ok(above)
}

/// How many ticks suit the bottom of a chart in `area`, and how many its side.
pub fn tick_counts<B: DrawingBackend>(area: &Area<B>) -> (usize, usize) {
    let (width, height) = area.dim_in_pixel();
    ((width / TICK_ROOM.0).min(12) as usize, (height / TICK_ROOM.1).min(12) as usize)
}

/// `edges` has each point's place along the bottom, with what the band covers there.
pub fn draw_band<B: DrawingBackend>(
    edges: &[(f64, Interval)],
    colour: RGBColor,
    canvas: &Canvas<B>,
) -> DrawResult<B> {
    let top = edges.iter().map(|&(x, edge)| (x, edge.high));
    let bottom = edges.iter().rev().map(|&(x, edge)| (x, edge.low));
    let outline: Vec<_> = top.chain(bottom).collect();
    canvas.draw(&Polygon::new(outline.clone(), colour.mix(0.14)))?;
    canvas.draw(&PathElement::new(outline, colour.mix(0.25)))
}

/// A side of a chart, with the same ticks and labels that the console gives it.
#[derive(Clone)]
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
