//! The metrics file, and where each of its lines lies on the axes.

use std::{
    io,
    ops::{ControlFlow, Range},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use towerctl_run::{MetricLine, jsonl::Follower};

use super::bucket::Position;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MetricsFile {
    /// Not stored, since a run directory can be renamed.
    #[serde(skip)]
    pub path: PathBuf,
    /// The time of the job's first line.
    origin: Option<f64>,
}

impl MetricsFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, origin: None }
    }

    /// A line that gives no frame count or no time keeps that of the line `before`.
    pub fn position(&mut self, line: &MetricLine, before: Position) -> Position {
        let time = line.time.filter(|time| time.is_finite());
        Position {
            step: line.step,
            frames: line.get("frames").filter(|count| count.is_finite()).unwrap_or(before.frames),
            seconds: time.map_or(before.seconds, |time| time - *self.origin.get_or_insert(time)),
        }
    }

    /// Reads the lines in `bytes` again, of which the first lies at about `position`.
    pub fn reread(
        &mut self,
        bytes: Range<u64>,
        mut position: Position,
        mut visit: impl FnMut(&MetricLine, Position, Range<u64>) -> bool,
    ) -> io::Result<()> {
        let mut start = bytes.start;
        Follower::from_offset(self.path.clone(), start).read_lines_to(|text, end| {
            let mut goes_on = end < bytes.end;
            if let Ok(line) = MetricLine::parse(text) {
                position = self.position(&line, position);
                goes_on &= visit(&line, position, start..end);
            }
            start = end;
            if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    }
}
