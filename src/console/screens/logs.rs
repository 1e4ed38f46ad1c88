//! A job's episodes, output and events: followed, scrolled, filtered and searched.

use ratatui::{
    buffer::Buffer,
    style::Style,
    text::{Line, Span},
};
use strum::VariantArray;
use towerctl_run::{JobName, Kind};

use super::{Pane, Place, Reaction, draw_without_job, filter_note, log_line::line};
use crate::{
    dialogs::{Prompt, Sheet},
    feeds::{LogPage, LogWish, Search, Wants},
    format,
    keys::{Action, Motion},
    log::{Direction, Entry, Filter, Selection, Source, Spot},
    theme,
    widgets::{placeholder, put, rule},
    world::{World, plays_episodes},
};

#[derive(Default)]
pub struct Logs {
    /// It holds for jobs of that kind. Others show the log that says most about them.
    chosen: Option<(Kind, Source)>,
    /// One for each of [`Source::VARIANTS`], since their fields differ.
    filters: [Filter; 3],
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

impl Logs {
    /// Takes a page from the feed, and complains if it ends a search that found nothing.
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

    fn source(&self, world: &World) -> Source {
        match (world.job(), self.chosen) {
            (Some(job), Some((kind, chosen))) if job.kind == kind => chosen,
            (Some(job), _) if !job.command.is_empty() => Source::Output,
            (Some(job), _) if plays_episodes(job) => Source::Episodes,
            _ => Source::Events,
        }
    }

    fn selection(&self, world: &World) -> Option<Selection> {
        let source = self.source(world);
        let path = source.path(&world.home.run(&world.job()?.name));
        Some(Selection { path, source, filter: self.filters[source as usize].clone() })
    }

    fn page(&self, world: &World) -> Option<&LogPage> {
        self.page
            .as_ref()
            .filter(|page| Some(&page.window.selection) == self.selection(world).as_ref())
    }

    fn reading(&self, world: &World) -> Option<&Reading> {
        let log = (world.selected.clone()?, self.source(world));
        self.reading.as_ref().filter(|reading| reading.log == log)
    }

    /// The entries at hand, and the index of the one under the cursor.
    fn entries(&self, world: &World) -> (Vec<&Entry>, usize) {
        let entries: Vec<_> =
            self.page(world).into_iter().flat_map(|page| page.window.entries()).collect();
        let cursor = self.reading(world).map_or(u64::MAX, |reading| reading.cursor);
        let index = entries.partition_point(|entry| entry.offset < cursor);
        let index = index.min(entries.len().saturating_sub(1));
        (entries, index)
    }

    fn read_at(&mut self, cursor: u64, search: Option<Search>, world: &World) -> Option<()> {
        let left_at = self
            .reading(world)
            .map_or(self.page(world)?.window.last_line, |reading| reading.left_at);
        self.reading = Some(Reading {
            log: (world.selected.clone()?, self.source(world)),
            cursor,
            left_at,
            search,
        });
        Some(())
    }

    fn scroll(&mut self, motion: Motion, world: &World) -> Option<()> {
        let (entries, index) = self.entries(world);
        let target = motion.within(index, entries.len(), self.view.get().1);
        let past_end = matches!(motion, Motion::Down | Motion::PageDown) && target == index;
        match motion {
            Motion::First => return self.read_at(0, None, world),
            Motion::Last => self.reading = None,
            _ if past_end && self.page(world)?.window.reaches_end() => self.reading = None,
            _ => return self.read_at(entries.get(target)?.offset, None, world),
        }
        Some(())
    }

    fn search(&mut self, direction: Direction, world: &World) -> Option<()> {
        let end = self.page(world)?.window.last_line;
        let from = self.reading(world).map_or(end, |reading| reading.cursor);
        self.read_at(from, Some(Search { phrase: self.phrase.clone()?, from, direction }), world)
    }

    fn note(&self, world: &World) -> Span<'static> {
        let page = self.page(world);
        match (self.reading(world), page) {
            (Some(Reading { search: Some(_), .. }), _) => {
                Span::styled("searching…", theme::WARNING)
            }
            (_, Some(page)) if !page.window.is_settled() => Span::styled(
                format!("filtering {}", format::percent(page.window.searched())),
                theme::WARNING,
            ),
            (Some(_), Some(page)) => Span::styled(
                format!("{}, G follows", format::counted(page.new_lines as usize, "new line")),
                theme::WARNING,
            ),
            _ => Span::styled("following", theme::DIM),
        }
    }

