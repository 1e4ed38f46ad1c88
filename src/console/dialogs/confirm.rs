//! The question before something is lost. Only `y` says yes.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{buffer::Buffer, layout::Rect, text::Line};

use super::{Hints, Reply, draw_box, inner_width};
use crate::{
    feeds::Operation,
    theme,
    widgets::{put_lines, wrap},
};

pub struct Confirm {
    question: String,
    loss: String,
    operation: Box<Operation>,
}

impl Confirm {
    pub fn new(question: String, loss: String, operation: Operation) -> Self {
        Self { question, loss, operation: operation.into() }
    }

    pub(super) fn press(&self, key: KeyEvent) -> Reply {
        match key.code {
            KeyCode::Char('y' | 'Y') => Reply::Operation(self.operation.clone()),
            _ => Reply::Close,
        }
    }

    pub(super) fn draw(&self, body: Rect, buffer: &mut Buffer) -> Hints {
        let width = inner_width(body, 64);
        let text = [
            Line::styled(&self.question, theme::STRONG),
            self.loss.as_str().into(),
            Line::default(),
            "[y/N]".into(),
        ];
        let lines: Vec<_> = text.iter().flat_map(|line| wrap(line, width, 0)).collect();
        let inside = draw_box("Confirm", theme::BAD, (width, lines.len()), body, buffer);
        put_lines(lines, inside, buffer);
        vec![("y", "yes"), ("any other key", "no")]
    }
}
