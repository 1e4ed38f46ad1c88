//! The console: six screens over the supervisor's views and the jobs' run directories.
//!
//! [`App`](app::App) turns keys and messages into new state and effects, and draws that state.
//! It does no I/O. It says what it [wants](feeds::Wants) to see, and [`feeds`] fetch that on
//! threads of their own, so no file and no supervisor can hold up a key.

mod app;
mod dialogs;
mod feeds;
mod format;
pub mod history;
mod keys;
mod log;
mod runtime;
mod screens;
mod series;
mod terminal;
mod theme;
mod widgets;
mod world;

pub use feeds::Digest;
pub use runtime::run;
pub use terminal::Session;
pub use theme::Theme;
pub use widgets::{Curve, Orbit, Picture, Scale, ticks_on};
