//! Every metric as a grid of charts, and one of them enlarged with a cursor.

mod draw;
mod readout;

use std::cell::Cell;

use ratatui::buffer::Buffer;
use strum::VariantArray;
use towerctl_run::Kind;

use super::{Pane, Place, Reaction};
use crate::{
    dialogs::Prompt,
    feeds::{Course, CourseWish, Wants},
    history::{Axis, Interval, Smoothing, Trace, View},
    keys::{Action, Motion},
    log::Filter,
    widgets::{Scale, Scroll},
    world::World,
};

/// The narrowest window, as a share of the whole run.
const DEEPEST_ZOOM: f64 = 1e-8;

#[derive(Clone, Debug, PartialEq)]
enum Tile {
    Metric(String),
    ClearRates,
}

#[derive(Default)]
pub struct Curves {
    selected: Option<Tile>,
    enlarged: bool,
    filter: Filter,
    axis: Axis,
    /// The metric that stands in for the axis.
    against: Option<String>,
    scale: Scale,
    smoothing: Smoothing,
    band_hidden: bool,
    /// `None` shows the whole run. This and the cursor are on the axis `measured_on`.
    zoom: Option<Interval>,
    /// `None` rests on the newest value.
    cursor: Option<f64>,
    measured_on: Axis,
    /// By rows of the grid.
    scroll: Scroll,
    /// Tiles in a row of the grid, and cells across the enlarged chart, as last drawn.
    across: Cell<usize>,
    cells: Cell<usize>,
}

fn selected_course(world: &World) -> Option<&Course> {
    world.courses.get(world.selected.as_ref()?).map(|course| &**course)
}

fn courses(world: &World) -> impl Iterator<Item = &Course> {
    world.charted_jobs().into_iter().filter_map(|job| world.courses.get(&job).map(|it| &**it))
}

fn next<T: VariantArray + PartialEq + Copy>(present: T) -> T {
    let mut after = T::VARIANTS.iter().cycle().skip_while(|&&variant| variant != present);
    after.nth(1).copied().unwrap_or(present)
}

impl Curves {
    /// The job's featured metrics, then its clear rates, then the rest. And the selected index.
    fn tiles(&self, world: &World) -> (Vec<Tile>, usize) {
        let Some((job, course)) = world.job().zip(selected_course(world)) else {
            return (Vec::new(), 0);
        };
        let featured = &job.status.featured;
        let first = featured.iter().filter(|name| course.history.has(name));
        let mut rest: Vec<_> =
            course.history.metrics().iter().filter(|name| !featured.contains(name)).collect();
        rest.sort_by_key(|name| (*name == "frames", name.contains('/')));
        let metric = |name: &String| Tile::Metric(name.clone());
        // Nearly all demonstrations are cut short, and the few others would mislead.
        let has_rates = course.floors.episodes() > 0 && job.kind != Kind::Demos;
        let mut tiles: Vec<_> = (first.map(metric))
            .chain(has_rates.then_some(Tile::ClearRates))
            .chain(rest.into_iter().map(metric))
            .collect();
        // A metric against itself is only a diagonal.
        let axis = self.against(world).map_or_else(|| self.axis(world).to_string(), String::from);
        tiles.retain(|tile| tile.name() != axis && self.filter.accepts_text(tile.name()));
        let index = tiles.iter().position(|tile| Some(tile) == self.selected.as_ref());
        (tiles, index.unwrap_or(0))
    }

    /// The metric to draw against, unless the selected job has none of that name.
    fn against(&self, world: &World) -> Option<&str> {
        let is_known = |name: &&str| selected_course(world).is_some_and(|it| it.history.has(name));
        self.against.as_deref().filter(is_known)
    }

    /// The chosen metric's own chart goes, so the selection moves on to the next.
    fn toggle_against(&mut self, world: &World) {
        let (tiles, index) = self.tiles(world);
        match (self.against(world), tiles.get(index)) {
            (None, Some(Tile::Metric(name))) => {
                (self.against, self.selected) = (Some(name.clone()), tiles.get(index + 1).cloned());
            }
            _ => self.against = None,
        }
    }

    /// The chosen axis if every charted job has it, else updates.
    fn axis(&self, world: &World) -> Axis {
        let usable = courses(world).all(|course| course.history.usable(self.axis) == self.axis);
        if usable { self.axis } else { Axis::Updates }
    }

    fn extent(&self, world: &World) -> Interval {
        let axis = self.axis(world);
        let extents = courses(world).filter_map(|course| course.history.extent(axis));
        Interval::spanning(extents)
    }

    /// The zoom, unless it was set for a job on whose curves it means nothing.
    fn zoom(&self, world: &World) -> Option<Interval> {
        let (same_axis, extent) = (self.measured_on == self.axis(world), self.extent(world));
        self.zoom.filter(|zoom| same_axis && zoom.low < extent.high && zoom.high > extent.low)
    }

    fn view(&self, world: &World, columns: usize) -> View {
        let window = self.zoom(world).unwrap_or_else(|| self.extent(world));
        View { axis: self.axis(world), window, columns, smoothing: self.smoothing }
    }

    fn cursor(&self, view: &View) -> Option<f64> {
        self.cursor.filter(|&x| self.measured_on == view.axis && view.window.contains(x))
    }

