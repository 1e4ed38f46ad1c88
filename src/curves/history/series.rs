//! One curve as a bounded number of buckets, with the branches that roll-backs have cut off.

use std::{collections::VecDeque, io};

use serde::{Deserialize, Serialize};
use towerctl_run::{Marker, Source};

use super::{
    bucket::{Bucket, Sample},
    file::MetricsFile,
};
use crate::track::{Effect, Track};

const ABANDONED_BUCKETS: usize = 512;
/// The oldest abandoned branches are forgotten past this many.
const BRANCHES: usize = 128;
/// After a roll-back this many points get a bucket each. Ranks that print the same lines roll back
/// all the time, and a cut through a bucket means reading the file again.
const SINGLE_POINTS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Series {
    pub track: Track,
    /// The curve as it stands. Steps never fall.
    pub live: Vec<Bucket>,
    /// Oldest first.
    pub abandoned: VecDeque<Vec<Bucket>>,
    pub points_per_bucket: u64,
    /// Points since the last roll-back.
    since_cut: Option<usize>,
}

impl Series {
    pub fn branches(&self) -> impl Iterator<Item = &Vec<Bucket>> + Clone {
        self.abandoned.iter().chain([&self.live])
    }

    pub fn branches_mut(&mut self) -> impl Iterator<Item = &mut Vec<Bucket>> {
        self.abandoned.iter_mut().chain([&mut self.live])
    }

    pub fn mark(
        &mut self,
        name: &str,
        marker: Marker,
        step: u64,
        file: &mut MetricsFile,
    ) -> io::Result<()> {
        self.track.mark(marker, step).map_or(Ok(()), |from| self.abandon_from(from, name, file))
    }

    #[inline]
    pub fn add(
        &mut self,
        name: &str,
        source: Source,
        sample: &Sample,
        file: &mut MetricsFile,
    ) -> io::Result<()> {
        match self.track.take(source, sample.position.step) {
            Effect::Extends => {}
            Effect::RollsBack => self.abandon_from(sample.position.step, name, file)?,
            Effect::Replaces => *self = Self { track: self.track, ..Self::default() },
            Effect::Ignored => return Ok(()),
        }
        let full = if self.since_cut.is_some() { 1 } else { self.points_per_bucket };
        Bucket::append(&mut self.live, full, sample, self.since_cut == Some(0));
        self.since_cut = self.since_cut.map(|count| count + 1).filter(|&it| it < SINGLE_POINTS);
        Ok(())
    }

    /// Leaves well under `most` buckets, so that it is not needed again soon.
    pub fn coarsen(&mut self, most: usize) {
        let newest = self.live.split_off(self.live.len().saturating_sub(SINGLE_POINTS));
        Bucket::coarsen(&mut self.live, self.points_per_bucket);
        while self.live.len() > most * 2 / 3 {
            self.points_per_bucket = 2 * self.points_per_bucket.max(1);
            Bucket::coarsen(&mut self.live, self.points_per_bucket);
        }
        self.live.extend(newest);
    }

    /// Moves every point from `step` on into a new abandoned branch.
    fn abandon_from(&mut self, step: u64, name: &str, file: &mut MetricsFile) -> io::Result<()> {
        let kept = self.live.partition_point(|bucket| bucket.last.step < step);
        let mut branch = self.live.split_off(kept);
        let Some(straddling) = branch.first() else { return Ok(()) };
        if straddling.first.step < step {
            let mut after = Vec::new();
            for part in straddling.parts() {
                let start = part.start;
                file.reread(part, straddling.first, |line, position, bytes| {
                    let is_ours = Some(line.source) == self.track.source;
                    if let Some(value) = line.get(name).filter(|_| is_ours) {
                        let side = if line.step < step { &mut self.live } else { &mut after };
                        let follows_cut = bytes.start == start;
                        let sample = Sample { bytes, position, value };
                        Bucket::append(side, self.points_per_bucket, &sample, follows_cut);
                    }
                    true
                })?;
            }
            branch.splice(..1, after);
        }
        // A curve that starts over is short again, so it goes back to one point a bucket.
        if self.live.is_empty() {
            self.points_per_bucket = 1;
        }
        self.since_cut = Some(0);
        self.abandoned.push_back(branch);
        self.trim_abandoned();
        Ok(())
    }

    fn trim_abandoned(&mut self) {
        if self.abandoned.len() > BRANCHES {
            self.abandoned.pop_front();
        }
        while self.abandoned.iter().map(Vec::len).sum::<usize>() > ABANDONED_BUCKETS
            && let Some(longest) = self.abandoned.iter_mut().max_by_key(|branch| branch.len())
        {
            let largest = longest.iter().map(Bucket::points).max().unwrap_or(1);
            Bucket::coarsen(longest, 2 * largest);
        }
    }
}
