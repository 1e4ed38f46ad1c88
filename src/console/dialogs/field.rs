//! Text being typed or pasted, shown on one line.

use crossterm::event::{Event, KeyEvent};
use ratatui::{prelude::*, widgets::Paragraph};
use tui_input::{Input, backend::crossterm::EventHandler};

use crate::theme;

/// What a field holds, which decides what can be pasted into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FieldKind {
    /// Spaces and line breaks around it mean nothing.
    #[default]
    Line,
    /// Every character is kept for the shell to read.
    Command,
}

impl FieldKind {
    fn max_bytes(self) -> usize {
        match self {
            // The longest path that Linux takes.
            Self::Line => 4096,
            // The shell gets it as one argument, which Linux limits to 128 KiB.
            Self::Command => 100_000,
        }
    }
}

#[derive(Default)]
pub struct Field {
    content: FieldKind,
    input: Input,
    refusal: Option<String>,
}

impl Field {
    pub fn new(content: FieldKind, text: &str) -> Self {
        Self { content, input: text.into(), refusal: None }
    }

    pub fn text(&self) -> &str {
        let text = self.input.value();
        // The space or line break after a backslash is part of a command.
        let keeps_end = self.content == FieldKind::Command && text.trim_end().ends_with('\\');
        if keeps_end { text.trim_start() } else { text.trim() }
    }

    /// Why the last paste was not taken, until the next key in the field. Enter must wait for
    /// that key, or it would go ahead without the text.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    pub fn press(&mut self, key: KeyEvent) {
        self.refusal = None;
        self.input.handle_event(&Event::Key(key));
    }

    /// Takes all of `text` or none of it.
    pub fn paste(&mut self, text: &str) {
        // Terminals send a line break as CR, and text from Windows has CR LF.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = match self.content {
            FieldKind::Line => text.trim_matches('\n'),
            FieldKind::Command => &text,
        };
        self.refusal = (self.paste_problem(text))
            .map(|reason| format!("Nothing was pasted: {reason}. Type or paste again to go on."));
        if self.refusal.is_none() {
            let cursor = self.input.cursor();
            let present = self.input.value().chars();
            let value =
                present.clone().take(cursor).chain(text.chars()).chain(present.skip(cursor));
            self.input = Input::new(value.collect()).with_cursor(cursor + text.chars().count());
        }
    }

    fn paste_problem(&self, pasted: &str) -> Option<String> {
        let bytes = self.input.value().len() + pasted.len();
        let limit = self.content.max_bytes();
        let is_unwanted = |character: &char| character.is_control() && !"\n\t".contains(*character);
        if bytes > limit {
            Some(format!("that makes {bytes} bytes, and the limit is {limit}"))
        } else if self.content == FieldKind::Line && pasted.contains('\n') {
            Some(format!("the text has {} lines, and this takes one", pasted.lines().count()))
        } else {
            let code = u32::from(pasted.chars().find(is_unwanted)?);
            Some(format!("the text holds the control character U+{code:04X}"))
        }
    }

    /// Draws the text with its cursor, or `example` while there is none.
    pub fn draw(&self, example: &str, area: Rect, buffer: &mut Buffer) {
        let area = area.intersection(buffer.area);
        if area.is_empty() {
            return;
        }
        // Only the text near the cursor is measured, as a command can be too wide for a `u16`.
        let reach = 4 * usize::from(area.width);
        let skipped = self.input.cursor().saturating_sub(reach);
        let mut near = self.input.value().chars().skip(skipped);
        let before: String = near.by_ref().take(self.input.cursor() - skipped).collect();
        let after: String = near.take(reach).collect();

        let mut line = visible(&before);
        let cursor = line.to_string().chars().count();
        line.extend(visible(&after));
        let shown = Input::new(line.to_string()).with_cursor(cursor);
        if shown.value().is_empty() {
            line = Line::styled(example, theme::DIM);
        }
        let scroll = shown.visual_scroll(usize::from(area.width - 1));
        Paragraph::new(line).scroll((0, scroll as u16)).render(area, buffer);
        let x = area.x + (shown.visual_cursor().saturating_sub(scroll) as u16).min(area.width - 1);
        buffer[(x, area.y)].set_style(theme::PLAIN.not_dim().reversed());
    }
}

/// `text` with its line breaks and tabs in caret notation, as a shell's line editor shows them.
pub fn visible(text: &str) -> Line<'_> {
    let mut line = Line::default();
    for piece in text.split_inclusive(['\n', '\t']) {
        line.push_span(Span::styled(piece.trim_end_matches(['\n', '\t']), theme::STRONG));
        match piece.chars().last() {
            Some('\n') => line.push_span(Span::styled("^J", theme::KEY)),
            Some('\t') => line.push_span(Span::styled("^I", theme::KEY)),
            _ => {}
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyCode;

    use super::*;

    fn pasted(content: FieldKind, text: &str) -> Field {
        let mut field = Field::new(content, "");
        field.paste(text);
        field
    }

    #[test]
    fn a_paste_goes_in_whole_at_the_cursor() {
        let mut field = Field::new(FieldKind::Line, "塔z");
        field.press(KeyCode::Left.into());
        field.paste("é\tx\r\n");
        field.press(KeyCode::Char('y').into());
        assert_eq!(field.text(), "塔é\txyz");

        assert_eq!(pasted(FieldKind::Command, "a \\\r\n'b\rc'\r\n").text(), "a \\\n'b\nc'");
        assert_eq!(pasted(FieldKind::Command, "a b\\ ").text(), "a b\\ ");
    }

    #[test]
    fn a_paste_that_cannot_go_in_whole_is_refused_until_the_next_key() {
        for (content, text, reason) in [
            (FieldKind::Line, "1\r2", "has 2 lines"),
            (FieldKind::Line, &"é".repeat(2049), "4098 bytes, and the limit is 4096"),
            (FieldKind::Command, &"x".repeat(100_001), "the limit is 100000"),
            (FieldKind::Command, "a\x1b[0m", "U+001B"),
        ] {
            let mut field = pasted(content, text);
            assert_eq!(field.text(), "");
            assert!(field.refusal().unwrap().contains(reason), "{:?}", field.refusal());
            field.press(KeyCode::Backspace.into());
            assert_eq!(field.refusal(), None);
        }
    }

    #[test]
    fn the_end_of_the_longest_command_is_drawn_with_its_line_breaks() {
        let field = pasted(FieldKind::Command, &("x".repeat(99_990) + " \\\n\tend"));
        let mut buffer = Buffer::empty(Rect::new(0, 0, 12, 1));
        field.draw("", buffer.area, &mut buffer);
        let drawn: String = buffer.content.iter().map(|cell| cell.symbol()).collect();
        assert_eq!(drawn, "xx \\^J^Iend ");
    }
}
