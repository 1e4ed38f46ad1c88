//! The events that belong on a job's curves.

use std::{io, path::PathBuf};

use towerctl_run::{Event, EventKind, jsonl::Follower};

/// The oldest marks of the least important kind are forgotten past this many.
const MAX_MARKS: usize = 2048;

/// Least important first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum MarkKind {
    Checkpoint,
    /// Only the newest best is one. Those that it beat are plain checkpoints.
    Best,
    Adjusted,
    Resumed,
}

#[derive(Clone, Debug)]
pub struct Mark {
    pub step: u64,
    pub kind: MarkKind,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Marks {
    events: Follower,
    marks: Vec<Mark>,
    best: Option<Mark>,
}

impl Marks {
    pub fn new(events_path: PathBuf) -> Self {
        Self { events: Follower::new(events_path), marks: Vec::new(), best: None }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mark> {
        self.marks.iter().chain(&self.best)
    }

    /// Reads the new events, and tells whether there were any.
    pub fn refresh(&mut self) -> io::Result<bool> {
        let before = self.events.offset();
        self.events.read_records(|event: Event| {
            let kind = match event.kind {
                EventKind::Checkpoint => MarkKind::Checkpoint,
                EventKind::Best => MarkKind::Best,
                EventKind::Adjusted => MarkKind::Adjusted,
                EventKind::Resumed => MarkKind::Resumed,
                _ => return,
            };
            let mark = Mark { step: event.step, kind, text: event.text };
            if kind == MarkKind::Best {
                let beaten = self.best.replace(mark);
                self.marks.extend(beaten.map(|mark| Mark { kind: MarkKind::Checkpoint, ..mark }));
            } else {
                self.marks.push(mark);
            }
            if self.marks.len() > MAX_MARKS {
                self.marks.sort_by_key(|mark| (mark.kind, mark.step));
                self.marks.drain(..MAX_MARKS / 4);
            }
        })?;
        Ok(self.events.offset() != before)
    }
}
