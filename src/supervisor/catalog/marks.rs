//! `marks.json`: tags and pins, the only facts about checkpoints that their folders do not hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use towerctl_run::{
    CheckpointId, CheckpointRef, Home,
    files::{self, Durability},
};

use super::index::Index;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    pub tags: BTreeMap<String, CheckpointRef>,
    pub pins: BTreeSet<CheckpointId>,
}

impl Marks {
    /// The file and the index each make up for the loss of the other. With both damaged there is
    /// no going on, as retention would delete what was pinned.
    pub fn load(home: &Home, index: &Index) -> Result<Self> {
        let stored = files::read_if_present(&path(home))?;
        let is_json = |bytes: &Vec<u8>| serde_json::from_slice::<serde_json::Value>(bytes).is_ok();
        match (stored, index.marks::<Self>()) {
            (stored, Some(copy)) if !stored.as_ref().is_some_and(is_json) => {
                log!("marks.json is lost or damaged, and is restored from the catalog");
                copy.save(home, index).map(|()| copy)
            }
            (None, _) => Ok(Self::default()),
            (Some(bytes), copy) => {
                let marks: Self = files::from_json(&bytes).with_context(|| {
                    let path = path(home).display().to_string();
                    format!("cannot read {path}. Mend it, or delete it to drop all tags and pins")
                })?;
                if copy.as_ref() != Some(&marks) {
                    index.set_marks(&marks);
                }
                Ok(marks)
            }
        }
    }

    pub fn save(&self, home: &Home, index: &Index) -> Result<()> {
        files::write_json(&path(home), self, Durability::Synced)?;
        index.set_marks(self);
        Ok(())
    }
}

fn path(home: &Home) -> PathBuf {
    home.path().join("marks.json")
}
