//! Every curve of one job, in memory that does not grow with the length of its metrics file.
//!
//! The file is kept as at most a few thousand [`Bucket`]s. Each remembers where its lines are, so
//! a roll-back can cut one exactly, and a zoom can read the ones in view again more finely.

mod block;
mod bucket;
mod decoder;
#[cfg(test)]
mod tests;
mod trace;

use std::{
    collections::VecDeque,
    io,
    path::{Path, PathBuf},
};

pub use bucket::{Axis, Position, Summary};
use towerctl_run::MetricLine;
pub use trace::{Interval, Point, Smoothing, Trace, View};

use self::{block::Block, bucket::Bucket, decoder::Decoder};
use crate::reader::abandons_from;

/// Twice what the widest picture needs, since coarsening halves them.
const BUCKETS: usize = 2048;
const ABANDONED_BUCKETS: usize = 1024;
/// The oldest abandoned branches are forgotten past this many.
const BRANCHES: usize = 128;

#[derive(Clone, Debug)]
pub struct History {
    path: PathBuf,
    decoder: Decoder,
    /// How much of the file is read.
    offset: u64,
    /// The step of the last line that was read.
    step: u64,
    /// The curve as it stands. Steps never fall.
    live: Vec<Bucket>,
    /// What roll-backs cut off, oldest first.
    abandoned: VecDeque<Vec<Bucket>>,
    lines_per_bucket: u64,
    max_buckets: usize,
}

