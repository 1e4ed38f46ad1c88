//! The six screens. Each keeps its own state, takes its own keys and draws into any area, so the
//! Jobs screen can hold the others as panes.

mod checkpoints;
mod curves;
mod jobs;
mod logs;
mod pipeline;
mod workers;

use ratatui::prelude::*;

use crate::{
    dialogs::Dialog,
    feeds::{Operation, Queries},
    keys::{Action, Screen},
    log::Filter,
    store::Store,
    theme,
    widgets::placeholder,
};

/// Where, and as what, a pane is drawn.
#[derive(Clone, Copy)]
pub struct Placement {
    pub area: Rect,
    pub focused: bool,
    /// It has the screen to itself.
    pub alone: bool,
}

impl Placement {
    /// A pane's title. Alone on the screen, it also says which job this is about.
    fn title(self, name: String, store: &Store) -> Line<'static> {
        let style = if self.focused { theme::KEY } else { theme::STRONG };
        match store.job().filter(|_| self.alone) {
            Some(job) => Line::from(vec![
                Span::styled(format!("{} ", job.name), style),
                store.state(job),
                Span::styled(" · ", theme::DIM),
                Span::styled(name, theme::STRONG),
            ]),
            None => Span::styled(name, style).into(),
        }
    }
}

/// What the runtime is to do.
#[derive(Debug)]
pub enum Effect {
    Operation(Box<Operation>),
    /// Lend the terminal to `towerctl` with these arguments.
    Run(Vec<String>),
    /// The same, for a command that prints nothing unless it fails.
    Show(Vec<String>),
    Redraw,
    Quit,
}

/// What a key leads to, besides a change in the pane's own state.
pub enum Reaction {
    None,
    Operation(Box<Operation>),
    /// A dialog, and the work whose result it waits for.
    Open(Box<Dialog>, Option<Box<Operation>>),
    Error(String),
    /// List the selected job's episodes that failed on this floor.
    Failures {
        floor: u32,
        causes: String,
    },
    Effect(Effect),
}

impl Reaction {
    pub fn open(dialog: Result<impl Into<Dialog>, String>) -> Self {
        dialog.map_or_else(Self::Error, Self::from)
    }

    /// Lends the terminal to `towerctl` with these arguments.
    fn run(arguments: &[&str]) -> Self {
        Self::Effect(Effect::Run(arguments.iter().map(|&word| word.into()).collect()))
    }
}

impl From<Operation> for Reaction {
    fn from(operation: Operation) -> Self {
        Self::Operation(operation.into())
    }
}

impl<D: Into<Dialog>> From<D> for Reaction {
    fn from(dialog: D) -> Self {
        Self::Open(Box::new(dialog.into()), None)
    }
}

pub trait Pane {
    /// `None` leaves the key to job control and navigation.
    fn act(&mut self, action: Action, store: &mut Store) -> Option<Reaction>;

    fn draw(&self, store: &Store, place: Placement, buffer: &mut Buffer);

    fn add_queries(&self, _store: &Store, _queries: &mut Queries) {}

    /// The user has come to this screen, or chosen another job on it.
    fn enter(&mut self, _store: &mut Store) {}

    /// Takes what is typed at the prompt that `purpose` opened, or says what is wrong with it.
    fn accept(&mut self, _purpose: Action, _text: &str, _store: &mut Store) -> Result<(), String> {
        Ok(())
    }

    /// The footer's word for a key, where that is not its usual one.
    fn label(&self, _action: Action, _store: &Store) -> Option<&'static str> {
        None
    }

    /// Whether the footer should mention a key now.
    fn offers(&self, _action: Action, _store: &Store) -> bool {
        true
    }
}

#[derive(Default)]
pub struct Panes {
    jobs: jobs::JobsPane,
    pipeline: pipeline::PipelinePane,
    curves: curves::CurvesPane,
    checkpoints: checkpoints::CheckpointsPane,
    pub logs: logs::LogsPane,
    pub workers: workers::WorkersPane,
}

impl Panes {
    pub fn get(&self, screen: Screen) -> &dyn Pane {
        match screen {
            Screen::Jobs => &self.jobs,
            Screen::Pipeline => &self.pipeline,
            Screen::Curves => &self.curves,
            Screen::Checkpoints => &self.checkpoints,
            Screen::Logs => &self.logs,
            Screen::Workers => &self.workers,
        }
    }

    pub fn get_mut(&mut self, screen: Screen) -> &mut dyn Pane {
        match screen {
            Screen::Jobs => &mut self.jobs,
            Screen::Pipeline => &mut self.pipeline,
            Screen::Curves => &mut self.curves,
            Screen::Checkpoints => &mut self.checkpoints,
            Screen::Logs => &mut self.logs,
            Screen::Workers => &mut self.workers,
        }
    }
}

/// What a screen about one job shows when there is none.
fn draw_without_job(store: &Store, area: Rect, buffer: &mut Buffer) {
    let text = match () {
        () if !store.has_connected() => "Connecting to the supervisor…",
        () if store.overview.jobs.is_empty() => {
            "No jobs yet. Press 2 for the pipeline, or n to start one job."
        }
        () if store.job_filter.is_empty() => "Every job is archived. Press 1, then A to show them.",
        () => "No job matches the filter. Esc clears it.",
    };
    placeholder(text, area, buffer);
}

/// How a pane's title mentions its filter.
fn filter_note(filter: &Filter) -> Option<Span<'static>> {
    (!filter.is_empty()).then(|| Span::styled(format!(" /{}", filter.typed()), theme::WARNING))
}

/// A cell that may have nothing to show.
fn cell(text: Option<impl ToString>) -> Line<'static> {
    text.map(|text| text.to_string().into()).unwrap_or_default()
}
