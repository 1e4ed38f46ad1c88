//! What the learning systems work on, as data, so that it is checked before a job starts and
//! without libtorch.

mod adherence;
mod game_file;
mod mdp;
mod q_layers;

use std::{fs::File, io::Read, path::Path};

pub use adherence::Habit;
pub(crate) use adherence::read_habits;
use anyhow::{Context, Result, ensure};
pub use game_file::{Controller, Costs, GameFile, Matrix, Mixer, QuadraticCost};
pub use mdp::{Mdp, MdpState, Move};
pub(crate) use q_layers::by;
pub use q_layers::{Activation, QLayer, QLayers, QPlan, QShape, Spaces};
use serde::de::DeserializeOwned;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A file that a user has brought.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        ensure!(path.metadata()?.is_file(), "it is not a plain file");
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {} MiB", MAX_FILE_BYTES >> 20);
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Passes the file's text to `parse`, and names the file in its errors.
fn read_text<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let text = String::from_utf8(read(path)?).context("it is not UTF-8 text, so save it as that");
    text.and_then(|text| parse(&text)).with_context(|| path.display().to_string())
}

/// Mistakes name their line.
fn parse_toml<T: DeserializeOwned>(source: &str) -> Result<T> {
    toml::from_str(source).map_err(|error| {
        let before = source.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        anyhow::anyhow!("line {line}: {}", error.message())
    })
}
