//! Choosing the labelled frames to look at again, those that the classifier most disputes first.

use anyhow::Result;
use rand::seq::SliceRandom;
use towerctl_tower::Label;
use towerctl_tower::data::{LabelledFrame, Recording, Skipped};
use towerctl_tower::model_link::LabelProbs;

use crate::card::Card;
use crate::sampler::{Classify, Sampled};

/// Frames that are classified together.
const BATCH: usize = 32;

/// Labelled frames in the order to show them. An empty `filter` stands for every frame.
#[derive(Default)]
pub struct Review {
    frames: Vec<(LabelledFrame, Option<LabelProbs>)>,
    broken: Vec<Skipped>,
}

impl Review {
    /// The frames that have any label of `filter`.
    pub fn at_random(labelled: &[LabelledFrame], filter: &[Label]) -> Self {
        let chosen = labelled.iter().filter(|frame| passes(filter, |label| frame.labels[label]));
        let mut frames: Vec<_> = chosen.map(|frame| (frame.clone(), None)).collect();
        frames.shuffle(&mut rand::rng());
        Self { frames, broken: Vec::new() }
    }

    /// The frames that have any label of `filter`, and those in which the classifier sees one,
    /// since a tick may be missing. It calls `on_frame` for each of `labelled`.
    pub fn by_dispute(
        labelled: &[LabelledFrame],
        filter: &[Label],
        mut classify: Classify,
        on_frame: impl Fn(),
    ) -> Result<Self> {
        let mut review = Self::default();
        let mut scored = Vec::new();
        for batch in labelled.chunks(BATCH) {
            let mut readable = Vec::new();
            let mut images = Vec::new();
            for frame in batch {
                match frame.frame() {
                    Ok(image) => {
                        readable.push(frame);
                        images.push(image);
                    }
                    Err(cause) => review.broken.push(Skipped::new(&frame.path, &cause)),
                }
                on_frame();
            }
            if !images.is_empty() {
                scored.extend(readable.into_iter().zip(classify(images)?));
            }
        }
        scored.retain(|(frame, chances)| {
            passes(filter, |label| frame.labels[label] || chances[label as usize] > 0.5)
        });
        let judged = if filter.is_empty() { &Label::ALL } else { filter };
        let rank = |(frame, chances): &(&LabelledFrame, _)| dispute(frame, chances, judged);
        scored.sort_by(|left, right| rank(right).total_cmp(&rank(left)));
        review.frames.extend(scored.into_iter().map(|(frame, all)| (frame.clone(), Some(all))));
        Ok(review)
    }

    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    /// The labels that could not be ranked, as their images are damaged.
    pub fn broken(&self) -> &[Skipped] {
        &self.broken
    }

    pub(crate) fn into_samples(self, recordings: Vec<Recording>) -> impl Iterator<Item = Sampled> {
        self.frames.into_iter().map(move |(frame, chances)| {
            if let Err(cause) = frame.frame() {
                return Sampled::Broken(Skipped::new(&frame.path, &cause));
            }
            let is_source = |it: &&Recording| it.seed == frame.seed && it.uid == frame.uid;
            let recording = recordings.iter().find(is_source);
            Sampled::Chosen(Card::labelled(frame, recording, chances))
        })
    }
}

fn passes(filter: &[Label], shows: impl Fn(Label) -> bool) -> bool {
    filter.is_empty() || filter.iter().copied().any(shows)
}

/// The largest probability that the classifier gives to one of the `judged` labels being wrong.
fn dispute(frame: &LabelledFrame, chances: &LabelProbs, judged: &[Label]) -> f32 {
    let error = |&label: &Label| (f32::from(frame.labels[label]) - chances[label as usize]).abs();
    judged.iter().map(error).fold(0.0, f32::max)
}
