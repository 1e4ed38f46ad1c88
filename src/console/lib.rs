//! The console: six screens over the supervisor's views and the jobs' run directories.
//!
//! [`App`](app::App) turns keys and messages into new state and effects, and draws that state.
//! It does no I/O. It states its [queries](feeds::Queries), and [`feeds`] answer them on
//! threads of their own, so no file and no supervisor can hold up a key.

mod app;
mod describe;
mod dialogs;
mod feeds;
mod format;
mod keys;
mod log;
mod rows;
mod runtime;
mod screens;
mod series;
mod store;
mod terminal;
mod theme;
mod widgets;

pub use feeds::RecentEvents;
pub use format::joined;
pub use runtime::run;
pub use terminal::RawTerminal;
