//! A job's metrics: where they come from, which of them still count, and how they become curves.
//!
//! Every source ends up as lines of `metrics.jsonl`. One rule, in `track`, says which points of a
//! curve count, and the charts, the sparklines, the export and the status all follow it.

mod curve;
mod floors;
pub mod format;
mod history;
mod job;
mod latest;
mod marks;
mod per_curve;
mod reader;
mod scale;
pub mod sources;
mod track;
mod trend;
mod vocabulary;

pub use curve::{Curve, Orbit, held_out};
pub use floors::{ClearRates, FloorRecord};
pub use history::{Axis, History, Interval, Point, Smoothing, Summary, Trace, View};
pub use job::Curves;
pub use latest::Latest;
pub use marks::{Mark, MarkKind, Marks};
pub use per_curve::MAX_CURVES;
pub use reader::{all_lines, live_lines};
pub use scale::{Scale, ticks_on};
pub use trend::trend;
