//! Which files are logs, and which of the folders below one hold a run.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

const MAX_FOLDERS: usize = 100_000;
const TRAINER_STATE: &str = "trainer_state.json";

/// By TensorBoard's own rule.
pub fn is_event_file(name: &str) -> bool {
    name.contains("tfevents") && !name.ends_with(".profile-empty")
}

/// The names that Lightning, Stable-Baselines3, RLlib and Ultralytics give their logs.
pub fn is_known_table(name: &str) -> bool {
    ["metrics.csv", "progress.csv", "results.csv"].contains(&name) || name.ends_with("monitor.csv")
}

/// Each folder at or below `root` that holds logs, with those logs. Both are in order of name.
pub fn runs_in(root: &Path) -> Result<Vec<(PathBuf, Vec<PathBuf>)>> {
    let mut runs = Vec::new();
    let mut pending = vec![root.to_owned()];
    let mut seen = HashSet::new();
    while let Some(folder) = pending.pop() {
        // A link may lead back.
        if !seen.insert(folder.canonicalize()?) {
            continue;
        }
        ensure!(seen.len() <= MAX_FOLDERS, "it holds over {MAX_FOLDERS} folders");
        let (logs, folders) =
            list(&folder).with_context(|| format!("cannot list {}", folder.display()))?;
        pending.extend(folders);
        runs.extend((!logs.is_empty()).then_some((folder, logs)));
    }
    runs.sort();
    // Hugging Face puts the log so far into every checkpoint, so only the fullest counts.
    let snapshot = |folder: &Path| {
        let step =
            folder.file_name()?.to_str()?.strip_prefix("checkpoint-")?.parse::<u64>().ok()?;
        Some((folder.parent()?.to_owned(), step))
    };
    let snapshots: Vec<_> = runs.iter().filter_map(|(folder, _)| snapshot(folder)).collect();
    runs.retain(|(folder, _)| {
        snapshot(folder).is_none_or(|(parent, step)| {
            let is_newest = snapshots.iter().all(|other| other.0 != parent || other.1 <= step);
            folder == root || (is_newest && !parent.join(TRAINER_STATE).exists())
        })
    });
    Ok(runs)
}

/// Those of one run.
pub fn logs_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    list(folder).map(|(logs, _)| logs)
}

/// The logs in `folder`, and the folders in it.
fn list(folder: &Path) -> io::Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let mut logs = Vec::new();
    let mut folders = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_json = [TRAINER_STATE, "metrics.jsonl", "progress.json"].contains(&name.as_str());
        if name.starts_with('.') {
            continue;
        } else if !entry.file_type()?.is_file() && entry.path().is_dir() {
            folders.push(entry.path());
        } else if is_event_file(&name) || is_known_table(&name) || is_json {
            logs.push(entry.path());
        }
    }
    logs.sort();
    Ok((logs, folders))
}
