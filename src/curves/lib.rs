//! A job's metrics: where they come from, which of them still count, and how they become curves.
//!
//! Every source ends up as lines of `metrics.jsonl`. One rule, in `reader`, says which lines a
//! roll-back abandons, and the charts, the sparklines, the export and the status all follow it.

mod curve;
mod floors;
pub mod format;
mod history;
mod job;
mod latest;
mod marks;
mod printed;
mod reader;
mod scale;
mod trend;

pub use curve::{Curve, Orbit};
pub use floors::{ClearRates, FloorRecord};
pub use history::{Axis, History, Interval, Point, Smoothing, Summary, Trace, View};
pub use job::Curves;
pub use latest::{rebuild_status, update_status};
pub use marks::{Mark, MarkKind, Marks};
pub use printed::LogParser;
pub use reader::{all_lines, live_lines};
pub use scale::{Scale, ticks_on};
pub use trend::trend;
