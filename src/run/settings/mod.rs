//! The settings engine, and the settings that it takes to run a job of any kind.
//!
//! A layer of settings is a list of keys and their text. The text is parsed by the type that the
//! key is declared with, so `1e3` is a count for one key and the start of an id for another.

mod declare;
mod document;
pub mod parsers;
mod reader;
mod shared;
mod slurm;
mod stop;

use std::collections::BTreeMap;

pub use declare::{Derived, Field, KeyGroup};
pub use document::{Assignment, Entry, Origin, parse_document};
pub use reader::{Invalid, Read, Reader};
use serde::{Deserialize, Serialize};
pub use shared::{Device, Guards, Precision, Restart, Saving, Shared};
pub use slurm::Slurm;
pub use stop::{Elapsed, Reached, Stop};

/// One of a job's [secrets](crate::secrets), so neither `run.toml` nor a checkpoint holds it.
pub const GUARD_COMMAND: &str = "guard.command";

/// A mistake in the user's settings. Programs exit with status 2 on it.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct SettingsError {
    pub origin: Origin,
    /// The setting at fault, where there is one, so that a form can point at it.
    pub key: Option<String>,
    pub problem: String,
}

/// A job's settings as they are stored and sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    pub kind: String,
    /// Texts by key.
    pub settings: BTreeMap<String, String>,
}
