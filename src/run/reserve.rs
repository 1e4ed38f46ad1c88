//! Room that is set aside for a small JSON file, so that it can be replaced on a full disk too.
//!
//! The room is a hidden spare file. It is overwritten in place, which needs no new block or inode,
//! and then trades names with the file.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::files::{self, Durability};

const SPARE_BYTES: u64 = 16 << 10;
pub const SPARE_SUFFIX: &str = ".spare";

pub(crate) fn set_aside(path: &Path) -> Result<()> {
    let mut spare = files::open_append(&spare_of(path))?;
    let lacking = SPARE_BYTES.saturating_sub(spare.metadata()?.len());
    let written = spare.write_all(&vec![b' '; lacking as usize]);
    written.with_context(|| format!("cannot write {}", spare_of(path).display()))
}

pub(crate) fn release(path: &Path) {
    fs::remove_file(spare_of(path)).ok();
}

pub(crate) fn replace(path: &Path, json: &[u8], durability: Durability) -> io::Result<()> {
    let spare_path = spare_of(path);
    let spare = File::options().write(true).open(&spare_path)?;
    // Padded and not cut, as a block that is given up may never be had again.
    let mut padded = json.to_vec();
    padded.resize(json.len().max(spare.metadata()?.len() as usize), b' ');
    spare.write_all_at(&padded, 0)?;
    spare.sync_all()?;
    match renameat_with(CWD, &spare_path, CWD, path, RenameFlags::EXCHANGE) {
        // The file is new, or its file system has no exchange. A heartbeat is not worth the spare.
        Err(_) if durability == Durability::Synced => fs::rename(spare_path, path),
        exchanged => Ok(exchanged?),
    }
}

fn spare_of(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    path.with_file_name(format!(".{name}{SPARE_SUFFIX}"))
}
