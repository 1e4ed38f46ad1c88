//! The layout that the screens share: the frame on the left, a panel beside it, keys below.

use ratatui::layout::{Constraint, Layout, Size};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Wrap};
use towerctl_tower::{Action, Frame, Label};

use crate::episodes::Route;
use crate::picture::Painter;

/// With the gap, what a picture 23 rows high leaves of 80 columns.
const PANEL_WIDTH: u16 = 32;
const GAP: u16 = 2;
const BAR_CELLS: usize = 6;

pub(crate) type Keys = &'static [(&'static str, &'static str)];

pub(crate) struct Page<'a> {
    pub frame: &'a Frame,
    pub panel: Vec<Line<'static>>,
    /// Drawn in what the panel leaves.
    pub route: Option<Route>,
    pub keys: Keys,
}

impl<'a> Page<'a> {
    pub fn new(frame: &'a Frame, panel: Vec<Line<'static>>, keys: Keys) -> Self {
        Self { frame, panel, route: None, keys }
    }

    pub fn draw(&self, canvas: &mut ratatui::Frame, painter: &Painter) {
        let [body, footer] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(canvas.area());
        let size =
            painter.fit(Size::new(body.width.saturating_sub(PANEL_WIDTH + GAP), body.height));
        let [mut picture, panel] =
            Layout::horizontal([Constraint::Length(size.width), Constraint::Fill(1)])
                .spacing(GAP)
                .areas(body);
        picture.height = size.height;
        painter.paint(self.frame, picture, canvas.buffer_mut());
        canvas.render_widget(Paragraph::new(self.panel.clone()).wrap(Wrap { trim: false }), panel);
        if let Some(route) = &self.route {
            let rows = |line: &Line| line.width().div_ceil(panel.width.max(1).into()).max(1) as u16;
            let taken = Constraint::Length(self.panel.iter().map(rows).sum());
            let [_, rest] = Layout::vertical([taken, Constraint::Fill(1)]).areas(panel);
            canvas.render_widget(route, rest);
        }
        let keys =
            self.keys.iter().flat_map(|&(key, effect)| [key.bold(), format!(" {effect}  ").into()]);
        canvas.render_widget(keys.collect::<Line>(), footer);
    }
}

/// The first line of a panel: the screen's name, and its state as a word.
pub(crate) fn title(name: &'static str, state: impl std::fmt::Display) -> Line<'static> {
    Line::from_iter([name.bold(), " ".into(), format!(" {state} ").reversed()])
}

pub(crate) fn field(name: &str, value: impl std::fmt::Display) -> Line<'static> {
    Line::from_iter([format!("{name:<8}").dim(), value.to_string().into()])
}

/// A probability as a bar and a percentage, 11 columns in all.
pub(crate) fn chance(probability: f32) -> Span<'static> {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (probability.clamp(0.0, 1.0) * (8 * BAR_CELLS) as f32).round() as usize;
    let bar = "█".repeat(eighths / 8) + EIGHTHS[eighths % 8];
    format!("{bar:<BAR_CELLS$} {:>3.0}%", 100.0 * probability).into()
}

pub(crate) fn action_line(action: Action, probability: f32, is_chosen: bool) -> Line<'static> {
    let name =
        if is_chosen { format!("> {action:<19}").bold() } else { format!("  {action:<19}").into() };
    Line::from_iter([name, chance(probability)])
}

pub(crate) fn label_name(label: Label) -> String {
    label.name().replace('_', " ")
}

#[cfg(test)]
mod tests {
    use ratatui::{Terminal, backend::TestBackend, style::Color};

    use super::*;

    #[test]
    fn the_picture_stays_square_and_inside_a_terminal_of_any_size() {
        let frame = Frame::from_bytes(vec![200; Frame::BYTES]).unwrap();
        let page = Page::new(&frame, vec![title("Record", "paused")], &[("q", "quit")]);
        for (width, height, side) in
            [(80, 24, 46), (200, 60, 84), (60, 40, 26), (20, 5, 0), (1, 1, 0)]
        {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            terminal.draw(|canvas| page.draw(canvas, &Painter::half_blocks())).unwrap();
            let cells = terminal.backend().buffer().content();
            let painted = cells.iter().filter(|cell| cell.bg == Color::Rgb(200, 200, 200));
            assert_eq!(painted.count(), side * side / 2, "{width}x{height}");
        }
    }
}
