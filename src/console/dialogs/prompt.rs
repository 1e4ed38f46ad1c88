//! A line to type in place of the footer.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{
    buffer::Buffer,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    text::Line,
};

use super::{
    Reply,
    field::{Content, Field},
};
use crate::{
    feeds::Order,
    keys::Action,
    log::Filter,
    theme,
    widgets::{put, put_at_bottom, width_of},
};

enum Purpose {
    /// Applies as it is typed.
    Filter,
    Find,
    Order(Box<dyn Fn(String) -> Order>),
}

pub struct Prompt {
    purpose: Purpose,
    label: String,
    example: &'static str,
    field: Field,
    pub problem: Option<String>,
}

impl Prompt {
    pub fn filter(present: &Filter, example: &'static str) -> Self {
        Self { example, ..Self::new(Purpose::Filter, "Filter".into(), present.typed()) }
    }

    pub fn find() -> Self {
        Self::new(Purpose::Find, "Find".into(), "")
    }

    pub fn order(
        label: String,
        suggested: &str,
        order: impl Fn(String) -> Order + 'static,
    ) -> Self {
        Self::new(Purpose::Order(Box::new(order)), label, suggested)
    }

    fn new(purpose: Purpose, label: String, text: &str) -> Self {
        Self { purpose, label, example: "", field: Field::new(Content::Line, text), problem: None }
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Reply {
        let text = self.field.text().to_owned();
        let finished = |purpose, text| Reply::Typed { purpose, text, finished: true };
        match (key.code, &self.purpose) {
            (KeyCode::Esc, Purpose::Filter) => finished(Action::Filter, String::new()),
            (KeyCode::Enter, _) if self.field.refusal().is_some() => Reply::Stay,
            (KeyCode::Enter, Purpose::Filter) => finished(Action::Filter, text),
            (KeyCode::Esc, _) => Reply::Close,
            (KeyCode::Enter, _) if text.is_empty() => Reply::Close,
            (KeyCode::Enter, Purpose::Find) => finished(Action::Find, text),
            (KeyCode::Enter, Purpose::Order(order)) => Reply::Order(order(text).into()),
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
            Purpose::Filter => Reply::Typed {
                purpose: Action::Filter,
                text: self.field.text().into(),
                finished: false,
            },
            Purpose::Find | Purpose::Order(_) => Reply::Stay,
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
