//! The rule for roll-backs, and reading a metrics file by it in bounded memory.

use std::{collections::VecDeque, io, ops::ControlFlow, path::Path};

use towerctl_run::{MetricLine, jsonl::Follower};

/// Roll-backs held in memory at once. A file with more is scanned again for the next batch.
const MAX_ROLL_BACKS: usize = if cfg!(test) { 2 } else { 1 << 20 };

/// If `line` is a roll-back, the step from which it abandons all earlier lines. `previous` is the
/// step of the line before it.
///
/// The trainer announces a return to a checkpoint. A user's program just reports a lower step.
pub fn abandons_from(line: &MetricLine, previous: u64) -> Option<u64> {
    if line.resumed {
        Some(line.step.saturating_add(1))
    } else {
        (line.step < previous).then_some(line.step)
    }
}

/// Visits every line that can be parsed, abandoned or not.
pub fn all_lines<E: From<io::Error>>(
    path: &Path,
    mut visit: impl FnMut(MetricLine) -> Result<(), E>,
) -> Result<(), E> {
    read_from(path, 0, |line, _| visit(line))
}

/// Visits the lines that no roll-back has abandoned.
pub fn live_lines<E: From<io::Error>>(
    path: &Path,
    mut visit: impl FnMut(MetricLine) -> Result<(), E>,
) -> Result<(), E> {
    let mut ahead = roll_backs(path, 0, 0)?;
    let mut may_be_more = ahead.len() == MAX_ROLL_BACKS;
    read_from(path, 0, |line, end| {
        ahead.pop_front_if(|next| next.offset <= end);
        if ahead.is_empty() && may_be_more {
            ahead = roll_backs(path, end, line.step)?;
            may_be_more = ahead.len() == MAX_ROLL_BACKS;
        }
        if ahead.front().is_none_or(|next| line.step < next.from) { visit(line) } else { Ok(()) }
    })
}

struct RollBack {
    /// Where its line ends in the file.
    offset: u64,
    from: u64,
}

/// The first roll-backs after `start`, without those that a later one goes back as far as. So
/// their steps rise, and the next one alone decides whether a line is abandoned.
fn roll_backs(path: &Path, start: u64, mut previous: u64) -> io::Result<VecDeque<RollBack>> {
    let mut found = VecDeque::<RollBack>::new();
    read_from(path, start, |line, offset| {
        if let Some(from) = abandons_from(&line, previous) {
            found.truncate(found.partition_point(|earlier| earlier.from < from));
            if found.len() < MAX_ROLL_BACKS {
                found.push_back(RollBack { offset, from });
            }
        }
        previous = line.step;
        io::Result::Ok(())
    })?;
    Ok(found)
}

/// Visits each line with the offset at which it ends, until that fails.
fn read_from<E: From<io::Error>>(
    path: &Path,
    start: u64,
    mut visit: impl FnMut(MetricLine, u64) -> Result<(), E>,
) -> Result<(), E> {
    let mut outcome = Ok(());
    Follower::from_offset(path.to_owned(), start).read_lines_to(|text, end| {
        outcome = MetricLine::parse(text).map_or(Ok(()), |line| visit(line, end));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}
