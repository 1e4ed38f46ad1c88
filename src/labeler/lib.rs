//! Labelling frames by hand: which frame comes next, and the web page that shows it.
//!
//! A [`LabelQueue`] hands out frames and saves their labels, for the page and the terminal alike.
//! The frames are unlabelled ones from the recordings, or those of a [`Review`].

mod card;
mod guard;
mod queue;
mod review;
mod sampler;
mod server;

pub use card::{Card, KEY_HORIZON};
pub use queue::{LabelQueue, Progress, REACTION_TIME, SaveOutcome};
pub use review::Review;
pub use sampler::Classify;
pub use server::Server;
