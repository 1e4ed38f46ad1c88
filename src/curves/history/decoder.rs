//! Turning metric lines into samples: names become numbers, and each line gets a position.

use std::{collections::BTreeMap, io, ops::ControlFlow, ops::Range, path::Path};

use towerctl_run::{MetricLine, jsonl::Follower};

use super::bucket::{Bucket, Position, Sample};

/// Further names are not drawn, so that no file can exhaust the console's memory.
pub const MAX_METRICS: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Decoder {
    /// In order of first appearance. A metric's number is its index.
    pub names: Vec<String>,
    numbers: BTreeMap<String, usize>,
    /// The time of the job's first line.
    origin: Option<f64>,
    /// The previous line's values. Lines mostly repeat their names, which saves looking them up.
    values: Vec<(usize, f64)>,
}

impl Decoder {
    pub fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    /// A line that gives no frame count or no time keeps that of the line `before`.
    pub fn decode(&mut self, line: &MetricLine, bytes: Range<u64>, before: Position) -> Sample<'_> {
        let mut kept = 0;
        for (name, value) in &line.values {
            let as_before = self.values.get(kept).map(|&(number, _)| number);
            let as_before = as_before.filter(|&number| self.names[number] == *name);
            let Some(number) = as_before.or_else(|| self.register(name)) else { continue };
            match self.values.get_mut(kept) {
                Some(slot) => *slot = (number, *value),
                None => self.values.push((number, *value)),
            }
            kept += 1;
        }
        self.values.truncate(kept);

        let time = line.time.filter(|time| time.is_finite());
        let position = Position {
            step: line.step,
            frames: line.get("frames").filter(|count| count.is_finite()).unwrap_or(before.frames),
            seconds: time.map_or(before.seconds, |time| time - *self.origin.get_or_insert(time)),
        };
        Sample { bytes, position, values: &self.values }
    }

    /// Reads the lines of `bucket` from the file again.
    pub fn reread(
        &mut self,
        path: &Path,
        bucket: &Bucket,
        mut visit: impl FnMut(&Sample<'_>),
    ) -> io::Result<()> {
        let mut position = bucket.first;
        for range in &bucket.bytes {
            let mut start = range.start;
            Follower::from_offset(path.to_owned(), start).read_lines_to(|text, end| {
                if let Ok(line) = MetricLine::parse(text) {
                    let sample = self.decode(&line, start..end, position);
                    start = end;
                    position = sample.position;
                    visit(&sample);
                }
                if end < range.end { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        }
        Ok(())
    }

    fn register(&mut self, name: &str) -> Option<usize> {
        self.number(name).or_else(|| {
            let number = Some(self.names.len()).filter(|&count| count < MAX_METRICS)?;
            self.names.push(name.to_owned());
            self.numbers.insert(name.to_owned(), number);
            Some(number)
        })
    }
}
