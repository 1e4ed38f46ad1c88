//! A page to read and scroll: help, details, events, a diff.

use std::cell::Cell;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
    widgets::{Scrollbar, ScrollbarOrientation, ScrollbarState, StatefulWidget},
};
use towerctl_run::{JobName, Phase};
use towerctl_supervisor::{PhaseState, PhaseView, Phases};

use super::{Hints, Reply, draw_box, inner_width, phase_plan, status_sheets};
use crate::{
    feeds::{Digest, Order, Preset},
    format,
    keys::{self, Action},
    log::Content,
    screens::{Screen, event_line},
    theme,
    widgets::{fact, heading, put, width_of, wrap},
    world::World,
};

/// Where the values of a list of facts start, and so where wrapped lines go on.
const FACT_INDENT: usize = 12;

enum Subject {
    Text(Vec<Line<'static>>),
    /// These two are worked out at each draw, so that they stay true while open.
    Job(JobName),
    Machine,
    /// The last line waits for the data check, and Enter places the order.
    Phase(Phase, Vec<Line<'static>>, Box<Order>),
}

pub struct Sheet {
    title: String,
    subject: Subject,
    indent: usize,
    top: usize,
    /// Rows in all and rows in view, as last drawn.
    size: Cell<(usize, usize)>,
}

impl Sheet {
    fn new(title: impl Into<String>, subject: Subject) -> Self {
        Self { title: title.into(), subject, indent: FACT_INDENT, top: 0, size: Cell::default() }
    }

    pub(super) fn text(title: impl Into<String>, lines: Vec<Line<'static>>) -> Self {
        Self::new(title, Subject::Text(lines))
    }

    pub fn job(name: &JobName) -> Self {
        Self::new(name.as_str(), Subject::Job(name.clone()))
    }

    pub fn machine() -> Self {
        Self::new("Machine", Subject::Machine)
    }

    pub fn phase(view: &PhaseView, preset: &Preset, world: &World) -> Self {
        let mut lines = phase_plan(view, preset, world);
        if view.state == PhaseState::Done {
            lines.push(fact(
                "again",
                Span::styled("It is done. A new run makes later phases stale.", theme::WARNING),
            ));
        }
        lines.push(fact("data", "checking…"));
        let order = Order::Pipeline(Phases::Only(view.phase), preset.layers.preset_name());
        let title = format!("Start {} with preset {}", view.phase, preset.layers.preset_name());
        Self::new(title, Subject::Phase(view.phase, lines, order.into()))
    }

    pub fn take_data_check(&mut self, checked: Phase, outcome: Result<Vec<String>, String>) {
        if let Subject::Phase(phase, lines, _) = &mut self.subject
            && let Some(last) = lines.last_mut().filter(|_| *phase == checked)
        {
            *last = fact(
                "data",
                match outcome {
                    Ok(warnings) if warnings.is_empty() => {
                        Span::styled("checked, no problem found", theme::GOOD)
                    }
                    Ok(warnings) => Span::styled(warnings.join(" "), theme::WARNING),
                    Err(problem) => Span::styled(problem, theme::BAD),
                },
            );
        }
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

    pub fn events(digest: &Digest, world: &World) -> Self {
        let width = |job: &JobName| Span::raw(job.as_str()).width();
        let widest = digest.events.iter().map(|(job, _)| width(job)).max().unwrap_or(0).min(20);
        let mut lines: Vec<_> = (digest.events.iter())
            .map(|(job, event)| {
                let mut line = event_line(event, world);
                let gap = " ".repeat(widest.saturating_sub(width(job)) + 2);
                line.spans.insert(1, Span::styled(format!("{job}{gap}"), theme::ACCENT));
                line
            })
            .collect();
        if lines.is_empty() {
            lines.push("Nothing has happened.".into());
        }
        let title = format!(
            "Events of the last {}, newest first",
            format::age(digest.until - digest.since)
        );
        Self { indent: widest + 12, ..Self::text(title, lines) }
    }

    pub fn log_entry(content: &Content, line: Line<'static>) -> Self {
        let mut lines = vec![line];
        match content {
            Content::Output(_) => {}
            Content::Episode(episode) => lines.push(fact("update", episode.step.to_string())),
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
        match (general, &self.subject) {
            (_, Subject::Phase(_, _, order)) if key.code == KeyCode::Enter => {
                Reply::Order(order.clone())
            }
            (Some(Action::Move(motion)), _) => {
                let (rows, page) = self.size.get();
                self.top = motion.within(self.top, rows.saturating_sub(page) + 1, page);
                Reply::Stay
            }
            (Some(action @ Action::Go(_)), _) => Reply::Leave(action),
            (Some(Action::Back | Action::Quit | Action::Help), _) => Reply::Close,
            _ if key.code == KeyCode::Enter => Reply::Close,
            _ => Reply::Stay,
        }
    }

    pub(super) fn draw(&self, world: &World, body: Rect, buffer: &mut Buffer) -> Hints {
        let worked_out;
        let lines = match &self.subject {
            Subject::Text(lines) | Subject::Phase(_, lines, _) => lines,
            Subject::Job(name) => {
                worked_out = status_sheets::job(name, world);
                &worked_out
            }
            Subject::Machine => {
                worked_out = status_sheets::machine(world);
                &worked_out
            }
        };
        let widest = lines.iter().map(width_of).max().unwrap_or(0).clamp(76, 140);
        let width = inner_width(body, widest + 4);
        let rows: Vec<_> = lines.iter().flat_map(|line| wrap(line, width, self.indent)).collect();
        let inside = draw_box(&self.title, theme::ACCENT, (width, rows.len()), body, buffer);
        let (count, page) = (rows.len(), usize::from(inside.height));
        self.size.set((count, page));
        let top = self.top.min(count.saturating_sub(page));
        rows.into_iter()
            .skip(top)
            .zip(inside.rows())
            .for_each(|(line, row)| put(line, row, buffer));

        let mut hints = Vec::new();
        if matches!(self.subject, Subject::Phase(..)) {
            hints.push(("Enter", "start"));
        }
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
