//! The check of a job's data before it starts.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use towerctl_run::Home;

use super::origin::Origin;
use super::{LabelSet, LabelledFrame, Recording, RecordingSet, Skipped, Split, summarize};
use crate::Frame;
use crate::settings::{Data, Game};

/// Frames that are decoded, to refuse a set in which nothing can be read.
const SAMPLE_SIZE: usize = 16;

/// Each check refuses data that is missing or broken, and collects warnings about the rest.
pub struct DataCheck<'a> {
    game: Game,
    data: &'a Data,
    home: &'a Home,
    pub warnings: Vec<String>,
}

/// What recordings and labels have in common.
struct Set<'a, Item> {
    noun: &'static str,
    folder: &'a Path,
    /// Whether the user chose the folder.
    named: bool,
    way_out: &'static str,
    split: fn(&Item) -> Split,
    is_scripted: fn(&Item) -> bool,
    decode: fn(&Item) -> Result<Frame>,
}

impl<'a> DataCheck<'a> {
    pub fn new(game: Game, data: &'a Data, home: &'a Home) -> Self {
        Self { game, data, home, warnings: Vec::new() }
    }

    /// Whether scripted demonstrations may be made, and are what a pipeline should train on.
    pub fn demos(&self) -> Result<()> {
        ensure!(
            self.game == Game::Builtin,
            "the scripted player only plays the built-in tower. For the Unity game, make \
             recordings with `towerctl record` or name a data set with data.recordings and \
             data.labels"
        );
        let named = self.data.recordings.as_ref().or(self.data.labels.as_ref()).cloned();
        let own = named
            .or_else(|| Origin::Own.first_in(&self.home.recordings_dir()))
            .or_else(|| Origin::Own.first_in(&self.home.labels_dir()));
        match own {
            Some(path) => bail!(
                "{} is your own data, and scripted data never mixes with it. Train on it without \
                 demos, or run demos in another home with --home",
                path.display()
            ),
            None => Ok(()),
        }
    }

    pub fn recordings(&mut self) -> Result<Vec<Recording>> {
        let data = self.data;
        let set = Set {
            noun: "recordings",
            folder: &data.recordings_dir(self.home),
            named: data.recordings.is_some(),
            way_out: "`towerctl record`, or name a folder with data.recordings or \
                      OBS_TOWER_RECORDINGS",
            split: Recording::split,
            is_scripted: Recording::is_scripted,
            decode: |recording| recording.frame(recording.actions.len() / 2),
        };
        let opened = RecordingSet::open(set.folder).map(|set| (set.recordings, set.skipped));
        let recordings = self.usable(&set, opened)?;
        if recordings.iter().any(|recording| recording.game() != recordings[0].game()) {
            let folder = set.folder.display();
            self.warnings.push(format!("{folder} mixes the built-in tower with the Unity game"));
        }
        Ok(recordings)
    }

    pub fn labels(&mut self) -> Result<Vec<LabelledFrame>> {
        let data = self.data;
        let set = Set {
            noun: "labels",
            folder: &data.labels_dir(self.home),
            named: data.labels.is_some(),
            way_out: "`towerctl label`, or name a folder with data.labels or OBS_TOWER_IMAGE_LABELS",
            split: LabelledFrame::split,
            is_scripted: LabelledFrame::is_scripted,
            decode: LabelledFrame::frame,
        };
        self.usable(&set, LabelSet::open(set.folder).map(|set| (set.frames, set.skipped)))
    }

    fn usable<Item>(
        &mut self,
        set: &Set<Item>,
        opened: Result<(Vec<Item>, Vec<Skipped>)>,
    ) -> Result<Vec<Item>> {
        let (noun, folder) = (set.noun, set.folder.display());
        self.inspect(set, opened).map_err(|problem| {
            let scriptable = self.demos().is_ok();
            let demos = if scriptable { "`towerctl start demos` or " } else { "" };
            let way_out = set.way_out;
            anyhow::anyhow!(
                "no {noun} to train on in {folder}: {problem:#}. Make some with {demos}{way_out}"
            )
        })
    }

    fn inspect<Item>(
        &mut self,
        set: &Set<Item>,
        opened: Result<(Vec<Item>, Vec<Skipped>)>,
    ) -> Result<Vec<Item>> {
        let (noun, folder) = (set.noun, set.folder.display());
        ensure!(set.folder.exists(), "the folder does not exist");
        let (items, skipped) = opened?;
        ensure!(!items.is_empty() || !skipped.is_empty(), "the folder is empty");
        ensure!(!items.is_empty(), "{}", summarize(&skipped));
        if !skipped.is_empty() {
            self.warnings.push(format!("{noun}: {}", summarize(&skipped)));
        }

        let scripted = items.iter().filter(|item| (set.is_scripted)(item)).count();
        ensure!(
            scripted == 0 || scripted == items.len(),
            "{scripted} of the {} are scripted, and scripted data never mixes with your own, so \
             move one kind out",
            items.len()
        );
        if scripted > 0 && self.game == Game::Unity {
            ensure!(set.named, "they are scripted, and cannot stand in for the Unity game's");
            self.warnings.push(format!("the {noun} in {folder} are not of the Unity game"));
        }

        let train: Vec<_> = items.iter().filter(|item| (set.split)(item) == Split::Train).collect();
        ensure!(!train.is_empty(), "all are in the test split, as their uid is below 100000000");
        if train.len() == items.len() {
            self.warnings.push(format!(
                "the test split of the {noun} in {folder} is empty, so there is no test loss"
            ));
        }

        let sample = train.iter().step_by(train.len().div_ceil(SAMPLE_SIZE));
        let sampled = sample.len();
        let failures: Vec<_> = sample.filter_map(|item| (set.decode)(item).err()).collect();
        if let Some(first) = failures.first() {
            let problem = format!("{} of {sampled} sampled frames are broken", failures.len());
            ensure!(failures.len() < sampled, "{problem}: {first:#}");
            self.warnings.push(format!("{noun}: {problem}, and will be skipped: {first:#}"));
        }
        Ok(items)
    }

    /// The home's scripted data never stands in for the missing half of another game's set.
    pub fn same_game(&self, recordings: &[Recording], labelled: &[LabelledFrame]) -> Result<()> {
        let data = self.data;
        if data.labels.is_none() && labelled.iter().any(LabelledFrame::is_scripted) {
            ensure!(
                recordings.iter().all(|recording| recording.game() == Game::Builtin),
                "the labels in {} are scripted, and your recordings are of the Unity game. Make \
                 your own with `towerctl label`, or name them with data.labels",
                self.home.labels_dir().display()
            );
        }
        if data.recordings.is_none() && recordings.iter().any(Recording::is_scripted) {
            let uids: HashSet<_> = recordings.iter().map(|recording| recording.uid).collect();
            ensure!(
                labelled.iter().any(|frame| frame.is_scripted() || uids.contains(&frame.uid)),
                "the recordings in {} are scripted, and your labels are of other frames. Name \
                 your recordings with data.recordings, or train with --set method=supervised",
                self.home.recordings_dir().display()
            );
        }
        Ok(())
    }
}
