//! Both data sets together, and the thorough check that decodes every frame in them.

use std::path::{Path, PathBuf};

use crate::settings::Data;
use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use towerctl_run::Home;

use super::files::decode;
use super::recording::frame_path;
use super::{LabelSet, Recording, RecordingSet, Skipped};

/// The recordings and labels that settings point to.
pub struct DataSets {
    pub recordings_dir: PathBuf,
    pub labels_dir: PathBuf,
    pub recordings: RecordingSet,
    pub labels: LabelSet,
}

#[derive(Debug, Serialize)]
pub struct Audit {
    pub frames_read: usize,
    /// What training leaves out, sorted by path.
    pub skipped: Vec<Skipped>,
    /// What training can use only in part.
    pub notes: Vec<Skipped>,
}

impl DataSets {
    /// A folder of the home's that is not there yet is an empty set. A named one must exist.
    pub fn open(data: &Data, home: &Home) -> Result<Self> {
        fn open<Set: Default>(
            folder: &Path,
            named: bool,
            read: fn(&Path) -> Result<Set>,
        ) -> Result<Set> {
            if named || folder.exists() { read(folder) } else { Ok(Set::default()) }
        }
        let (recordings_dir, labels_dir) = (data.recordings_dir(home), data.labels_dir(home));
        Ok(Self {
            recordings: open(&recordings_dir, data.recordings.is_some(), RecordingSet::open)?,
            labels: open(&labels_dir, data.labels.is_some(), LabelSet::open)?,
            recordings_dir,
            labels_dir,
        })
    }

    /// What opening the sets left out.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.recordings.skipped.iter().chain(&self.labels.skipped)
    }

    pub fn frame_count(&self) -> usize {
        let recorded = self.recordings.recordings.iter().map(|recording| recording.frame_count());
        recorded.sum::<usize>() + self.labels.frames.len()
    }

    /// Decodes every frame on all cores, and calls `on_frame` after each.
    pub fn audit(&self, on_frame: impl Fn() + Sync) -> Audit {
        let recorded = self.recordings.recordings.iter().flat_map(|recording| {
            (0..recording.frame_count()).map(|index| frame_path(&recording.path, index))
        });
        let labelled = self.labels.frames.iter().map(|frame| frame.path.clone());
        let failure = |path: PathBuf| {
            let failure = decode(&path).err().map(|cause| Skipped::new(&path, &cause));
            on_frame();
            failure
        };
        let mut skipped: Vec<_> = self.skipped().cloned().collect();
        skipped.par_extend(recorded.chain(labelled).par_bridge().filter_map(failure));
        skipped.sort_by(|left, right| left.path.cmp(&right.path));
        let notes = self.recordings.recordings.iter().flat_map(notes_on).collect();
        Audit { frames_read: self.frame_count(), skipped, notes }
    }
}

fn notes_on(recording: &Recording) -> impl Iterator<Item = Skipped> {
    let others = recording.other_actions();
    let unused = recording.unused_files();
    let reasons = [
        (others > 0)
            .then(|| format!("{others} of its actions are outside the 12, and are not imitated")),
        unused.first().map(|first| {
            let count = unused.len();
            let steps = recording.actions.len();
            format!("{count} of its files, such as {first}, belong to none of its {steps} steps")
        }),
    ];
    reasons.into_iter().flatten().map(|reason| Skipped { path: recording.path.clone(), reason })
}
