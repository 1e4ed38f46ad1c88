//! Unity's Obstacle Tower over the ML-Agents protocol, and the built-in tower standing in for it.
//!
//! The trainer is the gRPC server and the game its client. Each command is the reply to the game's
//! pending call, and its result is the game's next call.

mod binary;
mod connection;
mod display;
mod game;
mod gate;
mod launcher;
mod link;
mod parameters;
mod report;
mod side_channel;
mod stand_in;
mod wire;

pub use binary::find_game;
pub(crate) use connection::Fault;
pub(crate) use game::UnityGame;
pub(crate) use launcher::Launcher;
pub use stand_in::serve_tower;
