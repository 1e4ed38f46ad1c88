//! Reading the part of a log that is on the screen, searching it, and counting what is new.

use std::{io, time::Duration};

use super::{Channels, Feed, Message, POLL};
use crate::log::{Anchor, Direction, Filter, Scan, Selection, Window};

#[derive(Clone, Debug, PartialEq)]
pub struct LogQuery {
    pub selection: Selection,
    pub anchor: Anchor,
    /// Where the log ended when the user stopped following it.
    pub left_at: Option<u64>,
    pub search: Option<Search>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub phrase: Filter,
    /// The line that it starts beside.
    pub from: u64,
    pub direction: Direction,
}

#[derive(Clone, Debug)]
pub struct LogPage {
    pub window: Window,
    /// Selected lines past [`LogQuery::left_at`].
    pub new_lines: u64,
    /// A search that has ended, and the line that it found.
    pub searched: Option<(Search, Option<u64>)>,
    pub problem: Option<String>,
}

#[derive(Default)]
pub struct LogFeed {
    page: Option<LogPage>,
    counting: Option<(u64, Scan)>,
    searching: Option<(Search, Scan)>,
}

impl LogFeed {
    /// Does one batch of work. Returns the page if it changed, and whether there is more to do.
    pub fn read(&mut self, query: &LogQuery) -> (Option<LogPage>, bool) {
        let kept = self.page.take().filter(|page| page.window.selection == query.selection);
        let mut page = kept.unwrap_or_else(|| {
            *self = Self::default();
            let window = Window::new(query.selection.clone());
            LogPage { window, new_lines: 0, searched: None, problem: None }
        });
        let before = (page.new_lines, page.searched.clone(), page.problem.take());
        let mut work = || -> io::Result<_> {
            let moved = page.window.load_around(query.anchor)?;
            let done = self.count(query, &mut page)? & self.search(query, &mut page)?;
            Ok((moved, !done || !page.window.is_settled()))
        };
        let (moved, busy) = work().unwrap_or_else(|error| {
            page.problem = Some(format!("Cannot read {}: {error}", query.selection.path.display()));
            (false, false)
        });
        let changed =
            moved || before != (page.new_lines, page.searched.clone(), page.problem.clone());
        let page = self.page.insert(page);
        (changed.then(|| page.clone()), busy)
    }

    fn count(&mut self, query: &LogQuery, page: &mut LogPage) -> io::Result<bool> {
        if self.counting.as_ref().map(|(from, _)| *from) != query.left_at {
            self.counting = query.left_at.map(|from| (from, Scan::new(from, Direction::Newer)));
            page.new_lines = 0;
        }
        let Some((_, scan)) = &mut self.counting else { return Ok(true) };
        scan.advance(&query.selection, |_| {
            page.new_lines += 1;
            true
        })
    }

    fn search(&mut self, query: &LogQuery, page: &mut LogPage) -> io::Result<bool> {
        if self.searching.as_ref().map(|(search, _)| search) != query.search.as_ref() {
            let begin =
                |search: &Search| (search.clone(), Scan::new(search.from, search.direction));
            self.searching = query.search.as_ref().map(begin);
            page.searched = None;
        }
        let Some((search, scan)) = self.searching.as_mut().filter(|_| page.searched.is_none())
        else {
            return Ok(true);
        };
        let matching = Selection {
            filter: query.selection.filter.and(&search.phrase),
            ..query.selection.clone()
        };
        let mut found = None;
        let done = scan.advance(&matching, |entry| {
            found = Some(entry.offset).filter(|&offset| offset != search.from);
            found.is_none()
        })?;
        page.searched = done.then(|| (search.clone(), found));
        Ok(done)
    }
}

impl Feed for LogFeed {
    type Query = Option<LogQuery>;

    fn poll(&mut self, query: &Self::Query, channels: &Channels<Self::Query>) -> Duration {
        let Some(query) = query else {
            *self = Self::default();
            return Duration::MAX;
        };
        let (page, busy) = self.read(query);
        if let Some(page) = page {
            channels.send(Message::Log(Box::new(page)));
        }
        if busy { Duration::ZERO } else { POLL }
    }
}
