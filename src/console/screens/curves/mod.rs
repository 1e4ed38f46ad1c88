//! Every metric as a grid of charts, and one of them enlarged with a cursor.

mod draw;
mod floors;
mod readout;

use std::cell::Cell;

use ratatui::buffer::Buffer;
use strum::VariantArray;
use towerctl_curves::{Axis, Curves, Interval, Scale, Smoothing, Trace, View};
use towerctl_kinds::Kind;

use super::{Pane, Placement, Reaction};
use crate::{
    dialogs::Prompt,
    feeds::{CurvesQuery, Queries},
    keys::{Action, Motion},
    log::Filter,
    store::Store,
    widgets::Scroll,
};

/// The narrowest window, as a share of the whole run.
const DEEPEST_ZOOM: f64 = 1e-8;

#[derive(Clone, Debug, PartialEq)]
enum Tile {
    Metric(String),
    ClearRates,
}

#[derive(Default)]
pub struct CurvesPane {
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
    /// The cursor of the clear rates.
    floor: Option<u32>,
    /// By rows of the grid.
    scroll: Scroll,
    /// Tiles in a row of the grid, and cells across the enlarged chart, as last drawn.
    across: Cell<usize>,
    cells: Cell<usize>,
}

fn selected_curves(store: &Store) -> Option<&Curves> {
    store.curves.get(store.selected.as_ref()?).map(|curves| &**curves)
}

fn charted_curves(store: &Store) -> impl Iterator<Item = &Curves> {
    store.charted_jobs().into_iter().filter_map(|job| store.curves.get(&job).map(|it| &**it))
}

fn next<T: VariantArray + PartialEq + Copy>(present: T) -> T {
    let mut after = T::VARIANTS.iter().cycle().skip_while(|&&variant| variant != present);
    after.nth(1).copied().unwrap_or(present)
}

impl CurvesPane {
    /// The job's featured metrics, then its clear rates, then the rest. And the selected index.
    fn tiles(&self, store: &Store) -> (Vec<Tile>, usize) {
        let Some((job, curves)) = store.job().zip(selected_curves(store)) else {
            return (Vec::new(), 0);
        };
        let featured = &job.status.featured;
        let first = featured.iter().filter(|name| curves.history.has(name));
        let mut rest: Vec<_> =
            curves.history.metrics().iter().filter(|name| !featured.contains(name)).collect();
        rest.sort_by_key(|name| (*name == "frames", name.contains('/')));
        let metric = |name: &String| Tile::Metric(name.clone());
        // Nearly all demonstrations are cut short, and the few others would mislead.
        let has_rates = curves.floors.episodes() > 0 && job.kind != Kind::Demos;
        let mut tiles: Vec<_> = (first.map(metric))
            .chain(has_rates.then_some(Tile::ClearRates))
            .chain(rest.into_iter().map(metric))
            .collect();
        // A metric against itself is only a diagonal.
        let axis = self.against(store).map_or_else(|| self.axis(store).to_string(), String::from);
        tiles.retain(|tile| tile.name() != axis && self.filter.accepts_text(tile.name()));
        let index = tiles.iter().position(|tile| Some(tile) == self.selected.as_ref());
        (tiles, index.unwrap_or(0))
    }

    fn is_on_a_floor(&self, store: &Store) -> bool {
        let (tiles, index) = self.tiles(store);
        self.enlarged && tiles.get(index) == Some(&Tile::ClearRates)
    }

    /// The metric to draw against, unless the selected job has none of that name.
    fn against(&self, store: &Store) -> Option<&str> {
        let is_known = |name: &&str| selected_curves(store).is_some_and(|it| it.history.has(name));
        self.against.as_deref().filter(is_known)
    }

    /// The chosen metric's own chart goes, so the selection moves on to the next.
    fn toggle_against(&mut self, store: &Store) {
        let (tiles, index) = self.tiles(store);
        match (self.against(store), tiles.get(index)) {
            (None, Some(Tile::Metric(name))) => {
                self.against = Some(name.clone());
                self.selected = tiles.get(index + 1).cloned();
            }
            _ => self.against = None,
        }
    }

    /// The chosen axis if every charted job has it, else updates.
    fn axis(&self, store: &Store) -> Axis {
        let usable =
            charted_curves(store).all(|curves| curves.history.usable(self.axis) == self.axis);
        if usable { self.axis } else { Axis::Updates }
    }

    fn extent(&self, store: &Store) -> Interval {
        let axis = self.axis(store);
        let extents = charted_curves(store).filter_map(|curves| curves.history.extent(axis));
        Interval::spanning(extents)
    }

    /// The zoom, unless it was set for a job on whose curves it means nothing.
    fn zoom(&self, store: &Store) -> Option<Interval> {
        let same_axis = self.measured_on == self.axis(store);
        let extent = self.extent(store);
        self.zoom.filter(|zoom| same_axis && zoom.low < extent.high && zoom.high > extent.low)
    }