impl History {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            decoder: Decoder::default(),
            offset: 0,
            step: 0,
            live: Vec::new(),
            abandoned: VecDeque::new(),
            lines_per_bucket: 1,
            max_buckets: BUCKETS,
        }
    }

    pub fn load(path: &Path) -> io::Result<Self> {
        let mut history = Self::new(path.to_owned());
        history.read_more(u64::MAX)?;
        Ok(history)
    }

    pub fn bytes_read(&self) -> u64 {
        self.offset
    }

    /// Reads about `budget` more bytes of the file, or up to its end.
    pub fn read_more(&mut self, budget: u64) -> io::Result<()> {
        let limit = self.offset.saturating_add(budget);
        while self.offset < limit {
            let block = Block::read(&self.path, self.offset, limit)?;
            let mut start = self.offset;
            for (line, end) in block.parse() {
                self.add(&line, std::mem::replace(&mut start, end)..end)?;
                self.offset = end;
            }
            self.offset = block.end;
            if !block.is_full {
                break;
            }
        }
        Ok(())
    }

    /// In order of first appearance.
    pub fn metrics(&self) -> &[String] {
        &self.decoder.names
    }

    pub fn has(&self, metric: &str) -> bool {
        self.decoder.number(metric).is_some()
    }

    /// `axis`, or updates if the job has nothing to measure that one by.
    pub fn usable(&self, axis: Axis) -> Axis {
        if self.end().on(axis) > 0.0 { axis } else { Axis::Updates }
    }

    /// The span of everything on `axis`, abandoned branches included.
    pub fn extent(&self, axis: Axis) -> Option<Interval> {
        let ends = self.branches().flat_map(|branch| [branch.first(), branch.last()]).flatten();
        Interval::around(ends.flat_map(|bucket| [bucket.first.on(axis), bucket.last.on(axis)]))
    }

    /// Where `step` lies on `axis`, by interpolation within its bucket.
    pub fn locate(&self, step: u64, axis: Axis) -> Option<f64> {
        let bucket = self.live.get(self.live.partition_point(|bucket| bucket.last.step < step))?;
        let steps = (bucket.last.step - bucket.first.step).max(1);
        let share = step.saturating_sub(bucket.first.step) as f64 / steps as f64;
        Some(Interval { low: bucket.first.on(axis), high: bucket.last.on(axis) }.at(share))
    }

    /// How many live values of `metric` are NaN or infinite.
    pub fn non_finite(&self, metric: &str) -> u64 {
        let Some(number) = self.decoder.number(metric) else { return 0 };
        self.live.iter().map(|bucket| u64::from(bucket.summary(number).non_finite)).sum()
    }

    pub fn trace(&self, metric: &str, view: &View) -> Trace {
        let number = self.decoder.number(metric);
        number.map(|number| Trace::of(&self.live, number, view)).unwrap_or_default()
    }

    pub fn abandoned_traces(&self, metric: &str, view: &View) -> impl Iterator<Item = Trace> {
        let number = self.decoder.number(metric);
        self.abandoned.iter().filter_map(move |branch| Some(Trace::of(branch, number?, view)))
    }

    /// One metric against another, in order of time. Each point is a bucket's last and not its
    /// mean, which would pull an orbit toward its centre.
    pub fn path(&self, across: &str, up: &str) -> Vec<(f64, f64)> {
        let Some((across, up)) = self.decoder.number(across).zip(self.decoder.number(up)) else {
            return Vec::new();
        };
        let points =
            self.live.iter().map(|bucket| (bucket.summary(across).last, bucket.summary(up).last));
        points.filter(|(across, up)| across.is_finite() && up.is_finite()).collect()
    }

    /// A copy in which the buckets within `window` are read again more finely. `None` if they are
    /// fine enough already, or once `wanted` turns false.
    pub fn refined(
        &self,
        axis: Axis,
        window: Interval,
        wanted: impl Fn() -> bool,
    ) -> io::Result<Option<Self>> {
        let in_view = |bucket: &Bucket| {
            bucket.last.on(axis) >= window.low && bucket.first.on(axis) <= window.high
        };
        let seen = || self.branches().flatten().filter(|bucket| in_view(bucket));
        if seen().count() > BUCKETS / 4 || seen().all(|bucket| bucket.lines == 1) {
            return Ok(None);
        }
        let lines = seen().map(|bucket| bucket.lines).sum::<u64>().div_ceil(BUCKETS as u64);

        let mut finer = Self { lines_per_bucket: lines, max_buckets: 3 * BUCKETS, ..self.clone() };
        for branch in finer.abandoned.iter_mut().chain([&mut finer.live]) {
            for bucket in std::mem::take(branch) {
                if !wanted() {
                    return Ok(None);
                } else if in_view(&bucket) && bucket.lines > lines {
                    let append = |sample: &bucket::Sample| Bucket::append(branch, lines, sample);
                    finer.decoder.reread(&self.path, &bucket, append)?;
                } else {
                    branch.push(bucket);
                }
            }
        }
        Ok(Some(finer))
    }

    fn branches(&self) -> impl Iterator<Item = &Vec<Bucket>> {
        self.abandoned.iter().chain([&self.live])
    }

    fn end(&self) -> Position {
        self.live.last().map(|bucket| bucket.last).unwrap_or_default()
    }

    fn add(&mut self, line: &MetricLine, bytes: std::ops::Range<u64>) -> io::Result<()> {
        if let Some(step) = abandons_from(line, self.step) {
            self.abandon_from(step)?;
        }
        self.step = line.step;
        if line.resumed {
            return Ok(());
        }
        let before = self.end();
        let sample = self.decoder.decode(line, bytes, before);
        Bucket::append(&mut self.live, self.lines_per_bucket, &sample);
        while self.live.len() > self.max_buckets {
            self.lines_per_bucket *= 2;
            Bucket::coarsen(&mut self.live, self.lines_per_bucket);
        }
        Ok(())
    }

    /// Moves every line from `step` on into a new abandoned branch.
    fn abandon_from(&mut self, step: u64) -> io::Result<()> {
        let kept = self.live.partition_point(|bucket| bucket.last.step < step);
        let mut branch = self.live.split_off(kept);
        let Some(straddling) = branch.first() else { return Ok(()) };
        if straddling.first.step < step {
            let mut after = Vec::new();
            self.decoder.reread(&self.path, straddling, |sample| {
                let side = if sample.position.step < step { &mut self.live } else { &mut after };
                Bucket::append(side, self.lines_per_bucket, sample);
            })?;
            branch.splice(..1, after);
        }
        // A curve that starts over is short again, so it goes back to one line a bucket.
        if self.live.is_empty() {
            self.lines_per_bucket = 1;
        }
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
            let largest = longest.iter().map(|bucket| bucket.lines).max().unwrap_or(1);
            Bucket::coarsen(longest, 2 * largest);
        }
    }
}
