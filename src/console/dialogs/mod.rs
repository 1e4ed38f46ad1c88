//! What opens over a screen: a question, a line to type, a form, or a page to read.

mod checkpoint_pages;
mod confirm;
mod field;
mod form;
mod pager;
mod prompt;
mod shell;
mod status_pages;

pub use confirm::Confirm;
use crossterm::event::KeyEvent;
pub use form::Form;
pub use pager::Pager;
pub use prompt::Prompt;
use ratatui::{
    layout::Constraint::Length,
    prelude::*,
    widgets::{Block, BorderType, Clear, Padding},
};
pub use status_pages::phase_plan;

use crate::{
    feeds::Operation,
    keys::Action,
    store::Store,
    theme,
    widgets::{hint, put},
};

pub enum Dialog {
    Confirm(Confirm),
    Prompt(Prompt),
    Form(Form),
    Pager(Pager),
}

/// What a key in a dialog leads to.
pub enum Reply {
    Stay,
    Close,
    /// Close, and place this operation.
    Operation(Box<Operation>),
    /// Place this operation, and stay open until it has succeeded.
    Submit(Box<Operation>),
    /// Close, and do what this key does on any screen.
    Leave(Action),
    /// Text for the pane that opened the prompt.
    Typed {
        purpose: Action,
        text: String,
        finished: bool,
    },
}

impl Dialog {
    /// `general` is what the key means on every screen.
    pub fn press(&mut self, key: KeyEvent, general: Option<Action>) -> Reply {
        match self {
            Self::Confirm(confirm) => confirm.press(key),
            Self::Prompt(prompt) => prompt.press(key),
            Self::Form(form) => form.press(key),
            Self::Pager(pager) => pager.press(key, general),
        }
    }

    pub fn paste(&mut self, text: &str) -> Reply {
        match self {
            Self::Prompt(prompt) => return prompt.paste(text),
            Self::Form(form) => form.paste(text),
            Self::Confirm(_) | Self::Pager(_) => {}
        }
        Reply::Stay
    }

    pub fn draw(&self, store: &Store, body: Rect, footer: Rect, buffer: &mut Buffer) {
        let hints = match self {
            Self::Prompt(prompt) => return prompt.draw(body, footer, buffer),
            Self::Confirm(confirm) => confirm.draw(body, buffer),
            Self::Form(form) => form.draw(body, buffer),
            Self::Pager(pager) => pager.draw(store, body, buffer),
        };
        let spans = hints.into_iter().flat_map(|(key, label)| hint(key, label));
        put(Line::from_iter(spans), footer, buffer);
    }
}

/// The keys of a dialog, with what each does.
type Hints = Vec<(&'static str, &'static str)>;

/// The width inside a box that is at most `widest` wide on the outside.
fn inner_width(body: Rect, widest: u16) -> u16 {
    body.width.min(widest).saturating_sub(4)
}

/// Dims `body`, and draws a box in its middle around `width` by `height`. Returns the inside.
fn draw_box(
    title: &str,
    style: Style,
    (width, height): (u16, usize),
    body: Rect,
    buffer: &mut Buffer,
) -> Rect {
    buffer.set_style(body, Style::reset().patch(theme::DIM));
    let height = u16::try_from(height + 2).unwrap_or(u16::MAX);
    let area = body.centered(Length(width + 4), Length(height));
    Clear.render(area, buffer);
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(style)
        .padding(Padding::horizontal(1))
        .title(Span::styled(format!(" {title} "), style.bold()));
    let inside = block.inner(area);
    block.render(area, buffer);
    inside
}

macro_rules! dialogs_from {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Dialog {
            fn from(dialog: $kind) -> Self {
                Self::$kind(dialog)
            }
        }
    )*};
}

dialogs_from!(Confirm, Prompt, Form, Pager);
