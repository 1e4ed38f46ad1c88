//! The recipe's phases, what each is waiting for, and the keys that start them.

use ratatui::{
    buffer::Buffer,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    text::{Line, Span},
    widgets::Widget,
};
use towerctl_run::Phase;
use towerctl_supervisor::{PhaseState, PhaseView, Phases};

use super::{Pane, Place, Reaction, Screen, cell, draw_without_job, progress};
use crate::{
    dialogs::{Sheet, phase_plan},
    feeds::{Order, Preset},
    format,
    keys::{self, Action, Motion, Scope},
    theme,
    widgets::{Column, Table, hint, put, rule, wrap},
    world::{World, headline},
};

const COLUMNS: [Column; 6] = [
    Column::text("PHASE", 0),
    Column::text("STATE", 1),
    Column::text("JOB", 4),
    Column::text("METRIC", 3),
    Column::text("RESULT", 5),
    Column::text("NOTE", 2),
];

#[derive(Default)]
pub struct Pipeline {
    selected: usize,
    /// Index of the preset that the user chose here.
    chosen: Option<usize>,
}

impl Pipeline {
    /// The chosen preset, else the one that the pipeline last ran with, else the usual one.
    fn preset<'a>(&self, world: &'a World) -> Result<(usize, &'a Preset), String> {
        let presets = world.presets()?;
        let last = world.overview.pipeline.preset.as_deref();
        let last = presets.all.iter().position(|preset| Some(preset.layers.preset_name()) == last);
        let index = self.chosen.or(last).unwrap_or(presets.usual);
        Ok((index, &presets.all[index]))
    }

    fn phase<'a>(&self, world: &'a World) -> Option<&'a PhaseView> {
        world.overview.pipeline.phases.get(self.selected)
    }

    fn preset_line(&self, world: &World) -> Line<'static> {
        let (Ok(presets), Ok((chosen, _))) = (world.presets(), self.preset(world)) else {
            return Line::default();
        };
        let names = presets.all.iter().map(|preset| preset.layers.preset_name()).enumerate();
        let names = names.map(|(index, name)| match index == chosen {
            true => Span::styled(format!(" [{name}]"), theme::KEY),
            false => Span::styled(format!(" {name}"), theme::DIM),
        });
        ["preset".into()].into_iter().chain(names).collect()
    }
}

impl Pane for Pipeline {
    fn act(&mut self, action: Action, world: &mut World) -> Option<Reaction> {
        let preset = self.preset(world);
        Some(match (action, preset) {
            (Action::Enter | Action::RunAll | Action::Run(_), Err(problem)) => {
                Reaction::Complain(problem)
            }
            (Action::Run(tool), Ok((_, preset))) => {
                Reaction::run(&[tool, &["--preset", preset.layers.preset_name()]].concat())
            }
            (Action::RunAll, Ok((_, preset))) => {
                Order::Pipeline(Phases::Remaining, preset.layers.preset_name()).into()
            }
            (Action::Enter, Ok((_, preset))) => {
                let view = self.phase(world)?;
                let check = Order::CheckData(
                    view.phase,
                    preset.settings(view.phase, &world.overview.pipeline).into(),
                );
                Reaction::Open(
                    Box::new(Sheet::phase(view, preset, world).into()),
                    Some(check.into()),
                )
            }
            (Action::Move(motion @ (Motion::Left | Motion::Right)), Ok((index, _))) => {
                let count = world.presets().ok()?.all.len();
                self.chosen =
                    Some((index + if motion == Motion::Right { 1 } else { count - 1 }) % count);
                Reaction::None
            }
            (Action::Move(motion), _) => {
                self.selected = motion.within(self.selected, Phase::ALL.len(), Phase::ALL.len());
                world.selected = self.phase(world)?.job.clone().or(world.selected.take());
                Reaction::None
            }
            // Here the keys of job control mean the job of the phase under the cursor.
            _ if keys::controls_job(action) => {
                let view = self.phase(world)?;
                let Some(job) = view.job.clone() else {
                    return Some(Reaction::Complain(format!(
                        "{} has no job yet. Enter starts one.",
                        view.phase
                    )));
                };
                world.selected = Some(job);
                return None;
            }
            _ => return None,
        })
    }

    fn enter(&mut self, world: &mut World) {
        let phase = world.job().and_then(|job| job.phase);
        self.selected =
            Phase::ALL.iter().position(|&found| Some(found) == phase).unwrap_or(self.selected);
    }

    fn offers(&self, action: Action, world: &World) -> bool {
        let has_job = || self.phase(world).is_some_and(|view| view.job == world.selected);
        !matches!(action, Action::NextJob | Action::Run(_))
            && (!keys::controls_job(action) || has_job())
    }

    fn draw(&self, world: &World, place: Place, buffer: &mut Buffer) {
        let (pipeline, Some(view)) = (&world.overview.pipeline, self.phase(world)) else {
            return draw_without_job(world, place.area, buffer);
        };
        let body = rule(flow(&pipeline.phases), self.preset_line(world), place.area, buffer);
        let table_rows = pipeline.phases.len() as u16 + 2;
        let [table, detail, tools] =
            Layout::vertical([Length(table_rows), Fill(1), Length(3)]).areas(body);
        draw_tools(tools, buffer);
        Table {
            columns: COLUMNS,
            rows: pipeline.phases.iter().map(|view| row(view, world)).collect(),
            selected: Some(self.selected),
            marked: Vec::new(),
            focused: true,
        }
        .render(table, buffer);

        let title = Line::styled(view.phase.name(), theme::STRONG);
        let detail = rule(title, Line::default(), detail, buffer);
        let mut lines = match self.preset(world) {
            Ok((_, preset)) => phase_plan(view, preset, world),
            Err(problem) => vec![Line::styled(problem, theme::BAD)],
        };
        lines.push(Line::default());
        if let Some(cause) = &pipeline.halted {
            lines.push(Line::styled(format!("The last run halted: {cause}"), theme::BAD));
        } else if world.overview.jobs.is_empty() {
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
        if let Some(before) = index.checked_sub(1).map(|index| phases[index].phase) {
            let side_by_side = before.needs() == view.phase.needs();
            line.push_span(Span::styled(if side_by_side { ", " } else { " → " }, theme::DIM));
        }
        line.push_span(Span::styled(view.phase.name(), state_style(view)));
    }
    line
}

fn row(view: &PhaseView, world: &World) -> [Line<'static>; COLUMNS.len()] {
    let job = view.job.as_ref().and_then(|job| world.overview.job(job));
    let active = job.filter(|_| view.state == PhaseState::Running);
    let state = match active {
        Some(job) => world.state(job),
        None if view.pending && view.state != PhaseState::Done => {
            Span::styled("waiting", theme::WARNING)
        }
        None => Span::styled(view.state.to_string(), state_style(view)),
    };
    let reason = active.and_then(|job| job.reason.clone()).or(view.reason.clone());
    let gauge = active.map(progress).filter(|gauge| gauge.width() > 0);
    [
        view.phase.name().into(),
        state.into(),
        cell(view.job.as_ref().filter(|job| job.as_str() != view.phase.name())),
        cell(
            job.and_then(headline).map(|(name, value)| format!("{name} {}", format::number(value))),
        ),
        cell(view.result.as_ref().map(|result| result.id.short())),
        gauge.unwrap_or_else(|| cell(reason).style(theme::DIM)),
    ]
}
