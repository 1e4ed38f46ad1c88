//! The terminal screens that record, replay, watch and label, and the GIFs that they export.

mod animation;
mod episodes;
mod labelling;
mod page;
mod picture;
mod recorder;
mod replay;
mod screen;
mod seeking;
mod steering;
mod takes;
mod ticker;
mod verify;
mod watch;

pub use animation::Animation;
pub use episodes::{EpisodeList, Playback, PolicyTrack, replay_episodes};
pub use labelling::label;
pub use picture::Graphics;
pub use recorder::Recorder;
pub use replay::replay;
pub use screen::{PlayTerminal, stop_flag};
pub use takes::TakeSchedule;
pub use ticker::GAME_RATE;
pub use verify::verify;
pub use watch::{Agent, watch};
