//! Reading a whole metrics file, a line at a time.

use std::{collections::VecDeque, io, ops::ControlFlow, path::Path};

use towerctl_run::{MetricLine, Source, jsonl::Follower};

use crate::{
    per_curve::PerCurve,
    track::{Effect, Track},
};

/// Visits every line that can be parsed, abandoned or not.
pub fn all_lines<E: From<io::Error>>(
    path: &Path,
    mut visit: impl FnMut(MetricLine) -> Result<(), E>,
) -> Result<(), E> {
    read_up_to(path, u64::MAX, |line, _| visit(line))
}

/// Visits each line with those of its values that count.
pub fn live_lines<E: From<io::Error>>(
    path: &Path,
    mut visit: impl FnMut(MetricLine) -> Result<(), E>,
) -> Result<(), E> {
    let mut fates = PerCurve::<Fate>::unabridged();
    let mut length = 0;
    read_up_to(path, u64::MAX, |line, end| {
        length = end;
        if let Some(marker) = line.marker {
            for fate in &mut fates.items {
                if let Some(from) = fate.track.mark(marker, line.step) {
                    fate.abandon(from, end);
                }
            }
        }
        for (name, _) in &line.values {
            if let Some(fate) = fates.entry(name)
                && fate.track.take(line.source, line.step) == Effect::RollsBack
            {
                fate.abandon(line.step, end);
            }
        }
        io::Result::Ok(())
    })?;
    read_up_to(path, length, |mut line, end| {
        let MetricLine { step, source, .. } = line;
        line.values
            .retain(|(name, _)| fates.entry(name).is_some_and(|it| it.keeps(source, step, end)));
        visit(line)
    })
}

/// What becomes of one curve, as a first pass over the file has found.
#[derive(Default)]
struct Fate {
    track: Track,
    /// Without those that a later one goes back as far as. So their steps rise, and the next one
    /// alone decides whether a point is abandoned.
    roll_backs: VecDeque<RollBack>,
}

struct RollBack {
    /// Where its line ends in the file.
    offset: u64,
    from: u64,
}

impl Fate {
    fn abandon(&mut self, from: u64, offset: u64) {
        self.roll_backs.truncate(self.roll_backs.partition_point(|earlier| earlier.from < from));
        self.roll_backs.push_back(RollBack { offset, from });
    }

    fn keeps(&mut self, source: Source, step: u64, offset: u64) -> bool {
        while self.roll_backs.pop_front_if(|next| next.offset <= offset).is_some() {}
        self.track.source == Some(source)
            && self.roll_backs.front().is_none_or(|next| step < next.from)
    }
}

/// Visits each line with the offset at which it ends, until that fails.
fn read_up_to<E: From<io::Error>>(
    path: &Path,
    length: u64,
    mut visit: impl FnMut(MetricLine, u64) -> Result<(), E>,
) -> Result<(), E> {
    let mut outcome = Ok(());
    let mut time_of_text = None;
    Follower::new(path.to_owned()).read_lines_to(|text, end| {
        if let Some(mut line) = MetricLine::parse(text).ok().filter(|_| end <= length) {
            // Of lines that were printed in one instant, only the first has its time.
            if line.source == Source::Text {
                line.time = line.time.or(time_of_text);
                time_of_text = line.time;
            }
            outcome = visit(line, end);
        }
        let goes_on = outcome.is_ok() && end < length;
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}
