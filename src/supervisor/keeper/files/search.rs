//! A bounded search for new files, in folders that may also hold a data set of millions.

use std::{
    collections::{BinaryHeap, HashSet},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

const MAX_ENTRIES: usize = 50_000;
/// A folder is left after this many plain files of no interest.
const MAX_FILES_IN_FOLDER: usize = 2000;
const MAX_DEPTH: usize = 10;
const NEVER: [&str; 5] = ["__pycache__", "site-packages", "node_modules", "/proc", "/sys"];

/// The files below `roots` that `is_wanted` by name and were written after `since`, without links
/// in their paths. The folders that changed last are searched first. `left_out` is not entered.
pub fn new_files(
    roots: &[PathBuf],
    left_out: &Path,
    since: SystemTime,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<(PathBuf, SystemTime)> {
    let identity = |about: &Metadata| (about.dev(), about.ino());
    let mut seen: HashSet<_> = left_out.metadata().iter().map(identity).collect();
    let now = SystemTime::now();
    let mut pending: BinaryHeap<_> =
        roots.iter().map(|root| (now, MAX_DEPTH, root.clone())).collect();
    let mut found = Vec::new();
    let mut budget = MAX_ENTRIES;
    while let Some((_, depth, folder)) = pending.pop() {
        let mut files = 0;
        for entry in folder.read_dir().into_iter().flatten().flatten().take(budget) {
            budget -= 1;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            let path = entry.path();
            if entry.file_type().is_ok_and(|it| it.is_file()) && !is_wanted(&name) {
                files += 1;
                if files > MAX_FILES_IN_FOLDER {
                    break;
                }
            } else if !name.starts_with('.')
                && !NEVER.iter().any(|never| *never == name || Path::new(never) == path)
                && let Ok(about) = path.metadata()
                && let Ok(modified) = about.modified()
            {
                // Most file systems count two links for a folder that holds no other.
                let may_hold_new = modified >= since || about.nlink() != 2;
                if about.is_dir() && depth > 0 && may_hold_new && seen.insert(identity(&about)) {
                    pending.push((modified, depth - 1, path));
                } else if about.is_file() && modified >= since && is_wanted(&name) {
                    found.extend(path.canonicalize().map(|path| (path, modified)));
                }
            }
        }
    }
    found.sort();
    found.dedup();
    found
}
