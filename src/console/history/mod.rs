//! Every curve of one job, in memory that does not grow with the length of its metrics file.
//!
//! The file is kept as at most a few thousand [`Slice`]s. Each remembers where its lines are, so
//! a roll-back can cut one exactly, and a zoom can read the ones in view again more finely.

mod block;
mod decoder;
mod floors;
mod marks;
mod slice;
#[cfg(test)]
mod tests;
mod trace;

use std::{
    collections::VecDeque,
    io,
    path::{Path, PathBuf},
};

pub use floors::{ClearRates, FloorRecord};
pub use marks::{Mark, MarkKind, Marks};
pub use slice::{Axis, Position, Summary};
use towerctl_run::MetricLine;
pub use trace::{Interval, Point, Smoothing, Trace, View};

use self::{block::Block, decoder::Decoder, slice::Slice};

/// Twice what the widest picture needs, since coarsening halves them.
const SLICES: usize = 2048;
const ABANDONED_SLICES: usize = 1024;
/// The oldest abandoned branches are forgotten past this many.
const BRANCHES: usize = 128;

#[derive(Clone, Debug)]
pub struct History {
    path: PathBuf,
    decoder: Decoder,
    /// How much of the file is read.
    offset: u64,
    /// The curve as it stands. Steps never fall.
    live: Vec<Slice>,
    /// What roll-backs cut off, oldest first.
    abandoned: VecDeque<Vec<Slice>>,
    lines_per_slice: u64,
    max_slices: usize,
}

impl History {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            decoder: Decoder::default(),
            offset: 0,
            live: Vec::new(),
            abandoned: VecDeque::new(),
            lines_per_slice: 1,
            max_slices: SLICES,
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
        let ends = self.strands().flat_map(|strand| [strand.first(), strand.last()]).flatten();
        Interval::around(ends.flat_map(|slice| [slice.first.on(axis), slice.last.on(axis)]))
    }

    /// Where `step` lies on `axis`, by interpolation within its slice.
    pub fn locate(&self, step: u64, axis: Axis) -> Option<f64> {
        let slice = self.live.get(self.live.partition_point(|slice| slice.last.step < step))?;
        let steps = (slice.last.step - slice.first.step).max(1);
        let share = step.saturating_sub(slice.first.step) as f64 / steps as f64;
        Some(Interval { low: slice.first.on(axis), high: slice.last.on(axis) }.at(share))
    }

    /// How many live values of `metric` are NaN or infinite.
    pub fn non_finite(&self, metric: &str) -> u64 {
        let Some(number) = self.decoder.number(metric) else { return 0 };
        self.live.iter().map(|slice| u64::from(slice.summary(number).non_finite)).sum()
    }

    pub fn trace(&self, metric: &str, view: &View) -> Trace {
        let number = self.decoder.number(metric);
        number.map(|number| Trace::of(&self.live, number, view)).unwrap_or_default()
    }

    pub fn abandoned_traces(&self, metric: &str, view: &View) -> impl Iterator<Item = Trace> {
        let number = self.decoder.number(metric);
        self.abandoned.iter().filter_map(move |branch| Some(Trace::of(branch, number?, view)))
    }

    /// One metric against another, in order of time. Each point is a slice's last and not its
    /// mean, which would pull an orbit toward its centre.
    pub fn path(&self, across: &str, up: &str) -> Vec<(f64, f64)> {
        let Some((across, up)) = self.decoder.number(across).zip(self.decoder.number(up)) else {
            return Vec::new();
        };
        let points =
            self.live.iter().map(|slice| (slice.summary(across).last, slice.summary(up).last));
        points.filter(|(across, up)| across.is_finite() && up.is_finite()).collect()
    }

    /// A copy in which the slices within `window` are read again more finely. `None` if they are
    /// fine enough already, or once `wanted` turns false.
    pub fn refined(
        &self,
        axis: Axis,
        window: Interval,
        wanted: impl Fn() -> bool,
    ) -> io::Result<Option<Self>> {
        let in_view = |slice: &Slice| {
            slice.last.on(axis) >= window.low && slice.first.on(axis) <= window.high
        };
        let seen = || self.strands().flatten().filter(|slice| in_view(slice));
        if seen().count() > SLICES / 4 || seen().all(|slice| slice.lines == 1) {
            return Ok(None);
        }
        let lines = seen().map(|slice| slice.lines).sum::<u64>().div_ceil(SLICES as u64);

        let mut finer = Self { lines_per_slice: lines, max_slices: 3 * SLICES, ..self.clone() };
        for strand in finer.abandoned.iter_mut().chain([&mut finer.live]) {
            for slice in std::mem::take(strand) {
                if !wanted() {
                    return Ok(None);
                } else if in_view(&slice) && slice.lines > lines {
                    let append = |sample: &slice::Sample| Slice::append(strand, lines, sample);
                    finer.decoder.reread(&self.path, &slice, append)?;
                } else {
                    strand.push(slice);
                }
            }
        }
        Ok(Some(finer))
    }

    fn strands(&self) -> impl Iterator<Item = &Vec<Slice>> {
        self.abandoned.iter().chain([&self.live])
    }

    fn end(&self) -> Position {
        self.live.last().map(|slice| slice.last).unwrap_or_default()
    }

    fn add(&mut self, line: &MetricLine, bytes: std::ops::Range<u64>) -> io::Result<()> {
        if line.resumed {
            return self.abandon_from(line.step.saturating_add(1));
        }
        // A user's program starts again without announcing it.
        if line.step < self.end().step {
            self.abandon_from(line.step)?;
        }
        let before = self.end();
        let sample = self.decoder.decode(line, bytes, before);
        Slice::append(&mut self.live, self.lines_per_slice, &sample);
        while self.live.len() > self.max_slices {
            self.lines_per_slice *= 2;
            Slice::coarsen(&mut self.live, self.lines_per_slice);
        }
        Ok(())
    }

    /// Moves every line from `step` on into a new abandoned branch.
    fn abandon_from(&mut self, step: u64) -> io::Result<()> {
        let kept = self.live.partition_point(|slice| slice.last.step < step);
        let mut branch = self.live.split_off(kept);
        let Some(straddling) = branch.first() else { return Ok(()) };
        if straddling.first.step < step {
            let mut after = Vec::new();
            self.decoder.reread(&self.path, straddling, |sample| {
                let side = if sample.position.step < step { &mut self.live } else { &mut after };
                Slice::append(side, self.lines_per_slice, sample);
            })?;
            branch.splice(..1, after);
        }
        // A curve that starts over is short again, and deserves its detail back.
        if self.live.is_empty() {
            self.lines_per_slice = 1;
        }
        self.abandoned.push_back(branch);
        self.trim_abandoned();
        Ok(())
    }

    fn trim_abandoned(&mut self) {
        if self.abandoned.len() > BRANCHES {
            self.abandoned.pop_front();
        }
        while self.abandoned.iter().map(Vec::len).sum::<usize>() > ABANDONED_SLICES
            && let Some(longest) = self.abandoned.iter_mut().max_by_key(|branch| branch.len())
        {
            let largest = longest.iter().map(|slice| slice.lines).max().unwrap_or(1);
            Slice::coarsen(longest, 2 * largest);
        }
    }
}
