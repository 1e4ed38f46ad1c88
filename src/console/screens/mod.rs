//! The six screens. Each keeps its own state, takes its own keys and draws into any area, so the
//! Jobs screen can hold the others as panes.

mod checkpoints;
mod curves;
mod jobs;
mod log_line;
mod logs;
mod pipeline;
mod workers;

pub use jobs::{progress, time_shares};
pub use log_line::event_line;
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};
use strum::{Display, VariantArray};

use crate::{
    app::Effect,
    dialogs::Dialog,
    feeds::{Order, Wants},
    keys::Action,
    log::Filter,
    theme,
    widgets::placeholder,
    world::World,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
pub enum Screen {
    Jobs,
    Pipeline,
    Curves,
    Checkpoints,
    Logs,
    Workers,
}

/// Where, and as what, a pane is drawn.
#[derive(Clone, Copy)]
pub struct Place {
    pub area: Rect,
    pub focused: bool,
    /// It has the screen to itself.
    pub alone: bool,
}

impl Place {
    /// A pane's title. Alone on the screen, it also says which job this is about.
    fn title(self, name: String, world: &World) -> Line<'static> {
        let style = if self.focused { theme::KEY } else { theme::STRONG };
        match world.job().filter(|_| self.alone) {
            Some(job) => Line::from(vec![
                Span::styled(format!("{} ", job.name), style),
                world.state(job),
                Span::styled(" · ", theme::DIM),
                Span::styled(name, theme::STRONG),
            ]),
            None => Span::styled(name, style).into(),
        }
    }
}

/// What a key leads to, besides a change in the pane's own state.
pub enum Reaction {
    None,
    Order(Box<Order>),
    /// A dialog, and the work whose result it waits for.
    Open(Box<Dialog>, Option<Box<Order>>),
    Complain(String),
    Effect(Effect),
}

impl Reaction {
    pub fn open(dialog: Result<impl Into<Dialog>, String>) -> Self {
        dialog.map_or_else(Self::Complain, Self::from)
    }

    /// Lends the terminal to `towerctl` with these arguments.
    fn run(arguments: &[&str]) -> Self {
        Self::Effect(Effect::Run(arguments.iter().map(|&word| word.into()).collect()))
    }
}

impl From<Order> for Reaction {
    fn from(order: Order) -> Self {
        Self::Order(order.into())
    }
}

impl<D: Into<Dialog>> From<D> for Reaction {
    fn from(dialog: D) -> Self {
        Self::Open(Box::new(dialog.into()), None)
    }
}

pub trait Pane {
    /// `None` leaves the key to job control and navigation.
    fn act(&mut self, action: Action, world: &mut World) -> Option<Reaction>;

    fn draw(&self, world: &World, place: Place, buffer: &mut Buffer);

    fn want(&self, _world: &World, _wants: &mut Wants) {}

    /// The user has come to this screen, or chosen another job on it.
    fn enter(&mut self, _world: &mut World) {}

    /// Takes what is typed at the prompt that `purpose` opened, or says what is wrong with it.
    fn accept(&mut self, _purpose: Action, _text: &str, _world: &mut World) -> Result<(), String> {
        Ok(())
    }

    /// Whether the footer should mention a key now.
    fn offers(&self, _action: Action, _world: &World) -> bool {
        true
    }
}

#[derive(Default)]
pub struct Panes {
    jobs: jobs::Jobs,
    pipeline: pipeline::Pipeline,
    curves: curves::Curves,
    checkpoints: checkpoints::Checkpoints,
    pub logs: logs::Logs,
    pub workers: workers::Workers,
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
fn draw_without_job(world: &World, area: Rect, buffer: &mut Buffer) {
    let text = match () {
        () if !world.has_connected() => "Connecting to the supervisor…",
        () if world.overview.jobs.is_empty() => {
            "No jobs yet. Press 2 for the pipeline, or n to start one job."
        }
        () if world.job_filter.is_empty() => "Every job is archived. Press 1, then A to show them.",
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
