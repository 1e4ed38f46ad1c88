//! A game frame in half blocks: two pixels to a cell, so that they look square.

use ratatui::{buffer::Buffer, layout::Rect, style::Color, widgets::Widget};

/// Draws in true colour. [`Theme::adapt`](crate::theme::Theme::adapt) fits it to plainer terminals.
#[derive(Clone, Copy)]
pub struct Picture<'a> {
    pixels: &'a [[u8; 3]],
    width: usize,
    height: usize,
}

impl<'a> Picture<'a> {
    /// `None` unless `rgb` holds just that many pixels.
    pub fn new(rgb: &'a [u8], size: (u16, u16)) -> Option<Self> {
        let (width, height) = (usize::from(size.0), usize::from(size.1));
        let is_whole = !rgb.is_empty() && rgb.len() == 3 * width * height;
        is_whole.then_some(Self { pixels: rgb.as_chunks().0, width, height })
    }

    /// The part of `area` that it fills, from the top left. It keeps its shape and never grows.
    pub fn fit(self, area: Rect) -> Rect {
        let columns = self.width.min(area.width.into());
        let rows = (columns * self.height / self.width / 2).min(area.height.into());
        Rect { width: (2 * rows * self.width / self.height) as u16, height: rows as u16, ..area }
    }

    /// The mean of the frame's pixels under one half of a cell of `area`.
    fn colour(self, column: u16, half_row: u16, area: Rect) -> Color {
        let covered = |index: u16, pixels: usize, drawn: u16| {
            let edge = |index: u16| usize::from(index) * pixels / usize::from(drawn);
            edge(index)..edge(index + 1).max(edge(index) + 1)
        };
        let columns = covered(column, self.width, area.width);
        let rows = covered(half_row, self.height, 2 * area.height);
        let count = rows.len() * columns.len();
        let under = rows.flat_map(|row| &self.pixels[row * self.width..][columns.clone()]);
        let mean = |channel: usize| {
            (under.clone().map(|pixel| usize::from(pixel[channel])).sum::<usize>() / count) as u8
        };
        Color::Rgb(mean(0), mean(1), mean(2))
    }
}

impl Widget for Picture<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let area = self.fit(area.intersection(buffer.area));
        for position in area.positions() {
            let (column, row) = (position.x - area.x, 2 * (position.y - area.y));
            let [upper, lower] = [row, row + 1].map(|row| self.colour(column, row, area));
            buffer[position].set_char('▀').set_fg(upper).set_bg(lower);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_shows_the_means_of_its_upper_and_lower_pixels() {
        let mut rgb = [0; 3 * 16 * 8];
        rgb[..3 * 16 * 2].fill(200);
        let mut buffer = Buffer::empty(Rect::new(0, 0, 5, 1));

        Picture::new(&rgb, (16, 8)).unwrap().render(buffer.area, &mut buffer);

        let cell = &buffer[(3, 0)];
        assert_eq!((cell.fg, cell.bg), (Color::Rgb(100, 100, 100), Color::Rgb(0, 0, 0)));
        assert_eq!(buffer[(4, 0)].symbol(), " ");
    }
}
