//! Noticing that a data set has changed since a job started on it.
//!
//! A stamp is a hash of the names in a folder. Times would not do: copying a home changes them all.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use towerctl_kinds::{DataSet, DataUse, Settings};
use towerctl_run::{Home, checkpoint::Digest};

/// A folder's time is coarse, so one that changed this recently may change again unnoticed.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub type DataStamps = BTreeMap<DataSet, String>;

/// Lists a folder again only when its time has changed.
#[derive(Default)]
pub struct Stamper(RefCell<HashMap<PathBuf, (SystemTime, String)>>);

impl Stamper {
    /// Of what a job with these settings reads.
    pub fn stamps(&self, settings: &Settings, home: &Home) -> DataStamps {
        let DataUse::Reads(data, sets) = settings.task.needs().data else {
            return DataStamps::new();
        };
        let stamp = |&set: &DataSet| Some((set, self.stamp(&set.folders(data, home).0)?));
        sets.iter().filter_map(stamp).collect()
    }

    /// A set that a new job would find different. One that is gone offers nothing new to learn.
    pub fn changed(&self, then: &DataStamps, settings: &Settings, home: &Home) -> Option<DataSet> {
        let DataUse::Reads(data, _) = settings.task.needs().data else { return None };
        let differs = |&(set, old): &(&DataSet, &String)| {
            let (read, preferred) = set.folders(data, home);
            let now = preferred.and_then(|own| self.stamp(&own)).or_else(|| self.stamp(&read));
            now.is_some_and(|now| now != *old)
        };
        then.iter().find(differs).map(|(&set, _)| set)
    }

    /// `None` for a folder that is missing or empty.
    fn stamp(&self, folder: &Path) -> Option<String> {
        let modified = folder.metadata().ok()?.modified().ok()?;
        let mut known = self.0.borrow_mut();
        if let Some((_, stamp)) = known.get(folder).filter(|(time, _)| *time == modified) {
            return Some(stamp.clone());
        }
        // What is still being written is hidden.
        let names: BTreeSet<_> = (folder.read_dir().ok()?.flatten().map(|entry| entry.file_name()))
            .filter(|name| !name.as_encoded_bytes().starts_with(b"."))
            .collect();
        let listing =
            names.into_iter().map(OsString::into_encoded_bytes).collect::<Vec<_>>().join(&b'/');
        let stamp = (!listing.is_empty()).then(|| Digest::of(&listing).blake3)?;
        if modified.elapsed().is_ok_and(|age| age > SETTLING_TIME) {
            known.insert(folder.to_owned(), (modified, stamp.clone()));
        }
        Some(stamp)
    }
}
