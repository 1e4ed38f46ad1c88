//! Drawing a form: its rows, and below them the selected row's help or what is wrong.

use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};

use super::{
    Form,
    rows::{SEARCH, is_choice},
};
use crate::{
    dialogs::{
        Hints, draw_box,
        field::{Field, visible},
        inner_width,
    },
    theme,
    widgets::{put, put_lines, rule, wrap},
};

/// The help keeps this height, so that the rows stay still as the cursor moves.
const HELP_ROWS: usize = 2;
/// So that 24 rows leave room for some settings.
const MAX_NOTE_ROWS: usize = 8;
const MATCHES_IN_VIEW: usize = 10;

impl Form {
    pub(in crate::dialogs) fn draw(&self, body: Rect, buffer: &mut Buffer) -> Hints {
        let width = inner_width(body, 84);
        let rows = self.shown_rows();
        let selected = rows.iter().position(|row| row.key == self.selected).unwrap_or(0);
        let current = rows[selected];
        let mut notes = Vec::from_iter(self.notes.iter().flat_map(|note| wrap(note, width, 0)));
        notes.truncate(MAX_NOTE_ROWS);
        notes.extend((!notes.is_empty()).then(Line::default));
        let mut help = wrap(&current.help.into(), width, 0);
        if let Some(problem) = &self.problem {
            help.extend(wrap(&Line::styled(&problem.text, theme::BAD), width, 0));
        } else if current.key == SEARCH && self.best_match().is_none() {
            help.push(Line::styled("No setting matches.", theme::WARNING));
        } else if self.is_submitted() {
            help.push(Line::styled("Checking…", theme::WARNING));
        }
        let help_rows = help.len().max(HELP_ROWS) + 1;
        // The box keeps its size while a search narrows the rows.
        let list_rows = if self.is_unfolded { self.rows.len() } else { rows.len() };
        let size = (width, notes.len() + list_rows + help_rows);
        let inside = draw_box(&self.title, theme::ACCENT, size, body, buffer);
        let faulty_key = self.problem.as_ref().and_then(|problem| problem.key.as_deref());
        let [above, list, below] =
            Layout::vertical([Length(notes.len() as u16), Fill(1), Length(help_rows as u16)])
                .areas(inside);
        put_lines(notes, above, buffer);

        let key_width = self.rows.iter().map(|row| row.key.len() + 4).max().unwrap_or(0);
        if current.key == SEARCH {
            // What it finds comes into view below it.
            self.scroll.show(
                (selected + MATCHES_IN_VIEW).min(rows.len() - 1),
                rows.len(),
                list.height,
            );
        }
        let range = self.scroll.show(selected, rows.len(), list.height);
        for (row, area) in rows[range].iter().zip(list.rows()) {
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
        let place = Span::styled(format!("{}/{}", selected + 1, rows.len()), theme::DIM);
        let below = rule(Line::styled(current.key, theme::STRONG), place.into(), below, buffer);
        put_lines(help, below, buffer);

        let change =
            if is_choice(current.key) { ("Left Right", "choose") } else { ("type", "to change") };
        let is_searching = current.key == SEARCH && !self.text(SEARCH).is_empty();
        let verb = if is_searching { "go to it" } else { self.purpose.verb() };
        let mut hints = vec![("Enter", verb), ("Up Down", "move"), change];
        hints.extend(self.can_search().then_some(("Ctrl-F", "search")));
        hints.push(("Esc", "cancel"));
        hints
    }
}
