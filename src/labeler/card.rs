//! One frame as it is offered for labelling, with all that helps to label it.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use towerctl_tower::data::{LabelledFrame, Recording, Split};
use towerctl_tower::model_link::LabelProbs;
use towerctl_tower::{Frame, Label, Labels};

/// How many frames ahead a card looks for a key being picked up.
pub const KEY_HORIZON: usize = 50;

#[derive(Clone, Serialize)]
pub struct Card {
    #[serde(skip)]
    pub(crate) source: Source,
    /// Of its label files, without the extension.
    pub name: String,
    pub split: Split,
    /// `None` if its recording is gone.
    pub floor: Option<u32>,
    pub chances: Option<LabelProbs>,
    /// Whether a key is picked up within [`KEY_HORIZON`] frames. `None` if its recording is gone.
    pub key_ahead: Option<bool>,
    pub saved: Option<Labels>,
    /// Whether it has been saved since it was handed out, by this labeler or another.
    pub is_settled: bool,
    #[serde(skip)]
    pub(crate) is_corrected: bool,
}

/// Where a card's image is.
#[derive(Clone)]
pub(crate) enum Source {
    /// With the frame's index.
    Recording(Arc<Recording>, usize),
    Label(LabelledFrame),
}

impl Card {
    pub(crate) fn unlabelled(
        recording: Arc<Recording>,
        index: usize,
        chances: Option<LabelProbs>,
    ) -> Self {
        Self {
            name: format!("{}_{}_{index}", recording.seed, recording.uid),
            split: recording.split(),
            floor: Some(recording.floor_at(index)),
            chances,
            key_ahead: Some(key_ahead(&recording, index)),
            saved: None,
            is_settled: false,
            is_corrected: false,
            source: Source::Recording(recording, index),
        }
    }

    pub(crate) fn labelled(
        frame: LabelledFrame,
        recording: Option<&Recording>,
        chances: Option<LabelProbs>,
    ) -> Self {
        Self {
            name: name_of(&frame),
            split: frame.split(),
            floor: recording.map(|recording| recording.floor_at(frame.frame_index)),
            chances,
            key_ahead: recording.map(|recording| key_ahead(recording, frame.frame_index)),
            saved: Some(frame.labels),
            is_settled: false,
            is_corrected: false,
            source: Source::Label(frame),
        }
    }

    /// Whether the classifier's guess at `label` is not what is saved.
    pub fn disputes(&self, label: Label) -> bool {
        let both = self.saved.zip(self.chances);
        both.is_some_and(|(saved, chances)| saved[label] != (chances[label as usize] > 0.5))
    }

    pub(crate) fn frame(&self) -> Result<Frame> {
        match &self.source {
            Source::Recording(recording, index) => recording.frame(*index),
            Source::Label(frame) => frame.frame(),
        }
    }
}

/// As it stands on the disk, where its numbers may have leading zeros.
pub(crate) fn name_of(frame: &LabelledFrame) -> String {
    frame.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// A distant key is only a few pixels, so a pickup soon after helps to recognise it.
fn key_ahead(recording: &Recording, start: usize) -> bool {
    let frames = (start..recording.frame_count()).take(KEY_HORIZON + 1);
    let held: Vec<_> =
        frames.filter_map(|index| Some(recording.frame(index).ok()?.keys_shown())).collect();
    held.windows(2).any(|pair| pair[1] > pair[0])
}
