//! Labelling frames by hand: which frame comes next, and the web page that shows it.
//!
//! A [`LabelQueue`] hands out frames and saves their labels, for the page and the terminal alike.

mod guard;
mod queue;
mod sampler;
mod server;

pub use queue::{Card, LabelQueue, Progress, REACTION_TIME, SaveOutcome};
pub use sampler::{Classify, KEY_HORIZON};
pub use server::Server;
