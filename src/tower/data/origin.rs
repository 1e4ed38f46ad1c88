//! Telling scripted data from a user's own, so that no folder ever holds both.

use std::path::{Path, PathBuf};

use crate::settings::Data;
use anyhow::{Result, ensure};
use towerctl_run::Home;

use super::files::list;
use super::labelled::{LabelName, is_computed};
use super::recording::{ACTIONS_FILE, RecordingName};

/// The game version in the name of a recording by the scripted player.
pub const SCRIPTED_VERSION: &str = "scripted";
/// The game version in the name of a recording that a person made on the built-in tower.
pub const BUILTIN_VERSION: &str = "builtin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Scripted,
    Own,
}

impl Origin {
    /// Of a recording or a label's image, even a broken one. `None` for anything else.
    fn of(path: &Path) -> Option<Self> {
        let scripted = if path.is_dir() {
            match RecordingName::of(path) {
                Ok(name) => name.version == SCRIPTED_VERSION,
                Err(_) => path.join(ACTIONS_FILE).exists().then_some(false)?,
            }
        } else {
            LabelName::of(path).ok().filter(|_| path.extension() == Some("png".as_ref()))?;
            is_computed(path).unwrap_or(false)
        };
        Some(if scripted { Self::Scripted } else { Self::Own })
    }

    /// The first recording or label in `folder` that has this origin.
    pub fn first_in(self, folder: &Path) -> Option<PathBuf> {
        list(folder).ok()?.into_iter().find(|path| Self::of(path) == Some(self))
    }
}

/// The folder that a person's recordings or labels are saved in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub folder: PathBuf,
    /// The scripted set that new jobs stop using once something is saved.
    pub replaces: Option<PathBuf>,
}

impl Destination {
    pub fn for_recordings(data: &Data, home: &Home) -> Result<Self> {
        let beside = data.recordings.is_none().then(|| home.own_recordings_dir());
        Self::choose(data.recordings_dir(home), beside, "data.recordings")
    }

    pub fn for_labels(data: &Data, home: &Home) -> Result<Self> {
        let beside = data.labels.is_none().then(|| home.own_labels_dir());
        Self::choose(data.labels_dir(home), beside, "data.labels")
    }

    fn choose(folder: PathBuf, beside: Option<PathBuf>, setting: &str) -> Result<Self> {
        let is_scripted = |folder: &Path| Origin::Scripted.first_in(folder).is_some();
        let destination = match beside.filter(|_| is_scripted(&folder)) {
            Some(beside) => Self { folder: beside, replaces: Some(folder) },
            None => Self { folder, replaces: None },
        };
        ensure!(
            !is_scripted(&destination.folder),
            "{} holds scripted data, which never mixes with your own. Name another folder with \
             --set {setting}=FOLDER",
            destination.folder.display()
        );
        Ok(destination)
    }

    /// What to tell the user about a change of data set.
    pub fn notice(&self) -> Option<String> {
        Some(format!(
            "{} holds scripted data, so yours goes to {}. New jobs then train on yours; rename \
             that folder to go back.",
            self.replaces.as_ref()?.display(),
            self.folder.display()
        ))
    }
}
