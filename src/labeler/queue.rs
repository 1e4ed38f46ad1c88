//! One session's frames in the order that they were shown, so that the user can go back.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use towerctl_tower::data::{LabelledFrame, Recording, Skipped, Split, write_own_label};
use towerctl_tower::model_link::LabelProbs;
use towerctl_tower::{Frame, Label, Labels};

use crate::sampler::{Chosen, Classify, FrameId, Sampled, Sampler};

/// Nobody takes in a new frame faster, so a tick or a save that comes sooner was not meant for it.
pub const REACTION_TIME: Duration = Duration::from_millis(250);
/// Cards that are made ready before anyone asks, and the furthest ahead that one can be asked for.
const LOOK_AHEAD: usize = 4;
/// The pace is measured over this much of the recent past.
const PACE_WINDOW: Duration = Duration::from_secs(120);

#[derive(Clone, Serialize)]
pub struct Card {
    #[serde(skip)]
    place: FrameId,
    /// Of its label files, without the extension.
    pub name: String,
    pub split: Split,
    pub floor: u32,
    pub chances: Option<LabelProbs>,
    /// Whether a key is picked up within [`crate::KEY_HORIZON`] frames.
    pub key_ahead: bool,
    pub saved: Option<Labels>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Progress {
    /// Labelled frames in the folder, those of earlier sessions included.
    pub total: usize,
    /// How many of them show each label.
    pub counts: [usize; Label::COUNT],
    pub this_sitting: usize,
    pub per_minute: Option<f64>,
    /// The card after the last one saved.
    pub next_position: usize,
    pub classifier_failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum SaveOutcome {
    Saved,
    /// Nothing was written, as another tab or labeler has saved these labels for the frame.
    Conflict(Labels),
}

pub struct LabelQueue {
    recordings: Arc<[Recording]>,
    folder: PathBuf,
    samples: Receiver<Sampled>,
    cards: Vec<Card>,
    earlier: Vec<Labels>,
    /// When this queue first saved each card.
    save_times: Vec<Instant>,
    broken: Vec<Skipped>,
    classifier_failure: Option<String>,
}

impl LabelQueue {
    /// Hands out the frames of `recordings` that are not among `labelled`, which `folder` holds.
    pub fn new(
        recordings: Vec<Recording>,
        labelled: &[LabelledFrame],
        folder: PathBuf,
        classify: Option<Classify>,
    ) -> Self {
        let recordings = Arc::<[Recording]>::from(recordings);
        let mut sampler = Sampler::new(Arc::clone(&recordings), labelled, classify);
        let (sender, samples) = sync_channel(LOOK_AHEAD);
        std::thread::spawn(move || sampler.try_for_each(|sample| sender.send(sample).ok()));
        Self {
            recordings,
            folder,
            samples,
            cards: Vec::new(),
            earlier: labelled.iter().map(|frame| frame.labels).collect(),
            save_times: Vec::new(),
            broken: Vec::new(),
            classifier_failure: None,
        }
    }

    /// Hands out up to `position` if need be. `None` once every frame has been handed out.
    pub fn card(&mut self, position: usize) -> Result<Option<&Card>> {
        ensure!(position < self.cards.len() + LOOK_AHEAD, "frame {position} is not dealt yet");
        while self.cards.len() <= position
            && let Ok(sample) = self.samples.recv()
        {
            match sample {
                Sampled::Chosen(offer) => self.cards.push(self.make_card(offer)),
                Sampled::Broken(skipped) => self.broken.push(skipped),
                Sampled::ClassifierFailed(cause) => {
                    self.classifier_failure = Some(format!("{cause:#}"));
                }
            }
        }
        Ok(self.cards.get(position))
    }

    pub fn frame(&self, position: usize) -> Result<Frame> {
        let place = self.place(position)?;
        self.recordings[place.recording].frame(place.frame)
    }

    /// Saving a card again corrects it. `known` is what the user was shown as saved, and no other
    /// labels are replaced. A save whose answer was lost can be repeated.
    pub fn save(
        &mut self,
        position: usize,
        labels: Labels,
        known: Option<Labels>,
    ) -> Result<SaveOutcome> {
        let place = self.place(position)?;
        if let Some(stored) = self.stored_labels(&self.cards[position])
            && Some(stored) != known
            && stored != labels
        {
            self.cards[position].saved = Some(stored);
            return Ok(SaveOutcome::Conflict(stored));
        }
        let Recording { seed, uid, .. } = self.recordings[place.recording];
        write_own_label(&self.folder, seed, uid, place.frame, &self.frame(position)?, labels)?;
        if self.cards[position].saved.replace(labels).is_none() {
            self.save_times.push(Instant::now());
        }
        Ok(SaveOutcome::Saved)
    }

    /// The positions of the cards that were handed out and not saved, in order.
    pub fn unsaved(&self) -> Vec<usize> {
        (0..self.cards.len()).filter(|&position| self.cards[position].saved.is_none()).collect()
    }

    pub fn progress(&self) -> Progress {
        let saved = self.cards.iter().filter_map(|card| card.saved.as_ref());
        let all = self.earlier.iter().chain(saved);
        let last_saved = self.cards.iter().rposition(|card| card.saved.is_some());
        Progress {
            total: all.clone().count(),
            counts: Label::ALL.map(|label| all.clone().filter(|labels| labels[label]).count()),
            this_sitting: self.save_times.len(),
            per_minute: pace(&self.save_times),
            next_position: last_saved.map_or(0, |position| position + 1),
            classifier_failure: self.classifier_failure.clone(),
        }
    }

    /// What to print when the session ends.
    pub fn summary(&self) -> Vec<String> {
        let Progress { this_sitting, total, .. } = self.progress();
        let folder = self.folder.display();
        (self.broken.iter().map(|skipped| format!("Skipped {skipped}")))
            .chain([format!("Labelled {this_sitting} now, {total} in all, in {folder}")])
            .collect()
    }

    pub(crate) fn place(&self, position: usize) -> Result<FrameId> {
        let place = self.cards.get(position).map(|card| card.place);
        place.with_context(|| format!("frame {position} is not dealt yet"))
    }

    /// From the disk, since another process may label the same folder. A broken pair is no label.
    fn stored_labels(&self, card: &Card) -> Option<Labels> {
        let path = self.folder.join(&card.name);
        if !path.with_extension("png").is_file() {
            return None;
        }
        serde_json::from_slice(&std::fs::read(path.with_extension("json")).ok()?).ok()
    }

    fn make_card(&self, Chosen { place, chances, key_ahead }: Chosen) -> Card {
        let recording = &self.recordings[place.recording];
        Card {
            place,
            name: format!("{}_{}_{}", recording.seed, recording.uid, place.frame),
            split: recording.split(),
            floor: recording.floor_at(place.frame),
            chances,
            key_ahead,
            saved: None,
        }
    }
}

/// Saves per minute. A break drops out of the window, so it does not count against the pace.
fn pace(times: &[Instant]) -> Option<f64> {
    let last = *times.last()?;
    let recent = &times[times.partition_point(|&time| last - time > PACE_WINDOW)..];
    let minutes = (last - recent[0]).as_secs_f64() / 60.0;
    (minutes > 0.0).then(|| (recent.len() - 1) as f64 / minutes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_leaves_out_a_break() {
        let start = Instant::now();
        let times = [0, 600, 602, 603].map(|seconds| start + Duration::from_secs(seconds));
        assert_eq!(pace(&times), Some(40.0));
        assert_eq!(pace(&times[..2]), None);
    }
}
