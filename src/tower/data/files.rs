//! Reading the files of a data set, which other programs wrote and people have handled.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Frame;

/// Holds the rewards of a few days of play.
const MAX_JSON_BYTES: usize = 64 << 20;
/// Skipped files that a message names. `data check` names them all.
const NAMED_SKIPS: usize = 5;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A file or folder that is left out of a data set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub path: PathBuf,
    pub reason: String,
}

impl Skipped {
    pub fn new(path: impl Into<PathBuf>, cause: &anyhow::Error) -> Self {
        Self { path: path.into(), reason: format!("{cause:#}") }
    }
}

/// Safe to print: a file's name may hold a terminal's control characters.
impl fmt::Display for Skipped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{}: {}", self.path.display(), self.reason);
        formatter.write_str(&line.replace(char::is_control, "\u{fffd}"))
    }
}

/// A path that is not UTF-8 is still reported.
impl Serialize for Skipped {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({ "path": self.path.to_string_lossy(), "reason": self.reason })
            .serialize(serializer)
    }
}

/// The count and the first few, on one line.
pub fn summarize(skipped: &[Skipped]) -> String {
    let named: Vec<_> = skipped.iter().take(NAMED_SKIPS).map(Skipped::to_string).collect();
    let rest = if skipped.len() > NAMED_SKIPS { "; `towerctl data check` names all" } else { "" };
    format!("{} skipped ({}{rest})", skipped.len(), named.join("; "))
}

/// What `folder` holds, sorted by name.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>())
        .with_context(|| format!("cannot list {}", folder.display()))?;
    paths.sort_unstable();
    Ok(paths)
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn open_regular(path: &Path) -> Result<File> {
    // Opening a named pipe would wait for ever.
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    Ok(File::open(path)?)
}

fn read(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let mut file = open_regular(path)?;
    ensure!(file.metadata()?.len() <= max_bytes as u64, "it is larger than {max_bytes} bytes");
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = |bytes: Vec<u8>| {
        Ok(serde_json::from_slice(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes))?)
    };
    read(path, MAX_JSON_BYTES)
        .and_then(parse)
        .with_context(|| format!("cannot read {}", name_of(path)))
}

pub(super) fn decode(path: &Path) -> Result<Frame> {
    Frame::from_png(&read(path, Frame::MAX_PNG_BYTES)?)
}

pub(super) fn read_frame(path: &Path) -> Result<Frame> {
    decode(path).with_context(|| format!("cannot read {}", path.display()))
}
