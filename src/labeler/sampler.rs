//! Choosing the frames to label: at random, or those that the classifier is least sure about.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use rand::seq::SliceRandom;
use towerctl_tower::Frame;
use towerctl_tower::data::{LabelledFrame, Recording, Skipped};
use towerctl_tower::model_link::LabelProbs;

use crate::card::Card;

/// Frames that are scored before the first is offered.
const FIRST_CANDIDATES: usize = 64;
/// Frames that are scored for each further offer.
const CANDIDATES_PER_OFFER: usize = 16;

pub type Classify = Box<dyn FnMut(Vec<Frame>) -> Result<Vec<LabelProbs>> + Send>;

#[derive(Clone, Copy)]
struct FrameId {
    recording: usize,
    frame: usize,
}

pub(crate) enum Sampled {
    Chosen(Card),
    Broken(Skipped),
    /// Sampling goes on at random.
    ClassifierFailed(anyhow::Error),
}

/// Offers every unlabelled frame once.
pub(crate) struct Sampler {
    recordings: Vec<Arc<Recording>>,
    /// Shuffled, so a recording is drawn in proportion to its length.
    unseen: Vec<FrameId>,
    /// Sorted, with the least certain last.
    candidates: Vec<(FrameId, Option<LabelProbs>)>,
    classify: Option<Classify>,
    errors: Vec<Sampled>,
}

impl Sampler {
    pub fn new(
        recordings: Vec<Recording>,
        labelled: &[LabelledFrame],
        classify: Option<Classify>,
    ) -> Self {
        let done: HashSet<_> =
            labelled.iter().map(|frame| (frame.seed, frame.uid, frame.frame_index)).collect();
        let mut unseen = Vec::new();
        for (recording, source) in recordings.iter().enumerate() {
            let frames = (0..source.frame_count())
                .filter(|&frame| !done.contains(&(source.seed, source.uid, frame)));
            unseen.extend(frames.map(|frame| FrameId { recording, frame }));
        }
        unseen.shuffle(&mut rand::rng());
        let recordings = recordings.into_iter().map(Arc::new).collect();
        Self { recordings, unseen, candidates: Vec::new(), classify, errors: Vec::new() }
    }

    fn add_candidates(&mut self) {
        let wanted = match (&self.classify, self.candidates.is_empty()) {
            (None, _) => 1,
            (Some(_), true) => FIRST_CANDIDATES,
            (Some(_), false) => CANDIDATES_PER_OFFER,
        };
        let mut places = Vec::new();
        let mut frames = Vec::new();
        while places.len() < wanted
            && let Some(place) = self.unseen.pop()
        {
            let recording = &self.recordings[place.recording];
            match recording.frame(place.frame) {
                Ok(frame) => {
                    places.push(place);
                    frames.push(frame);
                }
                Err(cause) => {
                    self.errors.push(Sampled::Broken(Skipped::new(&recording.path, &cause)));
                }
            }
        }
        let mut chances = self.score(frames).into_iter();
        self.candidates.extend(places.into_iter().map(|place| (place, chances.next())));
        // The bits of a float that is not negative sort as it does.
        self.candidates
            .sort_by_cached_key(|(_, chances)| chances.map(|all| uncertainty(all).to_bits()));
    }

    fn score(&mut self, frames: Vec<Frame>) -> Vec<LabelProbs> {
        let Some(classify) = &mut self.classify else { return Vec::new() };
        classify(frames).unwrap_or_else(|cause| {
            self.classify = None;
            self.errors.push(Sampled::ClassifierFailed(cause));
            Vec::new()
        })
    }
}

impl Iterator for Sampler {
    type Item = Sampled;

    fn next(&mut self) -> Option<Sampled> {
        if self.errors.is_empty() {
            self.add_candidates();
        }
        self.errors.pop().or_else(|| {
            let (place, chances) = self.candidates.pop()?;
            let recording = Arc::clone(&self.recordings[place.recording]);
            Some(Sampled::Chosen(Card::unlabelled(recording, place.frame, chances)))
        })
    }
}

/// The summed variance of the labels, which is largest where every probability is one half.
fn uncertainty(chances: LabelProbs) -> f32 {
    chances.iter().map(|chance| chance * (1.0 - chance)).sum()
}
