//! Laying out a title, a legend and a grid of charts, on any of plotters' backends.

use std::{fmt, str::FromStr};

use anyhow::{Result, anyhow, ensure};
use plotters::prelude::*;
use towerctl_curves::{Axis, Scale, Smoothing};

use super::{
    chart::{Area, Chart, DrawResult, Subject},
    series::Series,
    text::{self, FONT},
};

// All in pixels.
const USUAL_CHART: Size = Size { width: 800, height: 480 };
const SMALLEST_CHART: Size = Size { width: 360, height: 240 };
/// A PNG is drawn in memory, at three bytes a pixel.
const MAX_SIDE: u32 = 8000;
const MARGIN: u32 = 12;
const TITLE_SIZE: u32 = 28;
const TITLE_ROW: u32 = 34;
const LEGEND_SIZE: u32 = 20;
const LEGEND_ROW: u32 = 28;
const LEGEND_LEFT: u32 = 68;
const SWATCH_WIDTH: u32 = 24;
const SWATCH_GAP: u32 = 8;

#[derive(Clone, Copy)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

pub struct Figure {
    pub series: Vec<Series>,
    pub charts: Vec<Chart>,
    pub title: String,
    pub has_legend: bool,
    pub axis: Axis,
    pub scale: Scale,
    pub smoothing: Smoothing,
    pub band: bool,
}

/// Where the parts of a figure go.
pub struct Layout {
    pub size: Size,
    title: Vec<String>,
    /// The left edge and the row of each entry.
    legend: Vec<(u32, u32)>,
    columns: u32,
    rows: u32,
}

impl Figure {
    /// Unless a size is given, the picture is as large as its charts need.
    pub fn layout(&self, size: Option<Size>) -> Result<Layout> {
        text::register_font()?;
        let count = self.charts.len() as u32;
        let usual_columns = count.min(if count > 6 { 3 } else { 2 });
        let columns = size.map_or(usual_columns, |size| size.best_columns(count));
        let width = size.map_or(USUAL_CHART.width * columns, |size| size.width);
        let mut layout = Layout {
            size: Size { width, height: 0 },
            title: text::wrap(&self.title, TITLE_SIZE, width.saturating_sub(2 * MARGIN)),
            legend: self.legend_places(width),
            columns,
            rows: count.div_ceil(columns),
        };
        let needed = |chart: Size| Size {
            width: chart.width * columns,
            height: chart.height * layout.rows + layout.heading_height(),
        };
        let least = needed(SMALLEST_CHART);
        let size = size.unwrap_or(needed(USUAL_CHART));
        ensure!(size.height <= MAX_SIDE, "the title is too long for a picture");
        ensure!(
            size.width >= least.width && size.height >= least.height,
            "{size} is too small for what it would hold: use at least --size {}x{}",
            size.width.max(least.width),
            size.height.max(least.height)
        );
        layout.size = size;
        Ok(layout)
    }

    pub fn draw(&self, layout: &Layout, backend: impl DrawingBackend) -> Result<()> {
        self.draw_page(layout, &backend.into_drawing_area())
            .map_err(|error| anyhow!("cannot draw the curves: {error}"))
    }

    fn draw_page<B: DrawingBackend>(&self, layout: &Layout, page: &Area<B>) -> DrawResult<B> {
        page.fill(&WHITE)?;
        self.draw_heading(layout, page)?;
        let (_, body) = page.split_vertically(layout.heading_height());
        let areas = body.split_evenly((layout.rows as usize, layout.columns as usize));
        for (chart, area) in self.charts.iter().zip(&areas) {
            match &chart.subject {
                Subject::Metric(metric) => self.draw_curves(metric, chart, area)?,
                Subject::Portrait { across, up } => self.draw_portrait(across, up, chart, area)?,
                Subject::ClearRates => self.draw_clear_rates(chart, area)?,
            }
        }
        page.present()
    }

    fn legend_places(&self, width: u32) -> Vec<(u32, u32)> {
        let mut places = Vec::new();
        let mut left = LEGEND_LEFT;
        let mut row = 0;
        for series in self.series.iter().filter(|_| self.has_legend) {
            let label = text::width(&text::one_line(&series.label), LEGEND_SIZE);
            let entry = SWATCH_WIDTH + SWATCH_GAP + label;
            if left > LEGEND_LEFT && left + entry + MARGIN > width {
                left = LEGEND_LEFT;
                row += 1;
            }
            places.push((left, row));
            left += entry + 3 * MARGIN;
        }
        places
    }

    fn draw_heading<B: DrawingBackend>(&self, layout: &Layout, page: &Area<B>) -> DrawResult<B> {
        let style = (FONT, TITLE_SIZE).into_text_style(page);
        for (line, row) in layout.title.iter().zip(0..) {
            let left = layout.size.width.saturating_sub(text::width(line, TITLE_SIZE)) / 2;
            page.draw_text(line, &style, (left as i32, (MARGIN + row * TITLE_ROW) as i32))?;
        }
        let style = (FONT, LEGEND_SIZE).into_text_style(page);
        for (series, &(left, row)) in self.series.iter().zip(&layout.legend) {
            let x = left as i32;
            let y = (layout.legend_top() + row * LEGEND_ROW + 3) as i32;
            let end = x + SWATCH_WIDTH as i32;
            page.draw(&Rectangle::new([(x, y + 7), (end, y + 11)], series.colour.filled()))?;
            page.draw_text(&text::one_line(&series.label), &style, (end + SWATCH_GAP as i32, y))?;
        }
        Ok(())
    }
}

impl Layout {
    fn legend_top(&self) -> u32 {
        MARGIN + TITLE_ROW * self.title.len() as u32
    }

    fn heading_height(&self) -> u32 {
        self.legend_top() + LEGEND_ROW * self.legend.last().map_or(0, |&(_, row)| row + 1)
    }
}

impl Size {
    /// The number of columns in which `count` charts come out largest.
    fn best_columns(self, count: u32) -> u32 {
        let percent_of_smallest = |&columns: &u32| {
            let across = 100 * self.width / columns / SMALLEST_CHART.width;
            let down = 100 * self.height / count.div_ceil(columns) / SMALLEST_CHART.height;
            across.min(down)
        };
        // Of equals it takes the last, which is then the fewest.
        (1..=count).rev().max_by_key(percent_of_smallest).unwrap_or(1)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let side = |text: &str| text.parse().ok().filter(|side| (1..=MAX_SIDE).contains(side));
        let size = |(width, height)| Some(Self { width: side(width)?, height: side(height)? });
        (text.split_once(['x', 'X', '×']).and_then(size))
            .ok_or(format!("write it as in 1200x700, with at most {MAX_SIDE} pixels a side"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.width, self.height)
    }
}
