//! What opens over a screen: a question, a line to type, a form, or a sheet to read.

mod checkpoint_sheets;
mod confirm;
mod field;
mod form;
mod form_view;
mod prompt;
mod sheet;
mod shell;
mod status_sheets;

pub use confirm::Confirm;
use crossterm::event::KeyEvent;
pub use form::Form;
pub use prompt::Prompt;
use ratatui::{
    buffer::Buffer,
    layout::{Constraint::Length, Rect},
    style::Style,
    text::{Line, Span},
    widgets::{Block, BorderType, Clear, Padding, Widget},
};
pub use sheet::Sheet;
pub use status_sheets::phase_plan;

use crate::{
    feeds::Order,
    keys::Action,
    theme,
    widgets::{hint, put},
    world::World,
};

pub enum Dialog {
    Confirm(Confirm),
    Prompt(Prompt),
    Form(Form),
    Sheet(Sheet),
}

/// What a key in a dialog leads to.
pub enum Reply {
    Stay,
    Close,
    /// Close, and place this order.
    Order(Box<Order>),
    /// Place this order, and stay open until it has succeeded.
    Submit(Box<Order>),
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
            Self::Sheet(sheet) => sheet.press(key, general),
        }
    }

    pub fn paste(&mut self, text: &str) -> Reply {
        match self {
            Self::Prompt(prompt) => return prompt.paste(text),
            Self::Form(form) => form.paste(text),
            Self::Confirm(_) | Self::Sheet(_) => {}
        }
        Reply::Stay
    }

    pub fn draw(&self, world: &World, body: Rect, footer: Rect, buffer: &mut Buffer) {
        let hints = match self {
            Self::Prompt(prompt) => return prompt.draw(body, footer, buffer),
            Self::Confirm(confirm) => confirm.draw(body, buffer),
            Self::Form(form) => form.draw(body, buffer),
            Self::Sheet(sheet) => sheet.draw(world, body, buffer),
        };
        put(
            Line::from_iter(hints.into_iter().flat_map(|(key, label)| hint(key, label))),
            footer,
            buffer,
        );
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

dialogs_from!(Confirm, Prompt, Form, Sheet);
