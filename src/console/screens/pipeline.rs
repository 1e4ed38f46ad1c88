//! A pipeline's phases, what each is waiting for, and the keys that start them.

use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};
use towerctl_kinds::DEFAULT_PRESET;
use towerctl_supervisor::{PhaseState, PhaseView, Phases};

use super::{Pane, Placement, Reaction, cell, draw_without_job};
use crate::{
    describe::progress,
    dialogs::{Form, phase_plan},
    feeds::{Operation, Preset},
    keys::{self, Action, Motion, Scope, Screen},
    store::{Store, headline_text},
    theme,
    widgets::{Column, Scroll, Table, fact, hint, put, rule, wrap},
};

const COLUMNS: [Column; 6] = [
    Column::text("PHASE", 0),
    Column::text("STATE", 1),
    Column::text("JOB", 4),
    Column::text("METRIC", 3),
    Column::text("RESULT", 5),
    Column::text("NOTE", 2),
];

/// The recipe's phases are always shown whole.
const MIN_ROWS: u16 = 6;

#[derive(Default)]
pub struct PipelinePane {
    selected: usize,
    scroll: Scroll,
    /// Index of the preset that the user chose here.
    chosen: Option<usize>,
}

impl PipelinePane {
    /// The chosen preset, else the one that the pipeline last ran with, else `gpu` if the machine
    /// suits it and config.toml names no other, else the usual one.
    fn preset<'a>(&self, store: &'a Store) -> Result<(usize, &'a Preset), String> {
        let presets = store.presets()?;
        let is_default = presets.all[presets.usual].layers.preset_name() == DEFAULT_PRESET;
        let offered = (is_default && store.overview.offers_gpu_preset()).then_some("gpu");
        let last = store.overview.pipeline.preset.as_deref().or(offered);
        let last = presets.all.iter().position(|preset| Some(preset.layers.preset_name()) == last);
        let index = self.chosen.or(last).unwrap_or(presets.usual);
        Ok((index, &presets.all[index]))
    }

    fn phase<'a>(&self, store: &'a Store) -> Option<&'a PhaseView> {
        store.overview.pipeline.phases.get(self.cursor(store))
    }

    /// Another pipeline may have fewer phases.
    fn cursor(&self, store: &Store) -> usize {
        self.selected.min(store.overview.pipeline.phases.len().saturating_sub(1))
    }

    fn preset_line(&self, store: &Store) -> Line<'static> {
        let (Ok(presets), Ok((chosen, _))) = (store.presets(), self.preset(store)) else {
            return Line::default();
        };
        if store.overview.pipeline.phases.iter().all(|view| !view.definition.command.is_empty()) {
            return Line::default();
        }
        let names = presets.all.iter().map(|preset| preset.layers.preset_name()).enumerate();
        let names = names.map(|(index, name)| match index == chosen {
            true => Span::styled(format!(" [{name}]"), theme::KEY),
            false => Span::styled(format!(" {name}"), theme::DIM),
        });
        names.collect()
    }
}

impl Pane for PipelinePane {
    fn act(&mut self, action: Action, store: &mut Store) -> Option<Reaction> {
        let preset = self.preset(store);
        Some(match (action, preset) {
            (Action::Enter | Action::RunAll | Action::Run(_), Err(problem)) => {
                Reaction::Error(problem)
            }
            (Action::Run(tool), Ok((_, preset))) => {
                Reaction::run(&[tool, &["--preset", preset.layers.preset_name()]].concat())
            }
            (Action::RunAll, Ok((_, preset))) => {
                Operation::Pipeline(Phases::Remaining, preset.layers.preset_name(), Vec::new())
                    .into()
            }
            (Action::Enter, Ok((_, preset))) => {
                let view = self.phase(store)?;
                let settings = match preset.settings(&view.definition, &store.overview.pipeline) {
                    Ok(settings) => settings,
                    Err(problem) => return Some(Reaction::Error(problem)),
                };
                let form = Form::phase(view, preset.layers.preset_name(), &settings);
                let check = Operation::CheckData(view.phase.clone(), settings.into());
                Reaction::Open(Box::new(form.into()), Some(check.into()))
            }
            (Action::Move(motion @ (Motion::Left | Motion::Right)), Ok((index, _))) => {
                let count = store.presets().ok()?.all.len();
                self.chosen =
                    Some((index + if motion == Motion::Right { 1 } else { count - 1 }) % count);
                Reaction::None
            }
            (Action::Move(motion), _) => {
                let count = store.overview.pipeline.phases.len();
                self.selected = motion.within(self.cursor(store), count, self.scroll.page());
                store.selected = self.phase(store)?.job.clone().or(store.selected.take());
                Reaction::None
            }
            // Here the keys of job control mean the job of the phase under the cursor.
            _ if keys::controls_job(action) => {
                let view = self.phase(store)?;
                let Some(job) = view.job.clone() else {
                    return Some(Reaction::Error(format!(
                        "{} has no job yet. Enter starts one.",
                        view.phase
                    )));
                };
                store.selected = Some(job);
                return None;
            }
            _ => return None,
        })
    }

