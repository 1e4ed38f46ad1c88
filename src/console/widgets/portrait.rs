//! One metric against another. For the players of a game, that is a phase portrait.

use ratatui::{buffer::Buffer, layout::Rect, style::Style, widgets::Widget};

use super::{
    Scale,
    axes::Axes,
    dots::{Dots, Layer, Pen},
};
use crate::history::{History, Interval};

/// One job's part of a portrait, as places across and up. `plot` draws the same into image files.
pub struct Orbit(pub Vec<(f64, f64)>);

impl Orbit {
    pub fn new(history: &History, across: &str, up: &str, scale: Scale) -> Self {
        let places = history.path(across, up).into_iter().map(|(x, y)| (x, scale.place(y)));
        Self(places.filter(|(_, y)| y.is_finite()).collect())
    }

    /// What `orbits` take up, across and up.
    pub fn bounds<'a>(orbits: impl Iterator<Item = &'a Self>) -> (Interval, Interval) {
        let (across, up): (Vec<_>, Vec<_>) = orbits.flat_map(|orbit| &orbit.0).copied().unzip();
        (Interval::spanning(Interval::around(across)), Interval::spanning(Interval::around(up)))
    }
}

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
                buffer.set_string(
                    axes.column_of(x),
                    axes.row_of(range.share(y)),
                    "o",
                    style.bold(),
                );
            }
        }
        axes.label_bottom(|count| Scale::Linear.ticks(window, count), buffer);
    }
}
