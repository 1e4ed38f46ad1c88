//! Batches that are drawn on one thread and read on all, so that no count of threads changes them.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use towerctl_learn::{
    Generator,
    training::{Session, Setup},
};
use towerctl_run::EventKind;
use towerctl_tower::data::Skipped;

/// After this many unreadable draws in a row, the data is taken to be missing.
const MAX_FAILED_DRAWS: usize = 1000;

/// Recordings and images that turned out to be unreadable. Saved, so that each is named once.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BrokenFiles(BTreeSet<PathBuf>);

impl BrokenFiles {
    /// `count` items. Those that cannot be read are drawn anew.
    pub fn draw_batch<D: Send, T: Send>(
        &mut self,
        session: &mut Session,
        count: usize,
        mut draw: impl FnMut() -> Result<D, Skipped>,
        read: impl Fn(D) -> Result<T, Skipped> + Sync,
    ) -> Result<Vec<T>> {
        let mut batch = Vec::new();
        let mut failures = 0;
        while batch.len() < count {
            ensure!(
                failures < MAX_FAILED_DRAWS,
                "{MAX_FAILED_DRAWS} draws in a row could not be read; the job's events name the files"
            );
            let lacking = count - batch.len();
            let items = self.read_all(session, (0..lacking).map(|_| draw()), &read)?;
            failures = if items.is_empty() { failures + lacking } else { 0 };
            batch.extend(items);
        }
        Ok(batch)
    }

    /// The items that can be read, in order. It warns of each file that it skips.
    pub fn read_all<D: Send, T: Send>(
        &mut self,
        session: &mut Session,
        draws: impl Iterator<Item = Result<D, Skipped>>,
        read: impl Fn(D) -> Result<T, Skipped> + Sync,
    ) -> Result<Vec<T>> {
        // A draw may run the classifier, so the job can pause between two.
        let draws = draws.map(|draw| session.poll().map(|()| draw)).collect::<Result<Vec<_>>>()?;
        let items: Vec<_> = draws.into_par_iter().map(|draw| read(draw?)).collect();
        for skipped in items.iter().filter_map(|item| item.as_ref().err()) {
            if self.0.insert(skipped.path.clone()) {
                let text = format!("skipping {skipped} ({} unreadable so far)", self.0.len());
                session.log_event(EventKind::Warning, text)?;
            }
        }
        Ok(items.into_iter().flatten().collect())
    }
}

/// The saved state of an algorithm that only draws from data sets.
#[derive(Clone, Serialize, Deserialize)]
pub struct SamplerState {
    #[serde(rename = "generator")]
    pub(crate) rng: Generator,
    pub(crate) broken: BrokenFiles,
}

impl SamplerState {
    pub(crate) fn of_job(setup: &Setup) -> Result<Self> {
        let fresh = || Self { rng: setup.rng(), broken: BrokenFiles::default() };
        Ok(setup.state()?.unwrap_or_else(fresh))
    }
}
