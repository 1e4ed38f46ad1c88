//! One session's frames in the order that they were shown, so that the user can go back.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use towerctl_tower::data::{LabelledFrame, Recording, Skipped, write_own_label};
use towerctl_tower::{Frame, Label, Labels};

use crate::card::{Card, Source, name_of};
use crate::review::Review;
use crate::sampler::{Classify, Sampled, Sampler};

/// Nobody takes in a new frame faster, so a tick or a save that comes sooner was not meant for it.
pub const REACTION_TIME: Duration = Duration::from_millis(250);
/// Cards that are made ready before anyone asks, and the furthest ahead that one can be asked for.
const LOOK_AHEAD: usize = 4;
/// The pace is measured over this much of the recent past.
const PACE_WINDOW: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, Serialize)]
pub struct Progress {
    /// Labelled frames in the folder, those of earlier sessions included.
    pub total: usize,
    /// How many of them show each label.
    pub counts: [usize; Label::COUNT],
    /// Frames that were labelled, or in a review confirmed or corrected.
    pub this_sitting: usize,
    /// Frames whose saved labels were changed.
    pub corrected: usize,
    /// How many frames the review has, if this is one.
    pub to_review: Option<usize>,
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
    folder: PathBuf,
    samples: Receiver<Sampled>,
    cards: Vec<Card>,
    /// Everything that the folder is known to hold, by name.
    labelled: HashMap<String, Labels>,
    to_review: Option<usize>,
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
        Self::dealing(Sampler::new(recordings, labelled, classify), labelled, folder)
    }

    /// Hands out the frames of `review`, which are among `labelled`. Those that come from one of
    /// `recordings` also tell their floor, and whether a key is near.
    pub fn reviewing(
        review: Review,
        recordings: Vec<Recording>,
        labelled: &[LabelledFrame],
        folder: PathBuf,
    ) -> Self {
        let to_review = Some(review.frame_count());
        Self { to_review, ..Self::dealing(review.into_samples(recordings), labelled, folder) }
    }

    fn dealing(
        mut source: impl Iterator<Item = Sampled> + Send + 'static,
        labelled: &[LabelledFrame],
        folder: PathBuf,
    ) -> Self {
        let (sender, samples) = sync_channel(LOOK_AHEAD);
        std::thread::spawn(move || source.try_for_each(|sample| sender.send(sample).ok()));
        Self {
            folder,
            samples,
            cards: Vec::new(),
            labelled: labelled.iter().map(|frame| (name_of(frame), frame.labels)).collect(),
            to_review: None,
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
                Sampled::Chosen(card) => self.cards.push(card),
                Sampled::Broken(skipped) => self.broken.push(skipped),
                Sampled::ClassifierFailed(cause) => {
                    self.classifier_failure = Some(format!("{cause:#}"));
                }
            }
        }
        Ok(self.cards.get(position))
    }

    pub fn frame(&self, position: usize) -> Result<Frame> {
        self.dealt(position)?.frame()
    }

    /// Saving a card again corrects it. `known` is what the user was shown as saved, and no other
    /// labels are replaced. A save whose answer was lost can be repeated.
    pub fn save(
        &mut self,
        position: usize,
        labels: Labels,
        known: Option<Labels>,
    ) -> Result<SaveOutcome> {
        let card = self.dealt(position)?;
        // From the disk, since another process may label the same folder.
        let path = self.folder.join(&card.name).with_extension("png");
        match (LabelledFrame::read(&path), &card.source) {
            (Ok(stored), _) if stored.labels == labels => {}
            (Ok(stored), _) if Some(stored.labels) == known => {
                stored.correct(labels)?;
                self.cards[position].is_corrected = true;
            }
            (Ok(stored), _) => {
                self.settle(position, stored.labels);
                return Ok(SaveOutcome::Conflict(stored.labels));
            }
            // A broken pair is no label.
            (Err(_), Source::Recording(recording, index)) => {
                let Recording { seed, uid, .. } = **recording;
                write_own_label(&self.folder, seed, uid, *index, &card.frame()?, labels)?;
            }
            (Err(cause), Source::Label(_)) => return Err(cause),
        }
        if !self.cards[position].is_settled {
            self.save_times.push(Instant::now());
        }
        self.settle(position, labels);
        Ok(SaveOutcome::Saved)
    }

    /// The positions of the cards that were handed out and not saved since, in order.
    pub fn unsaved(&self) -> Vec<usize> {
        (0..self.cards.len()).filter(|&position| !self.cards[position].is_settled).collect()
    }

    pub fn progress(&self) -> Progress {
        let count = |label| self.labelled.values().filter(|labels| labels[label]).count();
        let last_saved = self.cards.iter().rposition(|card| card.is_settled);
        Progress {
            total: self.labelled.len(),
            counts: Label::ALL.map(count),
            this_sitting: self.save_times.len(),
            corrected: self.cards.iter().filter(|card| card.is_corrected).count(),
            to_review: self.to_review,
            per_minute: pace(&self.save_times),
            next_position: last_saved.map_or(0, |position| position + 1),
            classifier_failure: self.classifier_failure.clone(),
        }
    }

    /// What to print when the session ends.
    pub fn summary(&self) -> Vec<String> {
        let Progress { this_sitting, total, corrected, to_review, .. } = self.progress();
        let done = match to_review {
            Some(count) => format!("Reviewed {this_sitting} of {count} and corrected {corrected}"),
            None => format!("Labelled {this_sitting} now, {total} in all"),
        };
        (self.broken.iter().map(|skipped| format!("Skipped {skipped}")))
            .chain([format!("{done}, in {}", self.folder.display())])
            .collect()
    }

    pub(crate) fn dealt(&self, position: usize) -> Result<&Card> {
        self.cards.get(position).with_context(|| format!("frame {position} is not dealt yet"))
    }

    /// Notes that the folder holds `labels` for the card.
    fn settle(&mut self, position: usize, labels: Labels) {
        let card = &mut self.cards[position];
        card.saved = Some(labels);
        card.is_settled = true;
        self.labelled.insert(card.name.clone(), labels);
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
