//! A history kept in a file, so that a long job's metrics are parsed only once.
//!
//! The cache is disposable. Whatever is wrong with it, the metrics are simply read again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use towerctl_run::files::{self, Durability};

use super::History;

/// The file is this line, a [`History`] in postcard's encoding, and the CRC-32C of that encoding.
/// Raise the first number when a stored type or the rule for roll-backs changes.
const HEADER: &str = concat!("towerctl curves 1 ", env!("CARGO_PKG_VERSION"), "\n");
/// Several times what the most buckets that a history can have take.
const MAX_BYTES: u64 = 256 << 20;
/// The last room on a disk is left to the jobs.
const LEAST_FREE_BYTES: u64 = 256 << 20;

pub fn path_for(metrics: &Path) -> PathBuf {
    metrics.with_extension("cache")
}

/// The history as it was saved. Its stamp tells whether it still stands for `metrics`.
pub fn load(metrics: &Path) -> Option<History> {
    let path = path_for(metrics);
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
    let bytes = fs::read(path).ok()?;
    let (encoded, checksum) = bytes.strip_prefix(HEADER.as_bytes())?.split_last_chunk()?;
    if crc32c::crc32c(encoded) != u32::from_le_bytes(*checksum) {
        return None;
    }
    let mut history: History = postcard::from_bytes(encoded).ok()?;
    history.file.path = metrics.to_owned();
    Some(history)
}

/// Of two that save at once either may win, since each replaces the whole file with a true history.
pub fn save(history: &History) -> Result<()> {
    let metrics = &history.file.path;
    ensure!(files::free_bytes(metrics)? >= LEAST_FREE_BYTES, "the disk is nearly full");
    let mut bytes = postcard::to_extend(history, Vec::from(HEADER))?;
    let checksum = crc32c::crc32c(&bytes[HEADER.len()..]);
    bytes.extend(checksum.to_le_bytes());
    files::replace(&path_for(metrics), &bytes, Durability::Cached)
}
