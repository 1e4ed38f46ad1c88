//! Learning in games, after Chasnov's notebooks: gradient dynamics, and tests of where they end.
//!
//! A [`Game`] is a cost for each player. [`Game::at`] gives its operators at a [`Point`], a
//! [`Learner`] follows a [`Rule`], and a [`Verdict`] says what a point is. Derivatives come from
//! autodiff in f64.

mod catalogue;
mod game;
pub(crate) mod job;
mod newton;
mod point;
mod rules;
#[cfg(test)]
mod tests;
mod verdict;

pub use game::Game;
pub use newton::{nash_near, stackelberg_near};
pub use point::{Lead, Point};
pub use rules::Learner;
pub use towerctl_kinds::Rule;
pub use verdict::{Finding, Outcome, Verdict};
