//! Telling scripted data from a user's own, so that no folder ever holds both.

use std::path::{Path, PathBuf};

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