    /// Where the cursor is, or else the newest value of `trace` in view.
    fn cursor_on(&self, trace: &Trace, view: &View) -> Option<f64> {
        let newest = trace.points.iter().rfind(|point| point.x <= view.window.high);
        self.cursor(view).or(newest.map(|point| point.x))
    }

    /// Shows `length` of the axis from `low`, moved as far as needed to stay within the run.
    fn show(&mut self, low: f64, length: f64, world: &World) {
        let extent = self.extent(world);
        let low = low.min(extent.high - length).max(extent.low);
        self.zoom = (length < extent.length()).then_some(Interval { low, high: low + length });
        self.measured_on = self.axis(world);
    }

    fn zoom_by(&mut self, factor: f64, world: &World) {
        let view = self.view(world, 1);
        self.cursor = self.cursor(&view);
        let length = (view.window.length() * factor)
            .max(self.extent(world).length() * DEEPEST_ZOOM)
            .max(4.0);
        self.show(
            self.cursor.map_or(view.window.high - length, |x| x - length / 2.0),
            length,
            world,
        );
    }

    /// Moves from cell to cell that holds a value, and takes the window along at its edge.
    fn move_cursor(&mut self, motion: Motion, metric: &str, world: &World) -> Option<()> {
        const PAGE_CELLS: usize = 10;
        let view = self.view(world, self.cells.get().max(1));
        let trace = selected_course(world)?.history.trace(metric, &view);
        let from = trace.nearest(self.cursor_on(&trace, &view)?)?.x;
        let index = trace.points.partition_point(|point| point.x < from);
        let beside =
            |motion: Motion| trace.points[motion.within(index, trace.points.len(), PAGE_CELLS)].x;
        let (extent, length) = (self.extent(world), view.window.length());
        let to = match motion {
            Motion::Left => beside(Motion::Up),
            Motion::Right => beside(Motion::Down),
            Motion::First => extent.low,
            Motion::Last => extent.high,
            page => beside(page),
        };
        self.show(
            if view.window.contains(to) { view.window.low } else { to - length / 2.0 },
            length,
            world,
        );
        self.cursor = (motion != Motion::Last).then_some(to);
        Some(())
    }

    fn move_selection(&mut self, motion: Motion, world: &World) -> Option<()> {
        let (tiles, index) = self.tiles(world);
        let across = if self.enlarged { 1 } else { self.across.get().max(1) };
        let (motion, stride) = match (motion, tiles.get(index)?) {
            (Motion::Up, _) if index < across => return Some(()),
            (Motion::Up, _) => (Motion::PageUp, across),
            (Motion::Down, _) => (Motion::PageDown, across),
            (_, Tile::Metric(name)) if self.enlarged => {
                return self.move_cursor(motion, name, world);
            }
            (Motion::Left, _) => (Motion::Up, 1),
            (Motion::Right, _) => (Motion::Down, 1),
            _ => (motion, across * self.scroll.page()),
        };
        self.selected = tiles.get(motion.within(index, tiles.len(), stride)).cloned();
        Some(())
    }
}

impl Tile {
    fn name(&self) -> &str {
        match self {
            Self::Metric(name) => name,
            Self::ClearRates => "clear rate per floor",
        }
    }
}

impl Pane for Curves {
    fn act(&mut self, action: Action, world: &mut World) -> Option<Reaction> {
        match action {
            Action::Move(motion) => self.move_selection(motion, world)?,
            Action::NextPane => {
                let (tiles, index) = self.tiles(world);
                self.selected = tiles.iter().cycle().nth(index + 1).cloned();
            }
            Action::Enter => self.enlarged ^= true,
            Action::Back if self.enlarged => self.enlarged = false,
            Action::Back if !self.filter.is_empty() => self.filter = Filter::default(),
            Action::Filter => return Some(Prompt::filter(&self.filter, "metric").into()),
            Action::ZoomIn => self.zoom_by(0.5, world),
            Action::ZoomOut => self.zoom_by(2.0, world),
            Action::ZoomReset => (self.zoom, self.cursor) = (None, None),
            Action::Against => self.toggle_against(world),
            Action::Ungroup => world.ungrouped ^= true,
            Action::Axis if self.against(world).is_some() => self.against = None,
            Action::Axis => {
                (self.axis, self.zoom, self.cursor) = (next(self.axis(world)), None, None);
            }
            Action::LogScale => self.scale = next(self.scale),
            Action::Smooth => self.smoothing = next(self.smoothing),
            Action::Band => self.band_hidden ^= true,
            _ => return None,
        }
        Some(Reaction::None)
    }

    fn accept(&mut self, _: Action, text: &str, _: &mut World) -> Result<(), String> {
        self.filter = Filter::parse(text, &[])?;
        Ok(())
    }

    fn offers(&self, action: Action, world: &World) -> bool {
        match action {
            Action::Ungroup => world.job().is_some_and(|job| job.group.is_some()),
            Action::ZoomIn | Action::Smooth | Action::Band => self.against(world).is_none(),
            Action::Enter | Action::Filter => !self.enlarged,
            Action::ZoomOut => self.zoom.is_some(),
            _ => true,
        }
    }

    fn want(&self, world: &World, wants: &mut Wants) {
        let jobs = world.charted_jobs();
        wants.courses =
            CourseWish { jobs, zoom: self.zoom(world).map(|zoom| (self.measured_on, zoom)) };
    }

    fn draw(&self, world: &World, place: Place, buffer: &mut Buffer) {
        self.draw_screen(world, place, buffer);
    }
}
