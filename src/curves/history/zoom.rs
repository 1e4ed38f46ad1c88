//! Reading the buckets in view again more finely, for all curves in one pass over the file.

use std::{collections::VecDeque, io, ops::Range, sync::Arc};

use super::{
    Axis, History, Interval, Position,
    bucket::{Bucket, Sample},
    series::Series,
};

/// The finer buckets of one curve, as they are read.
struct Refinement {
    /// The parts of the file that are yet to be read, in order, each with its branch's number.
    parts: VecDeque<(Range<u64>, usize)>,
    /// For each branch, which of its buckets are replaced, and by what.
    branches: Vec<(Range<usize>, Vec<Bucket>)>,
    points_per_bucket: u64,
}

impl History {
    /// A copy in which the buckets within `window` are finer. `None` if they are fine enough
    /// already, or once `wanted` turns false.
    pub fn refined(
        &self,
        axis: Axis,
        window: Interval,
        wanted: impl Fn() -> bool,
    ) -> io::Result<Option<Self>> {
        let most = self.buckets_per_curve();
        let mut parts = Vec::new();
        let plan = |series| Refinement::plan(series, axis, window, most, &mut parts);
        let mut refinements: Vec<_> = self.curves.items.iter().map(plan).collect();
        if parts.is_empty() {
            return Ok(None);
        }
        parts.sort_by_key(|(part, _)| part.start);
        parts.dedup_by(|(later, _), (earlier, _)| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });

        let mut finer = Self { is_zoomed: true, ..self.clone() };
        let Self { file, curves, .. } = &mut finer;
        let curves = Arc::make_mut(curves);
        for (part, position) in parts {
            file.reread(part, position, |line, position, bytes| {
                for (name, value) in &line.values {
                    if let Some(number) = curves.number(name, Series::default)
                        && curves.items[number].track.source == Some(line.source)
                        && let Some(refinement) = &mut refinements[number]
                    {
                        refinement.take(&Sample { bytes: bytes.clone(), position, value: *value });
                    }
                }
                wanted()
            })?;
        }
        for (series, refinement) in curves.items.iter_mut().zip(refinements) {
            let Some(refinement) = refinement else { continue };
            series.points_per_bucket = refinement.points_per_bucket;
            for (branch, (replaced, buckets)) in series.branches_mut().zip(refinement.branches) {
                branch.splice(replaced, buckets);
            }
        }
        Ok(wanted().then_some(finer))
    }
}

impl Refinement {
    /// Adds what must be read to `all_parts`. `None` for a curve that is fine enough.
    fn plan(
        series: &Series,
        axis: Axis,
        window: Interval,
        most: usize,
        all_parts: &mut Vec<(Range<u64>, Position)>,
    ) -> Option<Self> {
        let in_view = |branch: &Vec<Bucket>| {
            let start = branch.partition_point(|bucket| bucket.last.on(axis) < window.low);
            let end = branch.partition_point(|bucket| bucket.first.on(axis) <= window.high);
            start..end.max(start)
        };
        let seen = || series.branches().flat_map(|branch| &branch[in_view(branch)]);
        if seen().count() > most / 4 || seen().all(|bucket| bucket.points() == 1) {
            return None;
        }
        let mut parts = Vec::new();
        for (number, branch) in series.branches().enumerate() {
            for bucket in &branch[in_view(branch)] {
                parts.extend(bucket.parts().map(|part| (part, number)));
                all_parts.extend(bucket.parts().map(|part| (part, bucket.first)));
            }
        }
        parts.sort_by_key(|(part, _)| part.start);
        Some(Self {
            parts: parts.into(),
            branches: series.branches().map(|branch| (in_view(branch), Vec::new())).collect(),
            points_per_bucket: seen().map(Bucket::points).sum::<u64>().div_ceil(most as u64),
        })
    }

    fn take(&mut self, sample: &Sample) {
        while self.parts.pop_front_if(|(part, _)| part.end <= sample.bytes.start).is_some() {}
        if let Some((part, branch)) = self.parts.front()
            && part.contains(&sample.bytes.start)
        {
            let is_first = part.start == sample.bytes.start;
            Bucket::append(&mut self.branches[*branch].1, self.points_per_bucket, sample, is_first);
        }
    }
}
