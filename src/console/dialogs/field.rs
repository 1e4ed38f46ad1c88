//! One line of text being typed.

use crossterm::event::{Event, KeyEvent};
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::Line,
    widgets::{Paragraph, Widget},
};
use tui_input::{Input, InputRequest, backend::crossterm::EventHandler};

use crate::theme;

/// The longest path that Linux takes.
const MAX_BYTES: usize = 4096;

#[derive(Default)]
pub struct Field(Input);

impl Field {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn text(&self) -> &str {
        self.0.value().trim()
    }

    pub fn press(&mut self, key: KeyEvent) {
        self.0.handle_event(&Event::Key(key));
    }

    pub fn paste(&mut self, text: &str) {
        let room = MAX_BYTES.saturating_sub(self.0.value().len());
        for character in text.chars().take(room) {
            self.0.handle(InputRequest::InsertChar(if character.is_control() {
                ' '
            } else {
                character
            }));
        }
    }

    /// Draws the text with its cursor, or `example` while there is none.
    pub fn draw(&self, example: &str, area: Rect, buffer: &mut Buffer) {
        let area = area.intersection(buffer.area);
        if area.is_empty() {
            return;
        }
        let scroll = self.0.visual_scroll(usize::from(area.width - 1));
        let line = match self.0.value() {
            "" => Line::styled(example, theme::DIM),
            text => Line::styled(text, theme::STRONG),
        };
        Paragraph::new(line).scroll((0, scroll as u16)).render(area, buffer);
        let x = area.x + (self.0.visual_cursor().saturating_sub(scroll) as u16).min(area.width - 1);
        buffer[(x, area.y)].set_style(theme::PLAIN.not_dim().reversed());
    }
}
