//! A job's episodes, output and events: followed, scrolled, filtered and searched.

use chrono::SecondsFormat;
use ratatui::prelude::*;
use strum::VariantArray;
use towerctl_kinds::Kind;
use towerctl_run::{Episode, JobName};

use super::{Effect, Pane, Placement, Reaction, draw_without_job, filter_note};
use crate::{
    describe::entry_line,
    dialogs::{Pager, Prompt},
    feeds::{LogPage, LogQuery, Queries, Search},
    format,
    keys::{Action, Motion},
    log::{Anchor, Content, Direction, Entry, Filter, Selection, Source},
    store::{Store, plays_episodes},
    theme,
    widgets::{placeholder, put, rule},
};

#[derive(Default)]
pub struct LogsPane {
    /// It holds for jobs of that kind. Others show the log that says most about them.
    chosen: Option<(Kind, Source)>,
    /// One for each of [`Source::VARIANTS`], since their fields differ.
    filters: [Filter; 3],
    /// Why the episodes of this job and filter ended, after a jump from the clear rates.
    causes: Option<(JobName, Filter, String)>,
    phrase: Option<Filter>,
    /// `None` while following.
    reading: Option<Reading>,
    page: Option<LogPage>,
    /// The line in the top row, and the number of rows, as last drawn.
    view: std::cell::Cell<(u64, usize)>,
}

/// The user's place in one log.
struct Reading {
    log: (JobName, Source),
    /// The offset of the line under the cursor.
    cursor: u64,
    left_at: u64,
    search: Option<Search>,
}

impl LogsPane {
    /// Takes a page from the feed, and fails if it ends a search that found nothing.
    pub fn receive(&mut self, page: LogPage) -> Result<(), String> {
        let searched = self.page.insert(page).searched.as_ref();
        let Some((reading, (search, found))) = self.reading.as_mut().zip(searched) else {
            return Ok(());
        };
        if reading.search.take_if(|pending| pending == search).is_some() {
            let side = if search.direction == Direction::Older { "older" } else { "newer" };
            reading.cursor =
                found.ok_or(format!("No {side} line holds {:?}.", search.phrase.typed()))?;
        }
        Ok(())
    }

    pub fn show_failures(&mut self, floor: u32, causes: String, store: &Store) {
        let Some(job) = store.job() else { return };
        let others =
            [Episode::CUT, Episode::FINISHED, Episode::CLEARED].map(|end| format!("end!={end}"));
        let typed = format!("floor={floor} {}", others.join(" "));
        let filter = Filter::parse(&typed, Source::Episodes.fields()).unwrap_or_default();
        self.causes = Some((job.name.clone(), filter.clone(), causes));
        self.filters[Source::Episodes as usize] = filter;
        self.chosen = Some((job.kind, Source::Episodes));
        self.reading = None;
    }

    /// The one under the cursor.
    pub fn episode(&self, store: &Store) -> Option<&Episode> {
        let (entries, index) = self.entries(store);
        let Content::Episode(episode) = &entries.get(index)?.content else { return None };
        Some(episode)
    }

    /// The causes, while the log lists what [`Self::show_failures`] chose.
    fn failures(&self, store: &Store) -> Option<&str> {
        let (job, filter, causes) = self.causes.as_ref()?;
        let is_shown =
            Some(job) == store.selected.as_ref() && self.selection(store)?.filter == *filter;
        is_shown.then_some(causes)
    }

    fn source(&self, store: &Store) -> Source {
        match (store.job(), self.chosen) {
            (Some(job), Some((kind, chosen))) if job.kind == kind => chosen,
            (Some(job), _) if !job.command.is_empty() => Source::Output,
            (Some(job), _) if plays_episodes(job) => Source::Episodes,
            _ => Source::Events,
        }
    }

    fn selection(&self, store: &Store) -> Option<Selection> {
        let source = self.source(store);
        let path = source.path(&store.home.run(&store.job()?.name));
        Some(Selection { path, source, filter: self.filters[source as usize].clone() })
    }

    fn page(&self, store: &Store) -> Option<&LogPage> {
        self.page
            .as_ref()
            .filter(|page| Some(&page.window.selection) == self.selection(store).as_ref())
    }

