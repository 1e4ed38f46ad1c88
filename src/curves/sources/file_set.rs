//! The log files of one job, and which curve each name in them goes to.

use std::{
    collections::HashMap,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use towerctl_run::Source;

use super::{Format, MetricWriter, Printed, Reading, events, log_file::LogFile};
use crate::per_curve::PerCurve;

const PREVIEW_BYTES: u64 = 4 << 20;

/// It can be stored, to go on in a later launch.
#[derive(Default, Serialize, Deserialize)]
pub struct FileSet {
    members: Vec<Member>,
    #[serde(skip)]
    claims: Claims,
}

#[derive(Serialize, Deserialize)]
struct Member {
    log: LogFile,
    #[serde(skip)]
    feed: Feed,
}

/// What one file has given in this launch.
struct Feed {
    /// `None` for a file of an earlier launch, which is not read until it is added again.
    author: Option<Author>,
    /// For each of its names, the writer's curve.
    curves: PerCurve<Option<usize>>,
    /// Of its first and last events, in seconds since 1970.
    times: Option<(f64, f64)>,
}

impl Default for Feed {
    fn default() -> Self {
        Self { author: None, curves: PerCurve::unabridged(), times: None }
    }
}

#[derive(Clone, Copy)]
struct Author {
    /// Of a distributed job. 0 for any other.
    rank: u32,
    /// Whether its rows count even if they give no step.
    is_named_by_user: bool,
}

/// For each source and name, the file that gives that curve.
#[derive(Default)]
struct Claims {
    files: HashMap<(bool, String), usize>,
    /// For each file, its path and the time of its last event.
    ends: Vec<(PathBuf, f64)>,
}

impl FileSet {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let present = self.members.iter().filter(|member| member.feed.author.is_some());
        present.map(|member| member.log.path.as_path())
    }

    /// Changes whenever something has been read.
    pub fn bytes_read(&self) -> u64 {
        self.members.iter().map(|member| member.log.offset).sum()
    }

    /// Adds a file that the user has named, or that lies in a folder that they have.
    pub fn add_named(&mut self, path: &Path) -> Result<()> {
        self.add(path, Author { rank: 0, is_named_by_user: true })
    }

    /// Adds a file that a process of this `rank` was found to write.
    pub fn add_found(&mut self, path: &Path, rank: u32) -> Result<()> {
        self.add(path, Author { rank, is_named_by_user: false })
    }

    fn add(&mut self, path: &Path, author: Author) -> Result<()> {
        let known = self.members.iter().position(|member| member.log.path == path);
        if known.is_none() {
            let format = Format::of(path).with_context(|| cannot_read(path))?;
            self.members
                .push(Member { log: LogFile::new(path.to_owned(), format), feed: Feed::default() });
        }
        let number = known.unwrap_or(self.members.len() - 1);
        self.members[number].feed.author = Some(author);
        Ok(())
    }

    /// Reads what the files have gained. Text goes through `printed`, and a copy of it to `output`.
    /// Returns a sentence for each file that is not wholly read. The others are read all the same.
    pub fn read(
        &mut self,
        reading: Reading,
        writer: &mut MetricWriter,
        mut text: Option<(&mut Printed, &mut dyn Write)>,
    ) -> Vec<String> {
        let mut problems = Vec::new();
        let ends = self.members[self.claims.ends.len()..].iter();
        self.claims.ends.extend(ends.map(|member| (member.log.path.clone(), f64::MIN)));
        for (number, Member { log, feed }) in self.members.iter_mut().enumerate() {
            let Some(author) = feed.author else { continue };
            let mut sink = Sink {
                number,
                author,
                feed,
                claims: &mut self.claims,
                writer,
                has_restarted: false,
            };
            let outcome = sink.read(log, reading, text.as_mut());
            let path = log.path.display();
            match outcome {
                Err(error) => problems.push(format!("{}: {error:#}", cannot_read(&log.path))),
                Ok(()) if log.unread > 0 => {
                    let unit = if log.format == Format::Events { "records" } else { "lines" };
                    problems.push(format!("{path} has {unit} that are damaged, lack a step or write a number unusually. Those parts are passed over"));
                }
                Ok(()) => {}
            }
        }
        problems
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// One file's way into the writer.
struct Sink<'a> {
    number: usize,
    author: Author,
    feed: &'a mut Feed,
    claims: &'a mut Claims,
    writer: &'a mut MetricWriter,
    has_restarted: bool,
}

impl Sink<'_> {
    fn read(
        &mut self,
        log: &mut LogFile,
        reading: Reading,
        text: Option<&mut (&mut Printed, &mut dyn Write)>,
    ) -> Result<()> {
        let (file, is_begun_anew) = log.open()?;
        if is_begun_anew {
            self.writer.restart();
        }
        let outcome = match (log.format, text) {
            (Format::Events, _) => {
                let read = events::read(&file, &mut log.offset, self);
                if let Some((_, last)) = self.feed.times {
                    self.claims.ends[self.number].1 = last;
                }
                read.map(|damaged| log.unread += damaged)
            }
            (Format::Text, None) => Ok(()),
            (Format::Text, Some((printed, output))) => {
                if log.offset == 0 && file.metadata()?.len() > 0 {
                    printed.restart(self.writer);
                    let mut head = Vec::new();
                    (&file).take(PREVIEW_BYTES).read_to_end(&mut head)?;
                    printed.preview(&head);
                }
                log.read_text(&file, reading, |bytes| {
                    printed.read(bytes, self.writer);
                    Ok(output.write_all(bytes)?)
                })
            }
            _ => log.read_rows(&file, reading, |row, (step, is_given)| {
                let counts = is_given || self.author.is_named_by_user;
                for &(name, value) in row.values.iter().filter(|_| counts) {
                    let curve = match row.prefix.as_str() {
                        "" => self.curve(name, Source::Table),
                        prefix => self.curve(&format!("{prefix}{name}"), Source::Table),
                    };
                    if let Some(curve) = curve {
                        self.writer.point(curve, Source::Table, (step, row.time), value);
                    }
                }
            }),
        };
        log.note_place(&file)?;
        outcome
    }

    fn curve(&mut self, name: &str, source: Source) -> Option<usize> {
        let known = self.feed.curves.names.len();
        let number = self.feed.curves.number(name, || None)?;
        if number == known {
            let name = self.claim(name, source);
            self.feed.curves.items[number] = self.writer.curve(&name);
        }
        self.feed.curves.items[number]
    }

    /// The name of the curve. Where another file gives that curve, this one either goes on with it,
    /// or was written beside it and gets a curve of its own.
    fn claim(&mut self, name: &str, source: Source) -> String {
        let is_events = source == Source::Events;
        let Claims { files, ends } = &mut *self.claims;
        let (path, _) = &ends[self.number];
        let begun = self.feed.times.map_or(f64::MAX, |(first, _)| first);
        let follows = |holder: usize| {
            let (other, end) = &ends[holder];
            is_events && other.parent() == path.parent() && begun >= *end
        };
        let plain = match self.author.rank {
            0 => name.to_owned(),
            rank => format!("rank{rank}/{name}"),
        };
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default().display();
        let stem = path.file_stem().unwrap_or_default().display();
        let qualifier = |holder: &usize| match ends[*holder].0.parent() == path.parent() {
            false => format!("{folder}/{plain}"),
            true if is_events => format!("writer2/{plain}"),
            true => format!("{stem}/{plain}"),
        };
        let qualified = files.get(&(is_events, plain.clone())).map(qualifier);
        let numbered = (3..).map(|number: u32| format!("writer{number}/{plain}"));
        let is_free = |name: &String| {
            files.get(&(is_events, name.clone())).is_none_or(|&holder| follows(holder))
        };
        let names = [plain.clone()].into_iter().chain(qualified).chain(numbered);
        let name = names.into_iter().find(is_free).unwrap_or_default();
        let takes_over = files.insert((is_events, name.clone()), self.number).is_some();
        if takes_over && !std::mem::replace(&mut self.has_restarted, true) {
            self.writer.restart();
        }
        name
    }
}

impl events::Visitor for Sink<'_> {
    #[inline]
    fn event(&mut self, time: f64) {
        self.feed.times.get_or_insert((time, time)).1 = time;
    }

    #[inline]
    fn scalar(&mut self, tag: &[u8], step: u64, time: f64, value: f64) {
        let curve = match self.feed.curves.expected(tag) {
            Some(number) => self.feed.curves.items[number],
            None => self.curve(&String::from_utf8_lossy(tag), Source::Events),
        };
        if let Some(curve) = curve {
            self.writer.point(curve, Source::Events, (step, Some(time)), value);
        }
    }
}
