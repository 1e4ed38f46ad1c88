//! Labelling frames by hand: which frame comes next, and the web page that shows it.
//!
//! A [`Deck`] deals frames and saves their labels. The page and the terminal screen both drive one.

mod deck;
mod guard;
mod sampler;
mod server;

pub use deck::{Card, Deck, Progress, REACTION_TIME, SaveOutcome};
pub use sampler::{Classify, KEY_HORIZON};
pub use server::Server;
