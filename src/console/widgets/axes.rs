//! The two labelled sides of a chart.

use ratatui::{buffer::Buffer, layout::Rect};
use towerctl_curves::{Interval, Scale};

use crate::{format, theme};

pub struct Axes {
    /// What is left to draw in.
    pub plot: Rect,
    window: Interval,
}

impl Axes {
    /// `range` runs up the side, on `scale`, and `window` along the bottom. `None` if there is no
    /// room.
    pub fn draw(
        window: Interval,
        range: Interval,
        scale: Scale,
        area: Rect,
        buffer: &mut Buffer,
    ) -> Option<Self> {
        let rows = area.height.checked_sub(2).filter(|&rows| rows > 0)?;
        let mut ticks = scale.ticks(range, (rows / 2 + 1).clamp(3, 12).into());
        if ticks.len() < 2 {
            ticks =
                [range.low, range.high].map(|end| (end, format::number(scale.value(end)))).into();
        }
        let gutter = ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0).max(4);
        let width = area.width.checked_sub(gutter as u16 + 1).filter(|&width| width > 0)?;
        let axes =
            Self { plot: Rect { x: area.right() - width, y: area.y, width, height: rows }, window };

        let plot = axes.plot;
        for row in plot.top()..plot.bottom() {
            buffer.set_string(plot.x - 1, row, "│", theme::DIM);
        }
        for (place, label) in ticks {
            let row = axes.row_of(range.share(place));
            buffer.set_string(area.x, row, format!("{label:>gutter$}┤"), theme::DIM);
        }
        let foot = format!("└{}", "─".repeat(width.into()));
        buffer.set_string(plot.x - 1, plot.bottom(), foot, theme::DIM);
        Some(axes)
    }

    pub fn column_of(&self, x: f64) -> u16 {
        let dot = (self.window.share(x) * f64::from(2 * self.plot.width - 1)).round();
        self.plot.x + (dot as u16 / 2).min(self.plot.width - 1)
    }

    /// `up` is a share of the height.
    pub fn row_of(&self, up: f64) -> u16 {
        let dot = ((1.0 - up) * f64::from(4 * self.plot.height - 1)).round();
        self.plot.y + (dot as u16 / 4).min(self.plot.height - 1)
    }

    /// `ticks` is told about how many fit.
    pub fn label_bottom(
        &self,
        ticks: impl FnOnce(usize) -> Vec<(f64, String)>,
        buffer: &mut Buffer,
    ) {
        let plot = self.plot;
        let mut free = self.plot.x;
        for (x, label) in ticks((plot.width / 6).clamp(2, 14).into()) {
            let width = label.len() as u16;
            let start = self.column_of(x).saturating_sub(width / 2).max(plot.x);
            let start = start.min(plot.right().saturating_sub(width));
            if start >= free {
                buffer.set_string(start, plot.bottom() + 1, label, theme::DIM);
                free = start + width + 1;
            }
        }
    }
}
