//! The sled tree: one small record for each checkpoint, in order of job and step.
//!
//! It only ever mirrors files, so the cure for any fault in it is to start a new one.

use std::{
    fs,
    panic::catch_unwind,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use towerctl_run::{CheckpointRef, Home, JobName, files};

use crate::CheckpointView;

/// No job's name starts with a dot.
const MARKS_KEY: &str = ".marks";
/// sled is slow to give space back, so an index is replaced once it outgrows these.
const BASE_BYTES: u64 = 8 << 20;
const BYTES_PER_CHECKPOINT: u64 = 4 << 10;

pub struct Index {
    database: sled::Db,
    /// `None` for an index in memory.
    folder: Option<PathBuf>,
    has_failed: AtomicBool,
}

impl Index {
    pub fn open(home: &Home) -> Result<Self> {
        Self::on_disk(folder(home)).or_else(|error| {
            log!("the catalog is damaged, and is rebuilt from the run directories: {error:#}");
            Self::empty(home)
        })
    }

    /// In memory if need be, so that a user can still list and delete on a full disk.
    pub fn empty(home: &Home) -> Result<Self> {
        remove_sled(&folder(home));
        Self::on_disk(folder(home)).or_else(|error| {
            log!("the catalog is kept in memory: {error:#}");
            Self::in_memory()
        })
    }

    pub fn in_memory() -> Result<Self> {
        // The folder goes at once. sled keeps its one file open.
        let folder =
            tempfile::tempdir_in("/dev/shm").context("cannot keep the catalog anywhere")?;
        Ok(Self { database: open_sled(folder.path())?, folder: None, has_failed: false.into() })
    }

    fn on_disk(folder: PathBuf) -> Result<Self> {
        files::create_private_dir(&folder)?;
        Ok(Self { database: open_sled(&folder)?, folder: Some(folder), has_failed: false.into() })
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// Whether it has been deleted, or has grown out of proportion.
    pub fn is_worn(&self, checkpoints: usize) -> bool {
        let allowed = BASE_BYTES + BYTES_PER_CHECKPOINT * checkpoints as u64;
        let fits =
            |folder: &PathBuf| folder.join("db").metadata().is_ok_and(|db| db.len() <= allowed);
        !self.folder.as_ref().is_none_or(fits)
    }

    /// One job's, or all, from the keys alone.
    pub fn references(&self, job: Option<&JobName>) -> Result<Vec<CheckpointRef>> {
        let keys = self.database.scan_prefix(prefix(job)).keys();
        let keys = keys.filter(|key| !key.as_ref().is_ok_and(|key| key == MARKS_KEY.as_bytes()));
        self.checked(keys.map(|key| parse_key(&key?).context("a key is damaged")).collect())
    }

    pub fn records(&self, job: &JobName) -> Result<Vec<CheckpointView>> {
        let values = self.database.scan_prefix(prefix(Some(job))).values();
        let mut records: Vec<CheckpointView> =
            self.checked(values.map(|value| decode(&value?)).collect())?;
        // A program's file names may count epochs, steps or nothing, so only time orders them.
        records.sort_by_key(|record| record.external.as_ref().map(|_| record.created));
        Ok(records)
    }

    pub fn change(&self, added: &[CheckpointView], removed: &[CheckpointRef]) -> Result<()> {
        // Not a batch: a change that is cut short is completed by the next comparison with files.
        let change = || {
            for record in added {
                self.database.insert(key(&record.reference), serde_json::to_vec(record)?)?;
            }
            removed.iter().try_for_each(|gone| self.database.remove(key(gone)).map(drop))?;
            Ok(self.database.flush().map(drop)?)
        };
        self.checked(change())
    }

    pub fn marks<T: DeserializeOwned>(&self) -> Option<T> {
        decode(&self.database.get(MARKS_KEY).ok()??).ok()
    }

    pub fn set_marks(&self, marks: &impl Serialize) {
        let set = || {
            self.database.insert(MARKS_KEY, serde_json::to_vec(marks)?)?;
            Ok(self.database.flush()?)
        };
        self.checked(set()).ok();
    }

    fn checked<T>(&self, outcome: Result<T>) -> Result<T> {
        self.has_failed.fetch_or(outcome.is_err(), Relaxed);
        outcome.context("the catalog has failed and is being rebuilt, so try again")
    }
}

fn folder(home: &Home) -> PathBuf {
    home.path().join("catalog")
}

/// Only what sled made, since a home may be a folder in which the user has a `catalog` too.
fn remove_sled(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if ["conf", "db", "blobs"].contains(&name.as_str()) || name.starts_with("snap.") {
            fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())).ok();
        }
    }
}

fn open_sled(folder: &Path) -> Result<sled::Db> {
    let open = || {
        // Every change is flushed by hand, so no thread needs to wake for that.
        let config = sled::Config::new().path(folder).cache_capacity(1 << 20).flush_every_ms(None);
        config.open()
    };
    // It asserts on some damaged files.
    Ok(catch_unwind(open).ok().context("sled cannot read its files")??)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(bytes)?)
}

fn prefix(job: Option<&JobName>) -> String {
    job.map(|job| format!("{job} ")).unwrap_or_default()
}

/// A space sorts before every character of a name, and the padding sorts steps.
fn key(reference: &CheckpointRef) -> Vec<u8> {
    format!("{} {:020} {}", reference.job, reference.step, reference.id).into_bytes()
}

fn parse_key(key: &[u8]) -> Option<CheckpointRef> {
    let mut parts = str::from_utf8(key).ok()?.split(' ');
    let job = parts.next()?.parse().ok()?;
    let step = parts.next()?.parse().ok()?;
    Some(CheckpointRef { job, step, id: parts.next()?.parse().ok()? })
}
