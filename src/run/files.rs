//! Private, atomic files, and the format version that every stored document carries.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::reserve;

/// The version of everything stored under a home.
pub const FORMAT: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// On the disk before the call returns.
    Synced,
    /// Atomic for readers, but a power cut may lose it. For files that are soon written again.
    Cached,
}

/// A document as it is stored: its fields beside the format version.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<T> {
    pub format: u32,
    #[serde(flatten)]
    pub document: T,
}

#[derive(Deserialize)]
pub(crate) struct Version {
    format: u32,
}

impl Version {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.format <= FORMAT,
            "it has format {}, and this towerctl reads up to {FORMAT}: install the newer release",
            self.format
        );
        Ok(())
    }
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Opens a private file for appending and reading, creating it if need be.
pub fn open_append(path: &Path) -> Result<File> {
    OpenOptions::new()
        .create(true)
        .read(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))
}

/// Replaces `path`, so that a reader sees the old bytes or the new and never a mix.
pub fn replace(path: &Path, bytes: &[u8], durability: Durability) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.as_file_mut().write_all(bytes)?;
        if durability == Durability::Synced {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        if durability == Durability::Synced {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The file's bytes, or `None` if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn to_json<T: Serialize>(document: &T) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Versioned { format: FORMAT, document })?)
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice::<Version>(bytes)?.check()?;
    Ok(serde_json::from_slice(bytes)?)
}

/// On a full disk, it uses the room that [`RunDir::reserve_room`](crate::RunDir::reserve_room) has
/// set aside for the file.
pub fn write_json<T: Serialize>(path: &Path, document: &T, durability: Durability) -> Result<()> {
    let json = to_json(document)?;
    replace(path, &json, durability).or_else(|error| {
        let is_rescued = is_disk_full(&error) && reserve::replace(path, &json, durability).is_ok();
        if is_rescued { Ok(()) } else { Err(error) }
    })
}

/// Whether a write failed for want of space, inodes or quota.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read_if_present(path)?
        .map(|bytes| from_json(&bytes).with_context(|| format!("cannot read {}", path.display())))
        .transpose()
}

/// Bytes that this user may still write on the file system that holds `path`, or will hold it.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let nearest = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    let usage = rustix::fs::statvfs(nearest)?;
    // A file system that makes inodes as it needs them reports none at all.
    let is_out_of_inodes = usage.f_files > 0 && usage.f_favail == 0;
    Ok(if is_out_of_inodes { 0 } else { usage.f_bavail.saturating_mul(usage.f_frsize) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Control;

    #[test]
    fn a_document_of_a_later_release_says_what_to_do() {
        let error = from_json::<Control>(br#"{"format": 2, "shape": "unknown"}"#).unwrap_err();
        assert!(error.to_string().contains("install the newer release"), "{error}");
    }
}
