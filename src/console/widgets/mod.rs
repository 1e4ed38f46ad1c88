//! Things to draw with. None of them knows about jobs or screens.

mod axes;
mod bars;
mod chart;
mod dots;
mod picture;
mod portrait;
mod scale;
mod table;
mod text;

pub use bars::{floor_bars, gauge, sparkline};
pub use chart::{Chart, Curve};
pub use picture::Picture;
pub use portrait::{Orbit, Portrait};
pub use scale::{Scale, ticks_on};
pub use table::{Column, Scroll, Table};
pub use text::{fact, heading, hint, placeholder, put, put_at_bottom, rule, width_of, wrap};
