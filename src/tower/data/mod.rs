//! Recordings and labelled frames on disk, in the formats of obs-tower2.
//!
//! Whatever a data set holds and a reader cannot use is listed as [`Skipped`], with the reason.

mod audit;
mod files;
mod job_check;
mod labelled;
mod origin;
mod recording;
mod split;
mod stats;
mod writer;

pub use audit::{Audit, DataSets};
pub use files::{Skipped, summarize};
pub use job_check::DataCheck;
pub use labelled::{LabelSet, LabelledFrame, write_label, write_own_label};
pub use origin::{BUILTIN_VERSION, Destination, SCRIPTED_VERSION};
pub use recording::{Recording, RecordingSet};
pub use split::{Split, draw_uid};
pub use stats::SplitStats;
pub use writer::{RecordingWriter, recover_interrupted};
