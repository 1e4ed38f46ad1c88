//! The few hundred entries around one anchor of a log, found a little at a time.

use std::{collections::VecDeque, io, sync::Arc};

use super::{Entry, Selection, lines::Lines};

/// Entries held on each side of the anchor: more than any screen shows.
const MARGIN: usize = 256;
/// Lines looked at in one batch, so that a long search can show progress and be cancelled.
const BATCH_LINES: usize = 20_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Anchor {
    #[default]
    End,
    /// The line that starts at this offset.
    Line(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Older,
    Newer,
}

/// A walk through the selected lines of a file.
#[derive(Clone, Debug)]
pub struct Scan {
    /// Always the start of a line.
    pub offset: u64,
    direction: Direction,
}

impl Scan {
    pub fn new(offset: u64, direction: Direction) -> Self {
        Self { offset, direction }
    }

    /// Passes entries to `more` until it returns false. Tells whether the walk is over, which it
    /// is not if only the batch ran out.
    pub fn advance(
        &mut self,
        selection: &Selection,
        mut more: impl FnMut(Entry) -> bool,
    ) -> io::Result<bool> {
        let mut lines = Lines::open(&selection.path)?;
        self.offset = self.offset.min(lines.length);
        for _ in 0..BATCH_LINES {
            let line = match self.direction {
                Direction::Older => {
                    let Some(newline) = self.offset.checked_sub(1) else { return Ok(true) };
                    self.offset = lines.start_before(newline)?;
                    self.offset..newline
                }
                Direction::Newer => {
                    let Some(newline) = lines.newline_from(self.offset)? else { return Ok(true) };
                    std::mem::replace(&mut self.offset, newline + 1)..newline
                }
            };
            if selection.entry(&lines, line)?.is_some_and(|entry| !more(entry)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[derive(Clone, Debug)]
pub struct Window {
    pub selection: Selection,
    /// Every selected line between the two scans.
    entries: VecDeque<Arc<Entry>>,
    /// A last line without its newline, such as a progress bar.
    unfinished: Option<Arc<Entry>>,
    older: Scan,
    newer: Scan,
    /// The file's length when last read, and where its last line starts.
    pub length: u64,
    pub last_line: u64,
    /// The anchor whose margins are full, or `None` while they are being filled.
    settled: Option<Anchor>,
}

impl Window {
    pub fn new(selection: Selection) -> Self {
        Self {
            selection,
            entries: VecDeque::new(),
            unfinished: None,
            older: Scan::new(0, Direction::Older),
            newer: Scan::new(0, Direction::Newer),
            length: 0,
            last_line: 0,
            settled: None,
        }
    }

    /// Oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().chain(&self.unfinished).map(|entry| &**entry)
    }

    pub fn is_settled(&self) -> bool {
        self.settled.is_some()
    }

    /// Whether no selected line is newer than those held.
    pub fn reaches_end(&self) -> bool {
        self.newer.offset >= self.last_line
    }

    /// The share of the file that has been looked through.
    pub fn searched(&self) -> f64 {
        (self.newer.offset - self.older.offset) as f64 / self.length.max(1) as f64
    }

    /// Reads one batch of the entries around `anchor`. Tells whether anything changed.
    pub fn load_around(&mut self, anchor: Anchor) -> io::Result<bool> {
        let length = self.selection.path.metadata().map_or(0, |file| file.len());
        if length < self.length {
            *self = Self::new(self.selection.clone());
        }
        if length == 0 || (length == self.length && self.settled == Some(anchor)) {
            return Ok(self.settled.replace(anchor).is_none());
        }
        let mut lines = Lines::open(&self.selection.path)?;
        if lines.length != self.length {
            self.last_line = lines.start_before(lines.length)?;
            self.length = lines.length;
        }
        self.fill(anchor)?;
        let at_end = self.newer.offset == self.last_line && self.last_line < self.length;
        let unfinished = at_end.then(|| self.selection.entry(&lines, self.last_line..self.length));
        self.unfinished = unfinished.transpose()?.flatten().map(Arc::new);
        Ok(true)
    }

    fn fill(&mut self, anchor: Anchor) -> io::Result<()> {
        /// Catching up over more than this is slower than starting afresh.
        const NEAR_BYTES: u64 = 1 << 20;
        let centre = match anchor {
            Anchor::End => self.last_line,
            Anchor::Line(offset) => offset.min(self.last_line),
        };
        if centre < self.older.offset || centre > self.newer.offset + NEAR_BYTES {
            self.entries.clear();
            self.older.offset = centre;
            self.newer.offset = centre;
        }

        let entries = &mut self.entries;
        let before =
            |entries: &VecDeque<Arc<Entry>>| entries.partition_point(|entry| entry.offset < centre);
        let newer_done = entries.len() - before(entries) >= MARGIN
            || self.newer.advance(&self.selection, |entry| {
                entries.push_back(Arc::new(entry));
                entries.len() - before(entries) < MARGIN
            })?;
        let older_done = before(entries) >= MARGIN
            || self.older.advance(&self.selection, |entry| {
                entries.push_front(Arc::new(entry));
                before(entries) < MARGIN
            })?;
        self.settled = (newer_done && older_done).then_some(anchor);

        if let Some(first_dropped) = entries.get(before(entries) + MARGIN) {
            self.newer.offset = first_dropped.offset;
            entries.truncate(before(entries) + MARGIN);
        }
        if let Some(excess @ 1..) = before(entries).checked_sub(MARGIN) {
            entries.drain(..excess);
            self.older.offset = entries[0].offset;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tempfile::NamedTempFile;

    use super::*;
    use crate::log::{Filter, Source};

    fn window_on(text: &str, filter: &str) -> (NamedTempFile, Window) {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        let path = file.path().to_owned();
        let filter = Filter::parse(filter, &[]).unwrap();
        (file, Window::new(Selection { path, source: Source::Output, filter }))
    }

    fn settle(window: &mut Window, anchor: Anchor) -> Vec<String> {
        while window.load_around(anchor).unwrap() {}
        window.entries().map(|entry| entry.content.text()).collect()
    }

    fn numbered(count: usize) -> String {
        (0..count).map(|number| format!("line {number:05}\n")).collect()
    }

    #[test]
    fn a_window_holds_only_the_lines_around_its_spot() {
        let (_file, mut window) = window_on(&numbered(30_000), "");
        for (anchor, first, last) in [
            (Anchor::End, 30_000 - MARGIN, 29_999),
            (Anchor::Line(0), 0, MARGIN - 1),
            (Anchor::Line(11 * 300), 300 - MARGIN, 299 + MARGIN),
            (Anchor::Line(11 * 290), 290 - MARGIN, 289 + MARGIN),
        ] {
            let expected: Vec<_> =
                (first..=last).map(|number| format!("line {number:05}")).collect();
            assert_eq!(settle(&mut window, anchor), expected, "{anchor:?}");
        }
    }

    #[test]
    fn a_filter_reaches_the_far_end_of_the_file() {
        let (_file, mut window) = window_on(&numbered(50_000), "00007");
        assert_eq!(settle(&mut window, Anchor::End), ["line 00007"]);
    }

    #[test]
    fn an_unfinished_line_is_shown_as_it_grows() {
        let (mut file, mut window) = window_on("start\n 10%", "");
        assert_eq!(settle(&mut window, Anchor::End), ["start", " 10%"]);
        write!(file, "{}\r100%\ndone\n", "\r 50%".repeat(5000)).unwrap();
        assert_eq!(settle(&mut window, Anchor::End), ["start", "100%", "done"]);
    }

    #[test]
    fn a_huge_line_is_cut_and_says_so() {
        let (_file, mut window) = window_on(&format!("a\n{}\nb\n", "x".repeat(300_000)), "");
        let lines = settle(&mut window, Anchor::End);
        assert_eq!((lines.len(), &lines[1][..18]), (3, "[cut from 293K] xx"));
        assert!(lines[1].len() < 5000);
    }
}