    fn reading(&self, store: &Store) -> Option<&Reading> {
        let log = (store.selected.clone()?, self.source(store));
        self.reading.as_ref().filter(|reading| reading.log == log)
    }

    /// The entries at hand, and the index of the one under the cursor.
    fn entries(&self, store: &Store) -> (Vec<&Entry>, usize) {
        let entries: Vec<_> =
            self.page(store).into_iter().flat_map(|page| page.window.entries()).collect();
        let cursor = self.reading(store).map_or(u64::MAX, |reading| reading.cursor);
        let index = entries.partition_point(|entry| entry.offset < cursor);
        let index = index.min(entries.len().saturating_sub(1));
        (entries, index)
    }

    fn read_at(&mut self, cursor: u64, search: Option<Search>, store: &Store) -> Option<()> {
        let last_line = self.page(store)?.window.last_line;
        let left_at = self.reading(store).map_or(last_line, |reading| reading.left_at);
        let log = (store.selected.clone()?, self.source(store));
        self.reading = Some(Reading { log, cursor, left_at, search });
        Some(())
    }

    fn scroll(&mut self, motion: Motion, store: &Store) -> Option<()> {
        let (entries, index) = self.entries(store);
        let target = motion.within(index, entries.len(), self.view.get().1);
        let past_end = matches!(motion, Motion::Down | Motion::PageDown) && target == index;
        match motion {
            Motion::First => return self.read_at(0, None, store),
            Motion::Last => self.reading = None,
            _ if past_end && self.page(store)?.window.reaches_end() => self.reading = None,
            _ => return self.read_at(entries.get(target)?.offset, None, store),
        }
        Some(())
    }

    fn search(&mut self, direction: Direction, store: &Store) -> Option<()> {
        let end = self.page(store)?.window.last_line;
        let from = self.reading(store).map_or(end, |reading| reading.cursor);
        self.read_at(from, Some(Search { phrase: self.phrase.clone()?, from, direction }), store)
    }

    fn note(&self, store: &Store) -> Span<'static> {
        let text = match (self.reading(store), self.page(store)) {
            (Some(Reading { search: Some(_), .. }), _) => "searching…".to_owned(),
            (_, Some(page)) if !page.window.is_settled() => {
                format!("filtering {}", format::percent(page.window.searched()))
            }
            (Some(_), Some(page)) => {
                format!("{}, G follows", format::counted(page.new_lines as usize, "new line"))
            }
            _ => return Span::styled("following", theme::DIM),
        };
        Span::styled(text, theme::WARNING)
    }

    fn title(&self, store: &Store, place: Placement) -> Line<'static> {
        let source = self.source(store);
        let mut title = place.title(source.to_string(), store);
        if place.alone {
            title.spans.pop();
            title.extend(Source::VARIANTS.iter().map(|&other| match other == source {
                true => Span::styled(format!("[{other}]"), theme::STRONG),
                false => Span::styled(format!(" {other} "), theme::DIM),
            }));
        }
        if self.failures(store).is_none() {
            title.extend(filter_note(&self.filters[source as usize]));
        }
        title
    }
}

impl Pane for LogsPane {
    fn act(&mut self, action: Action, store: &mut Store) -> Option<Reaction> {
        let source = self.source(store);
        let filter = &self.filters[source as usize];
        match action {
            Action::NextPane | Action::Move(Motion::Right | Motion::Left) => {
                let count = Source::VARIANTS.len();
                let by = if action == Action::Move(Motion::Left) { count - 1 } else { 1 };
                let next = Source::VARIANTS[(source as usize + by) % count];
                self.chosen = Some((store.job()?.kind, next));
            }
            Action::Move(motion) => self.scroll(motion, store)?,
            Action::Filter => {
                let example =
                    if source == Source::Episodes { "floor>=10 reward<5" } else { "words" };
                return Some(Prompt::filter(filter, example).into());
            }
            Action::FindOlder if self.phrase.is_some() => self.search(Direction::Older, store)?,
            Action::FindNewer if self.phrase.is_some() => self.search(Direction::Newer, store)?,
            Action::Find | Action::FindOlder | Action::FindNewer => {
                return Some(Prompt::find().into());
            }
            Action::Enter if let Some(episode) = self.episode(store) => {
                let job = store.selected.as_ref()?;
                let time = episode.time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
                let mut arguments =
                    Vec::from(["replay", "--job", job.as_str(), "--time", &time].map(String::from));
                if self.failures(store).is_some() {
                    arguments.extend(["--failed-on".to_owned(), episode.floor.to_string()]);
                }
                return Some(Reaction::Effect(Effect::Show(arguments)));
            }
            Action::Enter => {
                let (entries, index) = self.entries(store);
                let entry = entries.get(index)?;
                return Some(Pager::log_entry(&entry.content, entry_line(entry, store)).into());
            }
            Action::Back if self.phrase.is_some() => {
                self.phrase = None;
                if let Some(reading) = &mut self.reading {
                    reading.search = None;
                }
            }
            Action::Back if !filter.is_empty() => self.filters[source as usize] = Filter::default(),
            _ => return None,
        }
        Some(Reaction::None)
    }

