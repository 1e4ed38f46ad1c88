//! A line to type in place of the footer.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};

use super::{
    Reply,
    field::{Field, FieldKind},
};
use crate::{
    feeds::Operation,
    keys::Action,
    log::Filter,
    theme,
    widgets::{put, put_at_bottom, width_of},
};

enum PromptKind {
    /// Applies as it is typed.
    Filter,
    Find,
    Operation(Box<dyn Fn(String) -> Operation>),
}

pub struct Prompt {
    purpose: PromptKind,
    label: String,
    example: &'static str,
    field: Field,
    pub problem: Option<String>,
}

impl Prompt {
    pub fn filter(present: &Filter, example: &'static str) -> Self {
        Self { example, ..Self::new(PromptKind::Filter, "Filter".into(), present.typed()) }
    }

    pub fn find() -> Self {
        Self::new(PromptKind::Find, "Find".into(), "")
    }

    pub fn operation(
        label: String,
        suggested: &str,
        operation: impl Fn(String) -> Operation + 'static,
    ) -> Self {
        Self::new(PromptKind::Operation(Box::new(operation)), label, suggested)
    }

    fn new(purpose: PromptKind, label: String, text: &str) -> Self {
        Self {
            purpose,
            label,
            example: "",
            field: Field::new(FieldKind::Line, text),
            problem: None,
        }
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Reply {
        let text = self.field.text().to_owned();
        let finished = |purpose, text| Reply::Typed { purpose, text, finished: true };
        match (key.code, &self.purpose) {
            (KeyCode::Esc, PromptKind::Filter) => finished(Action::Filter, String::new()),
            (KeyCode::Enter, _) if self.field.refusal().is_some() => Reply::Stay,
            (KeyCode::Enter, PromptKind::Filter) => finished(Action::Filter, text),
            (KeyCode::Esc, _) => Reply::Close,
            (KeyCode::Enter, _) if text.is_empty() => Reply::Close,
            (KeyCode::Enter, PromptKind::Find) => finished(Action::Find, text),
            (KeyCode::Enter, PromptKind::Operation(operation)) => {
                Reply::Operation(operation(text).into())
            }
            _ => {
                self.field.press(key);
                self.edited()
            }
        }
    }

    pub(super) fn paste(&mut self, text: &str) -> Reply {
        self.field.paste(text);
        self.edited()
    }

    fn edited(&mut self) -> Reply {
        self.problem = self.field.refusal().map(str::to_owned);
        match self.purpose {
            PromptKind::Filter => Reply::Typed {
                purpose: Action::Filter,
                text: self.field.text().into(),
                finished: false,
            },
            PromptKind::Find | PromptKind::Operation(_) => Reply::Stay,
        }
    }

    pub(super) fn draw(&self, body: Rect, footer: Rect, buffer: &mut Buffer) {
        let label = Line::styled(format!("{}: ", self.label), theme::KEY);
        let [left, right] =
            Layout::horizontal([Length(width_of(&label).min(footer.width * 2 / 3)), Fill(1)])
                .areas(footer);
        put(label, left, buffer);
        self.field.draw(self.example, right, buffer);
        if let Some(problem) = &self.problem {
            put_at_bottom(&Line::styled(problem, theme::BAD), body, buffer);
        }
    }
}
