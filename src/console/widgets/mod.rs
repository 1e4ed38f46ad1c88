//! Things to draw with. None of them knows about jobs or screens.

mod axes;
mod bars;
mod chart;
mod dots;
mod picture;
mod portrait;
mod table;
mod text;

pub use bars::{floor_bars, gauge, sparkline};
pub use chart::Chart;
pub use picture::Picture;
pub use portrait::Portrait;
pub use table::{Column, Scroll, Table};
pub use text::{
    fact, heading, hint, placeholder, put, put_at_bottom, put_lines, rule, width_of, wrap,
};