    fn accept(&mut self, purpose: Action, text: &str, store: &mut Store) -> Result<(), String> {
        if purpose == Action::Find {
            self.phrase = Some(Filter::phrase(text));
            self.reading = None;
            self.search(Direction::Older, store);
        } else {
            let source = self.source(store);
            self.filters[source as usize] = Filter::parse(text, source.fields())?;
        }
        Ok(())
    }

    fn label(&self, action: Action, store: &Store) -> Option<&'static str> {
        (action == Action::Enter && self.episode(store).is_some()).then_some("replay")
    }

    fn offers(&self, action: Action, store: &Store) -> bool {
        match action {
            Action::FindOlder | Action::FindNewer => self.phrase.is_some(),
            Action::Move(Motion::Last) => self.reading(store).is_some(),
            _ => true,
        }
    }

    fn add_queries(&self, store: &Store, queries: &mut Queries) {
        let reading = self.reading(store);
        queries.log = self.selection(store).map(|selection| LogQuery {
            selection,
            anchor: reading.map_or(Anchor::End, |reading| Anchor::Line(reading.cursor)),
            left_at: reading.map(|reading| reading.left_at),
            search: reading.and_then(|reading| reading.search.clone()),
        });
    }

    fn draw(&self, store: &Store, place: Placement, buffer: &mut Buffer) {
        if store.job().is_none() {
            return draw_without_job(store, place.area, buffer);
        }
        let mut body = rule(self.title(store, place), self.note(store).into(), place.area, buffer);
        if let Some(causes) = self.failures(store) {
            put(Line::styled(format!(" {causes}"), theme::WARNING), body, buffer);
            [_, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(body);
        }
        let Some(page) = self.page(store) else { return };
        let (entries, cursor) = self.entries(store);
        if let Some(problem) = &page.problem {
            return placeholder(problem, body, buffer);
        } else if entries.is_empty() && page.window.is_settled() {
            let text = match page.window.selection.filter.is_empty() {
                true if place.alone => "Nothing here yet. Press l for the job's next log.",
                true => "Nothing yet. Press 5 for the job's other logs.",
                false => "No line matches the filter. Esc clears it.",
            };
            return placeholder(text, body, buffer);
        }

        let rows = usize::from(body.height);
        let top = entries.partition_point(|entry| entry.offset < self.view.get().0);
        let top = top
            .max((cursor + 1).saturating_sub(rows))
            .min(cursor)
            .min(entries.len().saturating_sub(rows));
        self.view.set((entries.get(top).map_or(0, |entry| entry.offset), rows));
        // Enter replays the newest episode of a log that is followed.
        let has_cursor =
            self.reading(store).is_some() || (place.focused && self.episode(store).is_some());
        for ((index, entry), row) in entries.iter().enumerate().skip(top).zip(body.rows()) {
            let mut shown = entry_line(entry, store);
            let is_found = |phrase: &Filter| phrase.accepts_text(&entry.content.text());
            let matches = self.phrase.as_ref().is_some_and(is_found);
            let selected = has_cursor && index == cursor;
            let gutter = match (selected, matches) {
                (true, _) => ">",
                (_, true) => "*",
                _ => " ",
            };
            shown.spans.insert(0, Span::styled(gutter, theme::KEY));
            put(shown, row, buffer);
            if selected && place.focused {
                buffer.set_style(row, Style::reset().patch(theme::SELECTED));
            } else if matches {
                buffer.set_style(row, theme::STRONG);
            }
        }
    }
}
