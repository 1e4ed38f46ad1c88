//! Decision-focused RL and learning in games, which share the training loop with the recipe.

mod decision_focused;
pub mod games;
mod tensors;

pub use decision_focused::run as run_decision_focused;
pub use games::job::run as run_dynamics;