    fn title(&self, world: &World, place: Place) -> Line<'static> {
        let source = self.source(world);
        let mut title = place.title(source.to_string(), world);
        if place.alone {
            title.spans.pop();
            title.extend(Source::VARIANTS.iter().map(|&other| match other == source {
                true => Span::styled(format!("[{other}]"), theme::STRONG),
                false => Span::styled(format!(" {other} "), theme::DIM),
            }));
        }
        title.extend(filter_note(&self.filters[source as usize]));
        title
    }
}

impl Pane for Logs {
    fn act(&mut self, action: Action, world: &mut World) -> Option<Reaction> {
        let source = self.source(world);
        let filter = &mut self.filters[source as usize];
        match action {
            Action::NextPane | Action::Move(Motion::Right | Motion::Left) => {
                let count = Source::VARIANTS.len();
                let by = if action == Action::Move(Motion::Left) { count - 1 } else { 1 };
                let next = Source::VARIANTS[(source as usize + by) % count];
                self.chosen = Some((world.job()?.kind, next));
            }
            Action::Move(motion) => self.scroll(motion, world)?,
            Action::Filter => {
                let example =
                    if source == Source::Episodes { "floor>=10 reward<5" } else { "words" };
                return Some(Prompt::filter(filter, example).into());
            }
            Action::FindOlder if self.phrase.is_some() => self.search(Direction::Older, world)?,
            Action::FindNewer if self.phrase.is_some() => self.search(Direction::Newer, world)?,
            Action::Find | Action::FindOlder | Action::FindNewer => {
                return Some(Prompt::find().into());
            }
            Action::Enter => {
                let (entries, index) = self.entries(world);
                return Some(
                    Sheet::log_entry(&entries.get(index)?.content, line(entries[index], world))
                        .into(),
                );
            }
            Action::Back if self.phrase.is_some() => {
                self.phrase = None;
                self.reading.iter_mut().for_each(|reading| reading.search = None);
            }
            Action::Back if !filter.is_empty() => *filter = Filter::default(),
            _ => return None,
        }
        Some(Reaction::None)
    }

    fn accept(&mut self, purpose: Action, text: &str, world: &mut World) -> Result<(), String> {
        if purpose == Action::Find {
            (self.phrase, self.reading) = (Some(Filter::phrase(text)), None);
            self.search(Direction::Older, world);
        } else {
            let source = self.source(world);
            self.filters[source as usize] = Filter::parse(text, source.fields())?;
        }
        Ok(())
    }

    fn offers(&self, action: Action, world: &World) -> bool {
        match action {
            Action::FindOlder | Action::FindNewer => self.phrase.is_some(),
            Action::Move(Motion::Last) => self.reading(world).is_some(),
            _ => true,
        }
    }

    fn want(&self, world: &World, wants: &mut Wants) {
        let reading = self.reading(world);
        wants.log = self.selection(world).map(|selection| LogWish {
            selection,
            spot: reading.map_or(Spot::End, |reading| Spot::Line(reading.cursor)),
            left_at: reading.map(|reading| reading.left_at),
            search: reading.and_then(|reading| reading.search.clone()),
        });
    }

    fn draw(&self, world: &World, place: Place, buffer: &mut Buffer) {
        if world.job().is_none() {
            return draw_without_job(world, place.area, buffer);
        }
        let body = rule(self.title(world, place), self.note(world).into(), place.area, buffer);
        let Some(page) = self.page(world) else { return };
        let (entries, cursor) = self.entries(world);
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
        let reading = self.reading(world).is_some();
        for ((index, entry), row) in entries.iter().enumerate().skip(top).zip(body.rows()) {
            let mut shown = line(entry, world);
            let matches = self
                .phrase
                .as_ref()
                .is_some_and(|phrase| phrase.accepts_text(&entry.content.text()));
            let selected = reading && index == cursor;
            let gutter = if selected {
                ">"
            } else if matches {
                "*"
            } else {
                " "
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
