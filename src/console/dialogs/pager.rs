//! A page to read and scroll: help, details, events, a diff.

use std::cell::Cell;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{
    prelude::*,
    widgets::{Scrollbar, ScrollbarOrientation, ScrollbarState},
};
use towerctl_run::JobName;

use super::{Hints, Reply, draw_box, inner_width, status_pages};
use crate::{
    describe::event_line,
    feeds::RecentEvents,
    format,
    keys::{self, Action, Screen},
    log::Content,
    store::Store,
    theme,
    widgets::{fact, heading, put_lines, width_of, wrap},
};

/// Where the values of a list of facts start, and so where wrapped lines go on.
const FACT_INDENT: usize = 12;

enum Page {
    Text(Vec<Line<'static>>),
    /// These two are worked out at each draw, so that they stay true while open.
    Job(JobName),
    Machine,
}

pub struct Pager {
    title: String,
    subject: Page,
    indent: usize,
    top: usize,
    /// Rows in all and rows in view, as last drawn.
    size: Cell<(usize, usize)>,
}

impl Pager {
    fn new(title: impl Into<String>, subject: Page) -> Self {
        Self { title: title.into(), subject, indent: FACT_INDENT, top: 0, size: Cell::default() }
    }

    pub(super) fn text(title: impl Into<String>, lines: Vec<Line<'static>>) -> Self {
        Self::new(title, Page::Text(lines))
    }

    pub fn job(name: &JobName) -> Self {
        Self::new(name.as_str(), Page::Job(name.clone()))
    }

    pub fn machine() -> Self {
        Self::new("Machine", Page::Machine)
    }

    pub fn help(pane: Screen) -> Self {
        const KEYS_WIDTH: usize = 17;
        let mut lines = Vec::new();
        for scope in keys::scopes(pane) {
            lines.extend([Line::default(), Line::styled(scope.to_string(), theme::STRONG)]);
            lines.extend(keys::bindings(scope).iter().map(|binding| {
                Line::from(vec![
                    Span::styled(format!("{:KEYS_WIDTH$}", binding.keys), theme::KEY),
                    binding.help.into(),
                ])
            }));
        }
        Self { indent: KEYS_WIDTH, ..Self::text("Keys", lines.split_off(1)) }
    }

    pub fn events(recent: &RecentEvents, store: &Store) -> Self {
        let width = |job: &JobName| Span::raw(job.as_str()).width();
        let widest = recent.events.iter().map(|(job, _)| width(job)).max().unwrap_or(0).min(20);
        let mut lines: Vec<_> = (recent.events.iter())
            .map(|(job, event)| {
                let mut line = event_line(event, store);
                let gap = " ".repeat(widest.saturating_sub(width(job)) + 2);
                line.spans.insert(1, Span::styled(format!("{job}{gap}"), theme::ACCENT));
                line
            })
            .collect();
        if lines.is_empty() {
            lines.push("Nothing has happened.".into());
        }
        let age = format::age(recent.until - recent.since);
        let title = format!("Events of the last {age}, newest first");
        Self { indent: widest + 12, ..Self::text(title, lines) }
    }

    pub fn log_entry(content: &Content, line: Line<'static>) -> Self {
        let mut lines = vec![line];
        match content {
            Content::Output(_) | Content::Episode(_) => {}
            Content::Event(event) => {
                lines.push(fact("update", event.step.to_string()));
                lines.extend((!event.details.is_empty()).then(|| heading("Details")));
                lines.extend(
                    event.details.iter().map(|(name, value)| fact(name, value.to_string())),
                );
            }
        }
        Self { indent: 0, ..Self::text("Line", lines) }
    }

    pub(super) fn press(&mut self, key: KeyEvent, general: Option<Action>) -> Reply {
        match general {
            Some(Action::Move(motion)) => {
                let (rows, page) = self.size.get();
                self.top = motion.within(self.top, rows.saturating_sub(page) + 1, page);
                Reply::Stay
            }
            Some(action @ Action::Go(_)) => Reply::Leave(action),
            Some(Action::Back | Action::Quit | Action::Help) => Reply::Close,
            _ if key.code == KeyCode::Enter => Reply::Close,
            _ => Reply::Stay,
        }
    }

    pub(super) fn draw(&self, store: &Store, body: Rect, buffer: &mut Buffer) -> Hints {
        let worked_out;
        let lines = match &self.subject {
            Page::Text(lines) => lines,
            Page::Job(name) => {
                worked_out = status_pages::job(name, store);
                &worked_out
            }
            Page::Machine => {
                worked_out = status_pages::machine(store);
                &worked_out
            }
        };
        let widest = lines.iter().map(width_of).max().unwrap_or(0).clamp(76, 140);
        let width = inner_width(body, widest + 4);
        let rows: Vec<_> = lines.iter().flat_map(|line| wrap(line, width, self.indent)).collect();
        let inside = draw_box(&self.title, theme::ACCENT, (width, rows.len()), body, buffer);
        let count = rows.len();
        let page = usize::from(inside.height);
        self.size.set((count, page));
        let top = self.top.min(count.saturating_sub(page));
        put_lines(rows.into_iter().skip(top), inside, buffer);

        let mut hints = Vec::new();
        if count > page && !inside.is_empty() {
            let bar = Scrollbar::new(ScrollbarOrientation::VerticalRight)
                .begin_symbol(None)
                .end_symbol(None);
            let mut state =
                ScrollbarState::new(count - page + 1).viewport_content_length(page).position(top);
            let along_border = Rect { width: inside.width + 2, ..inside };
            bar.track_symbol(None).thumb_symbol("┃").render(along_border, buffer, &mut state);
            hints.push(("j k", "scroll"));
        }
        hints.push(("Esc", "close"));
        hints
    }
}