    fn view(&self, metric: &str, store: &Store, columns: usize) -> View {
        let axis = self.axis(store);
        let own = charted_curves(store).filter_map(|it| it.history.extent_for(metric, axis));
        let window = self.zoom(store).unwrap_or_else(|| Interval::spanning(own));
        View { axis, window, columns, smoothing: self.smoothing }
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
    fn show(&mut self, low: f64, length: f64, store: &Store) {
        let extent = self.extent(store);
        let low = low.min(extent.high - length).max(extent.low);
        self.zoom = (length < extent.length()).then_some(Interval { low, high: low + length });
        self.measured_on = self.axis(store);
    }

    fn reset_zoom(&mut self) {
        self.zoom = None;
        self.cursor = None;
    }

    fn zoom_by(&mut self, factor: f64, store: &Store) {
        let (tiles, index) = self.tiles(store);
        let view = match tiles.get(index) {
            Some(Tile::Metric(name)) => self.view(name, store, 1),
            _ => {
                let window = self.zoom(store).unwrap_or_else(|| self.extent(store));
                View { window, ..self.view("", store, 1) }
            }
        };
        self.cursor = self.cursor(&view);
        let length = (view.window.length() * factor)
            .max(self.extent(store).length() * DEEPEST_ZOOM)
            .max(4.0);
        let low = self.cursor.map_or(view.window.high - length, |x| x - length / 2.0);
        self.show(low, length, store);
    }

    /// Moves from cell to cell that holds a value, and takes the window along at its edge.
    fn move_cursor(&mut self, motion: Motion, metric: &str, store: &Store) -> Option<()> {
        const PAGE_CELLS: usize = 10;
        let view = self.view(metric, store, self.cells.get().max(1));
        let trace = selected_curves(store)?.history.trace(metric, &view);
        let from = trace.nearest(self.cursor_on(&trace, &view)?)?.x;
        let index = trace.points.partition_point(|point| point.x < from);
        let beside =
            |motion: Motion| trace.points[motion.within(index, trace.points.len(), PAGE_CELLS)].x;
        let extent = self.extent(store);
        let length = view.window.length();
        let to = match motion {
            Motion::Left => beside(Motion::Up),
            Motion::Right => beside(Motion::Down),
            Motion::First => extent.low,
            Motion::Last => extent.high,
            page => beside(page),
        };
        let low = if view.window.contains(to) { view.window.low } else { to - length / 2.0 };
        self.show(low, length, store);
        self.cursor = (motion != Motion::Last).then_some(to);
        Some(())
    }

    fn move_selection(&mut self, motion: Motion, store: &Store) -> Option<()> {
        let (tiles, index) = self.tiles(store);
        let across = if self.enlarged { 1 } else { self.across.get().max(1) };
        let (motion, stride) = match (motion, tiles.get(index)?) {
            (Motion::Up, _) if index < across => return Some(()),
            (Motion::Up, _) => (Motion::PageUp, across),
            (Motion::Down, _) => (Motion::PageDown, across),
            (_, Tile::Metric(name)) if self.enlarged => {
                return self.move_cursor(motion, name, store);
            }
            (_, Tile::ClearRates) if self.enlarged => return self.move_floor_cursor(motion, store),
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

impl Pane for CurvesPane {
    fn act(&mut self, action: Action, store: &mut Store) -> Option<Reaction> {
        match action {
            Action::Move(motion) => self.move_selection(motion, store)?,
            Action::NextPane => {
                let (tiles, index) = self.tiles(store);
                self.selected = tiles.iter().cycle().nth(index + 1).cloned();
            }
            Action::Enter if self.is_on_a_floor(store) => return self.list_failures(store),
            Action::Enter => self.enlarged ^= true,
            Action::Back if self.enlarged => self.enlarged = false,
            Action::Back if !self.filter.is_empty() => self.filter = Filter::default(),
            Action::Filter => return Some(Prompt::filter(&self.filter, "metric").into()),
            Action::ZoomIn => self.zoom_by(0.5, store),
            Action::ZoomOut => self.zoom_by(2.0, store),
            Action::ZoomReset => self.reset_zoom(),
            Action::Against => self.toggle_against(store),
            Action::Ungroup => store.ungrouped ^= true,
            Action::Axis if self.against(store).is_some() => self.against = None,
            Action::Axis => {
                self.axis = next(self.axis(store));
                self.reset_zoom();
            }
            Action::LogScale => self.scale = next(self.scale),
            Action::Smooth => self.smoothing = next(self.smoothing),
            Action::Band => self.band_hidden ^= true,
            _ => return None,
        }
        Some(Reaction::None)
    }

    fn accept(&mut self, _: Action, text: &str, _: &mut Store) -> Result<(), String> {
        self.filter = Filter::parse(text, &[])?;
        Ok(())
    }

    fn label(&self, action: Action, store: &Store) -> Option<&'static str> {
        (action == Action::Enter && self.is_on_a_floor(store)).then_some("list the failures")
    }

    fn offers(&self, action: Action, store: &Store) -> bool {
        match action {
            Action::Enter if self.is_on_a_floor(store) => true,
            Action::ZoomIn
            | Action::Axis
            | Action::Against
            | Action::LogScale
            | Action::Smooth
            | Action::Band
                if self.is_on_a_floor(store) =>
            {
                false
            }
            Action::Ungroup => store.job().is_some_and(|job| job.group.is_some()),
            Action::ZoomIn | Action::Smooth | Action::Band => self.against(store).is_none(),
            Action::Enter | Action::Filter => !self.enlarged,
            Action::ZoomOut => self.zoom.is_some(),
            _ => true,
        }
    }

    fn add_queries(&self, store: &Store, queries: &mut Queries) {
        let jobs = store.charted_jobs();
        queries.curves =
            CurvesQuery { jobs, zoom: self.zoom(store).map(|zoom| (self.measured_on, zoom)) };
    }

    fn draw(&self, store: &Store, place: Placement, buffer: &mut Buffer) {
        self.draw_screen(store, place, buffer);
    }
}
