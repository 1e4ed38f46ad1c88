//! Obstacle Tower: frames, actions, the built-in game, the Unity link and data sets.

mod action;
mod builtin;
pub mod data;
mod frame;
mod game;
mod label;
mod live;
pub mod model_link;
pub mod settings;
mod unity;
mod workers;

pub use action::Action;
pub use builtin::{
    DEFAULT_FLOORS, FloorPlan, Landmark, MAX_FLOORS, Perspective, Point, ScriptedPlayer, Sun,
    Theme, ThemeChoice, Tower, TowerOptions, Visuals,
};
pub use frame::Frame;
pub use game::{End, Observation, Step};
pub use label::{Label, Labels};
pub use live::live_frame;
pub use unity::{find_game, serve_tower};
pub use workers::{Abandoned, SavedGames, SingleGame, Start, WorkerMonitor, WorkerReply, Workers};
