//! A grid of braille dots in which the more important layer takes the whole cell.
//!
//! A cell has one colour, so a line that shared cells with its band would be lost in it.

use ratatui::{buffer::Buffer, layout::Rect, style::Style};

/// The bit of each dot, by row and column within its cell.
const BITS: [[u8; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    #[default]
    Band,
    Abandoned,
    Line,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Pen {
    pub layer: Layer,
    pub style: Style,
}

/// Points are `(across, up)`, as shares of the area from 0 to 1.
pub struct Dots {
    area: Rect,
    cells: Vec<(u8, Pen)>,
}

impl Dots {
    pub fn new(area: Rect) -> Self {
        Self { area, cells: vec![Default::default(); area.area() as usize] }
    }

    /// `from` is the end that lies further left.
    pub fn line(&mut self, from: (f64, f64), to: (f64, f64), pen: Pen) {
        let (from, to) = (self.dot_at(from), self.dot_at(to));
        let row_at = |column: f64| match to.0 - from.0 {
            0.0 if column < from.0 => from.1,
            0.0 => to.1,
            run => from.1 + (to.1 - from.1) * ((column - from.0) / run).clamp(0.0, 1.0),
        };
        let last_column = 2 * i32::from(self.area.width) - 1;
        for column in (from.0 as i32).max(0)..=(to.0 as i32).min(last_column) {
            let [enter, middle, leave] =
                [-0.5, 0.0, 0.5].map(|offset| row_at(f64::from(column) + offset));
            let steep = (leave - enter).abs() > 1.0;
            let (top, bottom) =
                if steep { (enter.min(leave), enter.max(leave)) } else { (middle, middle) };
            self.rows_between(top, bottom).for_each(|row| self.set(column, row, pen));
        }
    }

    /// A column of a band: both its ends, and one dot in each cell between them.
    pub fn band(&mut self, across: f64, low: f64, high: f64, pen: Pen) {
        let (column, bottom) = self.dot_at((across, low));
        let (_, top) = self.dot_at((across, high));
        let column = column as i32;
        let rows = self.rows_between(top, bottom);
        for row in rows.clone() {
            if row == *rows.start() || row == *rows.end() {
                self.set(column, row, pen);
            } else if row % 4 == 1 {
                self.set(column - column % 2, row, pen);
            }
        }
    }

    pub fn render(self, buffer: &mut Buffer) {
        for ((bits, pen), position) in self.cells.into_iter().zip(self.area.positions()) {
            if let Some(glyph) = char::from_u32(0x2800 + u32::from(bits)).filter(|_| bits != 0) {
                buffer[position].set_char(glyph).set_style(Style::reset().patch(pen.style));
            }
        }
    }

    fn dot_at(&self, (across, up): (f64, f64)) -> (f64, f64) {
        let (columns, rows) = (2.0 * f64::from(self.area.width), 4.0 * f64::from(self.area.height));
        ((across * (columns - 1.0)).round(), ((1.0 - up) * (rows - 1.0)).round())
    }

    fn rows_between(&self, top: f64, bottom: f64) -> std::ops::RangeInclusive<i32> {
        (top.round() as i32).max(0)
            ..=(bottom.round() as i32).min(4 * i32::from(self.area.height) - 1)
    }

    fn set(&mut self, column: i32, row: i32, pen: Pen) {
        let width = usize::from(self.area.width);
        let (Ok(column), Ok(row)) = (usize::try_from(column), usize::try_from(row)) else { return };
        let index = (column / 2 < width).then_some(row / 4 * width + column / 2);
        let Some((bits, holder)) = index.and_then(|index| self.cells.get_mut(index)) else {
            return;
        };
        if pen.layer >= holder.layer {
            let kept = if pen.layer == holder.layer { *bits } else { 0 };
            *bits = kept | BITS[row % 4][column % 2];
            *holder = pen;
        }
    }
}
