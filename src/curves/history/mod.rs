//! Every curve of one job, in memory that does not grow with the length of its metrics file.
//!
//! A curve is kept as at most a few thousand [`Bucket`]s. Each remembers where its points are, so
//! a roll-back can cut one exactly, and a zoom can read the ones in view again more finely.
//! That is also small enough to [`cache`], so that a long job opens at once.

mod block;
mod bucket;
mod cache;
mod file;
mod follow;
mod series;
mod stamp;
#[cfg(test)]
mod tests;
mod trace;
mod zoom;

use std::{io, ops::Range, path::PathBuf, sync::Arc};

pub use bucket::{Axis, Position, Summary};
use serde::{Deserialize, Serialize};
use towerctl_run::MetricLine;
pub use trace::{Interval, Point, Smoothing, Trace, View};

use self::{
    block::Block,
    bucket::{Bucket, Sample},
    file::MetricsFile,
    series::Series,
    stamp::Stamp,
};
use crate::per_curve::PerCurve;

/// For each curve. Twice what the widest picture needs, since coarsening halves them.
const BUCKETS: usize = 2048;
/// A job with very many curves gets fewer for each.
const ALL_BUCKETS: usize = 128 * BUCKETS;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    file: MetricsFile,
    /// How much of the file is read.
    offset: u64,
    /// How much of it was read when the cache was last written.
    cached_offset: u64,
    /// Of the file, just before it was last read.
    stamp: Option<Stamp>,
    /// Of the last line that was read.
    position: Position,
    /// Shared with its copies until more is read, as the console takes one for each redraw.
    curves: Arc<PerCurve<Series>>,
    /// It holds finer buckets beside the usual ones.
    is_zoomed: bool,
}

impl History {
    pub fn new(path: PathBuf) -> Self {
        Self {
            file: MetricsFile::new(path),
            offset: 0,
            cached_offset: 0,
            stamp: None,
            position: Position::default(),
            curves: Arc::default(),
            is_zoomed: false,
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.offset
    }

    /// Reads about `budget` more bytes of the file, or up to its end.
    fn read_more(&mut self, budget: u64) -> io::Result<()> {
        let limit = self.offset.saturating_add(budget);
        while self.offset < limit {
            let block = Block::read(&self.file.path, self.offset, limit)?;
            for (line, bytes) in block.parse() {
                self.offset = bytes.end;
                self.add(&line, bytes)?;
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
        &self.curves.names
    }

    pub fn has(&self, metric: &str) -> bool {
        self.curves.find(metric).is_some()
    }

    /// `axis`, or updates if the job has nothing to measure that one by.
    pub fn usable(&self, axis: Axis) -> Axis {
        if self.position.on(axis) > 0.0 { axis } else { Axis::Updates }
    }

    /// The span of everything on `axis`, abandoned branches included.
    pub fn extent(&self, axis: Axis) -> Option<Interval> {
        span(self.curves.items.iter().flat_map(Series::branches), axis)
    }

    /// What a chart of `metric` should span: the whole job, unless the curve counts in another
    /// unit, as validation by epochs does beside training by steps.
    pub fn extent_for(&self, metric: &str, axis: Axis) -> Option<Interval> {
        let own = span(self.curves.get(metric)?.branches(), axis)?;
        self.extent(axis).map(|whole| if own.high < whole.high / 4.0 { own } else { whole })
    }

    /// Where `step` lies on `axis`, by interpolation within a bucket of the densest curve.
    pub fn locate(&self, step: u64, axis: Axis) -> Option<f64> {
        let density = |series: &&Series| (series.points_per_bucket, series.live.len());
        let live = &self.curves.items.iter().max_by_key(density)?.live;
        let bucket = live.get(live.partition_point(|bucket| bucket.last.step < step))?;
        let steps = (bucket.last.step - bucket.first.step).max(1);
        let share = step.saturating_sub(bucket.first.step) as f64 / steps as f64;
        Some(Interval { low: bucket.first.on(axis), high: bucket.last.on(axis) }.at(share))
    }

    /// How many live values of `metric` are NaN or infinite.
    pub fn non_finite(&self, metric: &str) -> u64 {
        self.live(metric).iter().map(|bucket| u64::from(bucket.summary.non_finite)).sum()
    }

    pub fn trace(&self, metric: &str, view: &View) -> Trace {
        Trace::of(self.live(metric), view)
    }

    pub fn abandoned_traces(&self, metric: &str, view: &View) -> impl Iterator<Item = Trace> {
        let branches = self.curves.get(metric).into_iter().flat_map(|series| &series.abandoned);
        branches.map(|branch| Trace::of(branch, view))
    }

    /// One metric against another, in order of time. Each point is a bucket's last and not its
    /// mean, which would pull an orbit toward its centre.
    pub fn path(&self, across: &str, up: &str) -> Vec<(f64, f64)> {
        let across = self.live(across);
        let pair = |up: &Bucket| {
            let step = up.last.step;
            let beside = across.get(across.partition_point(|bucket| bucket.last.step < step))?;
            (beside.first.step <= step).then_some((beside.summary.last, up.summary.last))
        };
        let points = self.live(up).iter().filter_map(pair);
        points.filter(|(across, up)| across.is_finite() && up.is_finite()).collect()
    }

    fn live(&self, metric: &str) -> &[Bucket] {
        self.curves.get(metric).map_or(&[], |series| &series.live)
    }

    fn buckets_per_curve(&self) -> usize {
        BUCKETS.min(ALL_BUCKETS / self.curves.items.len().max(1))
    }

    fn add(&mut self, line: &MetricLine, bytes: Range<u64>) -> io::Result<()> {
        if let Some(marker) = line.marker {
            let curves = Arc::make_mut(&mut self.curves);
            for (name, series) in curves.names.iter().zip(&mut curves.items) {
                series.mark(name, marker, line.step, &mut self.file)?;
            }
            return Ok(());
        }
        self.position = self.file.position(line, self.position);
        let most = self.buckets_per_curve() * if self.is_zoomed { 3 } else { 1 };
        let mut sample = Sample { bytes, position: self.position, value: 0.0 };
        let curves = Arc::make_mut(&mut self.curves);
        for (name, value) in &line.values {
            let Some(series) = curves.entry(name) else { continue };
            sample.value = *value;
            series.add(name, line.source, &sample, &mut self.file)?;
            // One more would double the capacity.
            if series.live.len() >= most {
                series.coarsen(most);
            }
        }
        Ok(())
    }
}

fn span<'a>(branches: impl Iterator<Item = &'a Vec<Bucket>>, axis: Axis) -> Option<Interval> {
    let ends = branches.flat_map(|branch| [branch.first(), branch.last()]).flatten();
    Interval::around(ends.flat_map(|bucket| [bucket.first.on(axis), bucket.last.on(axis)]))
}
