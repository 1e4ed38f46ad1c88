//! Choosing the frames to label: at random, or those that the classifier is least sure about.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use rand::seq::SliceRandom;
use towerctl_tower::Frame;
use towerctl_tower::data::{LabelledFrame, Recording, Skipped};
use towerctl_tower::model_link::LabelChances;

/// How many frames ahead a card looks for a key being picked up.
pub const KEY_HORIZON: usize = 50;
/// Frames that are scored before the first is offered.
const FIRST_CANDIDATES: usize = 64;
/// Frames that are scored for each further offer.
const CANDIDATES_PER_OFFER: usize = 16;

pub type Classify = Box<dyn FnMut(Vec<Frame>) -> Result<Vec<LabelChances>> + Send>;

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub recording: usize,
    pub frame: usize,
}

pub(crate) struct Offer {
    pub place: Place,
    pub chances: Option<LabelChances>,
    pub key_ahead: bool,
}

pub(crate) enum Draw {
    Offer(Offer),
    Broken(Skipped),
    /// Sampling goes on at random.
    ClassifierFailed(anyhow::Error),
}

/// Offers every unlabelled frame once.
pub(crate) struct Sampler {
    recordings: Arc<[Recording]>,
    /// Shuffled, so a recording is drawn in proportion to its length.
    unseen: Vec<Place>,
    /// Sorted, with the least certain last.
    candidates: Vec<(Place, Option<LabelChances>)>,
    classify: Option<Classify>,
    mishaps: Vec<Draw>,
}

impl Sampler {
    pub fn new(
        recordings: Arc<[Recording]>,
        labelled: &[LabelledFrame],
        classify: Option<Classify>,
    ) -> Self {
        let done: HashSet<_> =
            labelled.iter().map(|frame| (frame.seed, frame.uid, frame.frame_index)).collect();
        let mut unseen = Vec::new();
        for (recording, source) in recordings.iter().enumerate() {
            let frames = (0..source.frame_count())
                .filter(|&frame| !done.contains(&(source.seed, source.uid, frame)));
            unseen.extend(frames.map(|frame| Place { recording, frame }));
        }
        unseen.shuffle(&mut rand::rng());
        Self { recordings, unseen, candidates: Vec::new(), classify, mishaps: Vec::new() }
    }

    fn add_candidates(&mut self) {
        let wanted = match (&self.classify, self.candidates.is_empty()) {
            (None, _) => 1,
            (Some(_), true) => FIRST_CANDIDATES,
            (Some(_), false) => CANDIDATES_PER_OFFER,
        };
        let (mut places, mut frames) = (Vec::new(), Vec::new());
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
                    self.mishaps.push(Draw::Broken(Skipped::new(&recording.path, &cause)));
                }
            }
        }
        let mut chances = self.score(frames).into_iter();
        self.candidates.extend(places.into_iter().map(|place| (place, chances.next())));
        // The bits of a float that is not negative sort as it does.
        self.candidates.sort_by_cached_key(|(_, chances)| chances.map(|all| doubt(all).to_bits()));
    }

    fn score(&mut self, frames: Vec<Frame>) -> Vec<LabelChances> {
        let Some(classify) = &mut self.classify else { return Vec::new() };
        classify(frames).unwrap_or_else(|cause| {
            self.classify = None;
            self.mishaps.push(Draw::ClassifierFailed(cause));
            Vec::new()
        })
    }
}

impl Iterator for Sampler {
    type Item = Draw;

    fn next(&mut self) -> Option<Draw> {
        if self.mishaps.is_empty() {
            self.add_candidates();
        }
        self.mishaps.pop().or_else(|| {
            let (place, chances) = self.candidates.pop()?;
            let key_ahead = key_ahead(&self.recordings[place.recording], place.frame);
            Some(Draw::Offer(Offer { place, chances, key_ahead }))
        })
    }
}

/// The summed variance of the labels, which is largest where every probability is one half.
fn doubt(chances: LabelChances) -> f32 {
    chances.iter().map(|chance| chance * (1.0 - chance)).sum()
}

/// A far key is a few pixels, and picking it up soon after tells that they are one.
fn key_ahead(recording: &Recording, start: usize) -> bool {
    let frames = (start..recording.frame_count()).take(KEY_HORIZON + 1);
    let held: Vec<_> =
        frames.filter_map(|index| Some(recording.frame(index).ok()?.keys_shown())).collect();
    held.windows(2).any(|pair| pair[1] > pair[0])
}
