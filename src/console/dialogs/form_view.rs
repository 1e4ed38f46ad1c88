//! Drawing a form: its rows, and below them the selected row's help or what is wrong.

use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};

use super::{
    Form, Hints, draw_box,
    field::{Field, visible},
    form::is_choice,
    inner_width,
};
use crate::{
    theme,
    widgets::{put, put_lines, rule, wrap},
};

/// The help keeps this height, so that the rows stay still as the cursor moves.
const HELP_ROWS: usize = 2;

impl Form {
    pub(super) fn draw(&self, body: Rect, buffer: &mut Buffer) -> Hints {
        let width = inner_width(body, 84);
        let current = &self.rows[self.selected];
        let mut help = wrap(&current.help.into(), width, 0);
        if let Some(problem) = &self.problem {
            help.extend(wrap(&Line::styled(&problem.text, theme::BAD), width, 0));
        } else if self.is_submitted() {
            help.push(Line::styled("Checking…", theme::WARNING));
        }
        let help_rows = help.len().max(HELP_ROWS) + 1;
        let size = (width, self.rows.len() + help_rows);
        let inside = draw_box(&self.title, theme::ACCENT, size, body, buffer);
        let faulty_key = self.problem.as_ref().and_then(|problem| problem.key.as_deref());
        let [list, below] = Layout::vertical([Fill(1), Length(help_rows as u16)]).areas(inside);

        let key_width = self.rows.iter().map(|row| row.key.len() + 4).max().unwrap_or(0);
        let range = self.scroll.show(self.selected, self.rows.len(), list.height);
        for (row, area) in self.rows[range].iter().zip(list.rows()) {
            let [key, value] = Layout::horizontal([Length(key_width as u16), Fill(1)]).areas(area);
            let (marker, style) = match (faulty_key == Some(row.key), row.key == current.key) {
                (true, _) => ('!', theme::BAD),
                (_, true) => ('>', theme::KEY),
                _ => (' ', theme::PLAIN),
            };
            put(Line::styled(format!("{marker} {}", row.key), style), key, buffer);
            match self.text(row.key) {
                _ if is_choice(row.key) => {
                    put(Line::styled(format!("‹ {} ›", row.usual), theme::STRONG), value, buffer);
                }
                _ if row.key == current.key => {
                    let field = self.typed.get(row.key);
                    field.unwrap_or(&Field::default()).draw(&row.usual, value, buffer);
                }
                "" => put(Line::styled(&row.usual, theme::DIM), value, buffer),
                typed => put(visible(typed), value, buffer),
            }
        }
        let place = Span::styled(format!("{}/{}", self.selected + 1, self.rows.len()), theme::DIM);
        let below = rule(Line::styled(current.key, theme::STRONG), place.into(), below, buffer);
        put_lines(help, below, buffer);

        let change =
            if is_choice(current.key) { ("Left Right", "choose") } else { ("type", "to change") };
        let verb = if self.is_adjustment() { "apply" } else { "start" };
        vec![("Enter", verb), ("Up Down", "move"), change, ("Esc", "cancel")]
    }
}