    fn enter(&mut self, store: &mut Store) {
        let phase = store.job().and_then(|job| job.phase.as_ref());
        let mut phases = store.overview.pipeline.phases.iter();
        self.selected = phases.position(|view| Some(&view.phase) == phase).unwrap_or(self.selected);
    }

    fn offers(&self, action: Action, store: &Store) -> bool {
        let has_job = || self.phase(store).is_some_and(|view| view.job == store.selected);
        !matches!(action, Action::NextJob | Action::Run(_))
            && (!keys::controls_job(action) || has_job())
    }

    fn draw(&self, store: &Store, place: Placement, buffer: &mut Buffer) {
        let Some(view) = self.phase(store) else {
            return draw_without_job(store, place.area, buffer);
        };
        let pipeline = &store.overview.pipeline;
        let body = rule(flow(&pipeline.phases), self.preset_line(store), place.area, buffer);
        let room = (body.height / 2).max(MIN_ROWS);
        let shown = self.scroll.show(self.cursor(store), pipeline.phases.len(), room);
        let table_rows = shown.len() as u16 + 2;
        let [table, detail, tools] =
            Layout::vertical([Length(table_rows), Fill(1), Length(3)]).areas(body);
        if pipeline.file.is_none() {
            draw_tools(tools, buffer);
        }
        Table {
            columns: COLUMNS,
            selected: Some(self.cursor(store) - shown.start),
            rows: pipeline.phases[shown].iter().map(|view| row(view, store)).collect(),
            marked: Vec::new(),
            focused: true,
        }
        .render(table, buffer);

        let title = Line::styled(view.phase.to_string(), theme::STRONG);
        let detail = rule(title, Line::default(), detail, buffer);
        let mut lines = match self.preset(store) {
            Ok((_, preset)) => phase_plan(view, preset, store),
            Err(problem) => vec![Line::styled(problem, theme::BAD)],
        };
        lines.extend(pipeline.file.as_ref().map(|file| fact("file", file.display().to_string())));
        lines.push(Line::default());
        if let Some(cause) = &pipeline.halted {
            lines.push(Line::styled(format!("The last run halted: {cause}"), theme::BAD));
        } else if store.overview.jobs.is_empty() {
            lines.push(Line::styled(
                "Press a to run the whole recipe. It goes on after you leave.",
                theme::STRONG,
            ));
        }
        let lines = lines.iter().flat_map(|line| wrap(line, detail.width.saturating_sub(2), 12));
        for (mut line, row) in lines.zip(detail.rows()) {
            line.spans.insert(0, "  ".into());
            put(line, row, buffer);
        }
    }
}

/// The keys that hand the terminal to another command. The footer has no room for them.
fn draw_tools(area: Rect, buffer: &mut Buffer) {
    let area = rule(Line::styled("data and play", theme::STRONG), Line::default(), area, buffer);
    let mut line = Line::from("  ");
    for binding in keys::bindings(Scope::On(Screen::Pipeline)) {
        if let Action::Run(_) = binding.action {
            line.extend(hint(binding.keys, binding.label));
        }
    }
    put(line, area, buffer);
}

fn state_style(view: &PhaseView) -> ratatui::style::Style {
    match view.state {
        PhaseState::Ready => theme::STRONG,
        PhaseState::Running => theme::GOOD.bold(),
        PhaseState::Done => theme::PLAIN,
        PhaseState::Blocked => theme::DIM,
        PhaseState::Stale => theme::WARNING,
    }
}

/// As in `demos → classifier → clone → low, tail → eval`.
fn flow(phases: &[PhaseView]) -> Line<'static> {
    let mut line = Line::default();
    for (index, view) in phases.iter().enumerate() {
        if let Some(before) = index.checked_sub(1).map(|index| &phases[index]) {
            let side_by_side = before.definition.needs == view.definition.needs;
            line.push_span(Span::styled(if side_by_side { ", " } else { " → " }, theme::DIM));
        }
        line.push_span(Span::styled(view.phase.to_string(), state_style(view)));
    }
    line
}

fn row(view: &PhaseView, store: &Store) -> [Line<'static>; COLUMNS.len()] {
    let job = view.job.as_ref().and_then(|job| store.overview.job(job));
    let active = job.filter(|_| view.state == PhaseState::Running);
    let state = match active {
        Some(job) => store.state(job),
        None if view.pending && view.state != PhaseState::Done => {
            Span::styled("waiting", theme::WARNING)
        }
        None => Span::styled(view.state.to_string(), state_style(view)),
    };
    let reason = active.and_then(|job| job.reason.clone()).or(view.reason.clone());
    let gauge = active.map(progress).filter(|gauge| gauge.width() > 0);
    [
        view.phase.to_string().into(),
        state.into(),
        cell(view.job.as_ref().filter(|job| **job != view.phase)),
        cell(job.and_then(headline_text)),
        cell(view.result.as_ref().map(|result| result.id.short())),
        gauge.unwrap_or_else(|| cell(reason).style(theme::DIM)),
    ]
}
