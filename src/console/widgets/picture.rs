//! A game frame in half blocks: two pixels to a cell, so that it looks square.

use ratatui::{buffer::Buffer, layout::Rect, style::Color, widgets::Widget};
use towerctl_tower::Frame;

/// Draws in true colour. [`Theme::adapt`](crate::Theme::adapt) fits it to plainer terminals.
#[derive(Clone, Copy)]
pub struct Picture<'a>(pub &'a Frame);

impl Picture<'_> {
    /// The part of `area` that a picture fills: the largest square at its top left.
    pub fn fit(area: Rect) -> Rect {
        let height = area.height.min(area.width / 2);
        Rect { width: 2 * height, height, ..area }
    }

    /// The mean of the frame's pixels under one pixel of a picture that is `side` wide.
    fn colour(self, column: u16, row: u16, side: u16) -> Color {
        let covered = |index: u16| {
            let edge = |index: u16| usize::from(index) * Frame::SIDE / usize::from(side);
            edge(index)..edge(index + 1).max(edge(index) + 1)
        };
        let (pixels, _) = self.0.bytes().as_chunks::<3>();
        let under = covered(row).flat_map(|row| &pixels[row * Frame::SIDE..][covered(column)]);
        let count = covered(row).len() * covered(column).len();
        let mean = |channel: usize| {
            (under.clone().map(|pixel| usize::from(pixel[channel])).sum::<usize>() / count) as u8
        };
        Color::Rgb(mean(0), mean(1), mean(2))
    }
}

impl Widget for Picture<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let area = Self::fit(area.intersection(buffer.area));
        for position in area.positions() {
            let (column, row) = (position.x - area.x, 2 * (position.y - area.y));
            let [upper, lower] = [row, row + 1].map(|row| self.colour(column, row, area.width));
            buffer[position].set_char('▀').set_fg(upper).set_bg(lower);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_shows_the_means_of_its_upper_and_lower_pixels() {
        let mut frame = Frame::black();
        frame.bytes_mut()[..Frame::BYTES / 4].fill(200);
        let mut buffer = Buffer::empty(Rect::new(0, 0, 5, 1));

        Picture(&frame).render(buffer.area, &mut buffer);

        let cell = &buffer[(1, 0)];
        assert_eq!((cell.fg, cell.bg), (Color::Rgb(100, 100, 100), Color::Rgb(0, 0, 0)));
        assert_eq!(buffer[(2, 0)].symbol(), " ");
    }
}
