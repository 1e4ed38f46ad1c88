//! A job's episodes, output and events as lines to show, read from anywhere in files of any size.

mod escapes;
mod filter;
mod lines;
mod window;

use std::{io, ops::Range, path::PathBuf};

pub use escapes::ANSI_COLOURS;
pub use filter::Filter;
use ratatui::text::Line;
use strum::{Display, VariantArray};
use towerctl_run::{Episode, Event, RunDir, jsonl};
pub use window::{Anchor, Direction, Scan, Window};

use self::lines::Lines;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Episodes,
    Output,
    Events,
}

impl Source {
    pub fn path(self, run: &RunDir) -> PathBuf {
        match self {
            Self::Episodes => run.episodes_path(),
            Self::Output => run.output_path(),
            Self::Events => run.events_path(),
        }
    }

    /// What a filter can compare.
    pub fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Episodes => {
                &["floor", "start_floor", "reward", "steps", "seed", "worker", "step", "end"]
            }
            Self::Output => &[],
            Self::Events => &["step", "kind"],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Where its line starts in the file, which identifies it.
    pub offset: u64,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Episode(Episode),
    Output(Line<'static>),
    Event(Event),
}

impl Content {
    pub fn text(&self) -> String {
        match self {
            Self::Episode(episode) => episode.to_string(),
            Self::Output(line) => line.to_string(),
            Self::Event(event) => event.text.clone(),
        }
    }
}

/// Which lines of which file.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub path: PathBuf,
    pub source: Source,
    pub filter: Filter,
}

impl Selection {
    /// `None` if the line is damaged or filtered out.
    fn entry(&self, lines: &Lines, line: Range<u64>) -> io::Result<Option<Entry>> {
        let offset = line.start;
        let content = match self.source {
            Source::Output => self.output(&lines.visible(line)?),
            _ if line.end - line.start > jsonl::MAX_LINE_BYTES => None,
            Source::Episodes => self.record(&lines.bytes(line)?, Content::Episode),
            Source::Events => self.record(&lines.bytes(line)?, Content::Event),
        };
        let accepted =
            |content: &Content| self.filter.is_empty() || self.filter.accepts_text(&content.text());
        Ok(content.filter(accepted).map(|content| Entry { offset, content }))
    }

    fn output(&self, bytes: &[u8]) -> Option<Content> {
        // Most lines are plain, and a search through gigabytes need not interpret those.
        let plain = str::from_utf8(bytes).ok().filter(|_| !bytes.contains(&b'\x1b'));
        let refused = plain.is_some_and(|text| !self.filter.accepts_text(text));
        (!refused).then(|| Content::Output(escapes::interpret(bytes)))
    }

    fn record<T: serde::de::DeserializeOwned>(
        &self,
        json: &[u8],
        wrap: fn(T) -> Content,
    ) -> Option<Content> {
        self.filter.accepts_fields(json).then(|| serde_json::from_slice(json).ok().map(wrap))?
    }
}
