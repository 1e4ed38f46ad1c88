//! Other programs' logs, turned into lines of a job's `metrics.jsonl`.

mod counting;
mod events;
mod file_set;
mod log_file;
mod printed;
mod rows;
mod runs;
mod writer;

pub use file_set::FileSet;
pub use log_file::{Format, Reading};
pub use printed::{Pattern, Printed};
pub use runs::{is_event_file, is_known_table, logs_in, runs_in};
pub use writer::MetricWriter;

/// For a user whose job or file gave no curve.
pub const WHAT_IS_READ: &str = "towerctl reads TensorBoard event files, CSV and JSON logs, and \
    printed lines such as `step 12: loss=0.3` or `Epoch: 2, Val Loss: 0.4`. \
    `--set pattern=REGEX` reads other lines";
