//! Batches that are drawn on one thread and read on all, so that no count of threads changes them.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use towerctl_learn::{
    Generator,
    training::{Session, Setup},
};
use towerctl_run::EventKind;
use towerctl_tower::data::Skipped;

/// After this many unreadable draws in a row, the data is taken to be missing.
const MAX_FAILED_DRAWS: usize = 1000;

#[derive(Debug)]
pub(crate) enum LoadError {
    /// Some of the items that cannot be read, by their positions among those that were asked for.
    Unreadable(Vec<(usize, Skipped)>),
    Other(anyhow::Error),
}

pub(crate) type Loaded<T> = Result<T, LoadError>;

impl LoadError {
    /// Lays each fault on the items that the faulty one was loaded for.
    pub fn blame<I: IntoIterator<Item = usize>>(self, owners: impl Fn(usize) -> I) -> Self {
        let Self::Unreadable(faults) = self else { return self };
        let share = |(position, skipped): (usize, Skipped)| {
            owners(position).into_iter().map(move |owner| (owner, skipped.clone()))
        };
        Self::Unreadable(faults.into_iter().flat_map(share).collect())
    }
}

impl From<anyhow::Error> for LoadError {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

/// Recordings and images that turned out to be unreadable. Saved, so that each is named once.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BrokenFiles(BTreeSet<PathBuf>);

impl BrokenFiles {
    /// The first `count` draws that can be read, as one batch.
    pub fn draw_batch<D, T>(
        &mut self,
        session: &mut Session,
        count: usize,
        mut draw: impl FnMut() -> D,
        mut load: impl FnMut(&[D], &mut Session) -> Loaded<T>,
    ) -> Result<T> {
        let mut draws = Vec::new();
        // The place of each among all that were drawn, from 1.
        let mut numbers = Vec::new();
        let mut drawn = 0;
        loop {
            while draws.len() < count {
                drawn += 1;
                draws.push(draw());
                numbers.push(drawn);
            }
            let is_readable = match load(&draws, session) {
                Ok(batch) => return Ok(batch),
                Err(error) => self.note_faults(count, error, session)?,
            };
            draws = kept(draws, &is_readable);
            numbers = kept(numbers, &is_readable);
            let bounds = [&[0], &numbers[..], &[drawn + 1]].concat();
            ensure!(
                bounds.windows(2).all(|pair| pair[1] - pair[0] <= MAX_FAILED_DRAWS),
                "{MAX_FAILED_DRAWS} draws in a row could not be read; the job's events name the files"
            );
        }
    }

    /// Those of `items` that can be read, as one batch, unless there are none.
    pub fn load_readable<D, T>(
        &mut self,
        session: &mut Session,
        mut items: Vec<D>,
        mut load: impl FnMut(&[D], &mut Session) -> Loaded<T>,
    ) -> Result<Option<T>> {
        while !items.is_empty() {
            match load(&items, session) {
                Ok(batch) => return Ok(Some(batch)),
                Err(error) => {
                    let is_readable = self.note_faults(items.len(), error, session)?;
                    items = kept(items, &is_readable);
                }
            }
        }
        Ok(None)
    }

    /// Warns of each new file. Returns whether each of `count` items may still be readable.
    fn note_faults(
        &mut self,
        count: usize,
        error: LoadError,
        session: &mut Session,
    ) -> Result<Vec<bool>> {
        let faults = match error {
            LoadError::Unreadable(faults) => faults,
            LoadError::Other(error) => return Err(error),
        };
        let mut is_readable = vec![true; count];
        for (position, skipped) in faults {
            // An item's first fault alone, or a lost recording would be named frame by frame.
            if std::mem::take(&mut is_readable[position]) && self.0.insert(skipped.path.clone()) {
                let text = format!("skipping {skipped} ({} unreadable so far)", self.0.len());
                session.log_event(EventKind::Warning, text)?;
            }
        }
        session.poll().map(|()| is_readable)
    }
}

fn kept<T>(items: Vec<T>, is_kept: &[bool]) -> Vec<T> {
    items.into_iter().zip(is_kept).filter_map(|(item, is_kept)| is_kept.then_some(item)).collect()
}

/// The saved state of an algorithm that only draws from data sets.
#[derive(Clone, Serialize, Deserialize)]
pub struct SamplerState {
    #[serde(rename = "generator")]
    rng: Generator,
    pub(crate) broken: BrokenFiles,
}

/// Keeps one batch ahead, so that the next is loaded while a GPU learns from this one.
pub(crate) struct Sampler<B> {
    /// As it was before the batch that is ahead, which a resumed job therefore draws again.
    pub state: SamplerState,
    ahead: Option<(B, Generator)>,
}

impl<B> Sampler<B> {
    pub fn of_job(setup: &Setup) -> Result<Self> {
        let fresh = || SamplerState { rng: setup.rng(), broken: BrokenFiles::default() };
        Ok(Self { state: setup.state()?.unwrap_or_else(fresh), ahead: None })
    }

    /// Gives the next batch to `learn`, which must not wait for the device, and loads another.
    pub fn feed<T>(
        &mut self,
        session: &mut Session,
        mut load: impl FnMut(&mut Generator, &mut BrokenFiles, &mut Session) -> Result<B>,
        learn: impl FnOnce(B, &mut Session) -> T,
    ) -> Result<T> {
        let SamplerState { rng, broken } = &mut self.state;
        let mut load_from = |mut rng: Generator, session: &mut Session| {
            let batch = load(&mut rng, broken, session)?;
            session.spent_on("data");
            anyhow::Ok((batch, rng))
        };
        let batch;
        (batch, *rng) = self.ahead.take().map_or_else(|| load_from(rng.clone(), session), Ok)?;
        let result = learn(batch, session);
        session.spent_on("learning");
        self.ahead = Some(load_from(rng.clone(), session)?);
        Ok(result)
    }
}
