//! One metric against another. For the players of a game, that is a phase portrait.

use ratatui::{buffer::Buffer, layout::Rect, style::Style, widgets::Widget};
use towerctl_curves::{Orbit, Scale};

use super::{
    axes::Axes,
    dots::{Dots, Layer, Pen},
};

pub struct Portrait<'a> {
    /// The last is drawn on top.
    pub orbits: &'a [(Orbit, Style)],
    pub scale: Scale,
}

impl Widget for Portrait<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let (window, range) = Orbit::bounds(self.orbits.iter().map(|(orbit, _)| orbit));
        let Some(axes) = Axes::draw(window, range, self.scale, area, buffer) else { return };
        let mut dots = Dots::new(axes.plot);
        for &(Orbit(ref places), style) in self.orbits {
            for pair in places.windows(2) {
                let mut ends = [pair[0], pair[1]].map(|(x, y)| (window.share(x), range.share(y)));
                ends.sort_by(|left, right| left.0.total_cmp(&right.0));
                dots.line(ends[0], ends[1], Pen { layer: Layer::Line, style });
            }
        }
        dots.render(buffer);
        for (orbit, style) in self.orbits {
            if let Some(&(x, y)) = orbit.0.last() {
                let row = axes.row_of(range.share(y));
                buffer.set_string(axes.column_of(x), row, "o", style.bold());
            }
        }
        axes.label_bottom(|count| Scale::Linear.ticks(window, count), buffer);
    }
}
