//! The terminal screens that record, replay, watch and label, and the GIFs that they export.

mod animation;
mod labelling;
mod pace;
mod page;
mod picture;
mod recorder;
mod replay;
mod screen;
mod steering;
mod takes;
mod verify;
mod watch;

pub use animation::Animation;
pub use labelling::label;
pub use pace::GAME_RATE;
pub use picture::Graphics;
pub use recorder::Recorder;
pub use replay::replay;
pub use screen::{Screen, stop_flag};
pub use takes::Takes;
pub use verify::verify;
pub use watch::{Agent, watch};
