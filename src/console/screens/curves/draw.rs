//! Drawing the grid of charts, and the enlarged one with its readout.

use ratatui::{
    buffer::Buffer,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::Style,
    text::{Line, Span},
    widgets::Widget,
};

use super::{
    Curves, Tile,
    readout::{legend, read_out},
    selected_course,
};
use crate::{
    feeds::Course,
    format,
    history::{FloorRecord, Summary, View},
    screens::{Place, cell, draw_without_job, filter_note},
    theme,
    widgets::{Chart, Curve, Orbit, Portrait, Scale, floor_bars, placeholder, put, rule, wrap},
    world::{World, metric},
};

/// The least that a chart of the grid gets, title and axes included.
const TILE_WIDTH: u16 = 39;
const TILE_HEIGHT: u16 = 10;

impl Curves {
    pub(super) fn draw_screen(&self, world: &World, place: Place, buffer: &mut Buffer) {
        let Some(job) = world.job() else { return draw_without_job(world, place.area, buffer) };
        let Some(course) = selected_course(world) else { return };
        // A group's legend can be long.
        let mut status = wrap(&self.status(world, course, place), place.area.width, 1);
        status.truncate(if place.alone { 3 } else { 0 });
        let [top, body] =
            Layout::vertical([Length(status.len() as u16), Fill(1)]).areas(place.area);
        status.into_iter().zip(top.rows()).for_each(|(line, row)| put(line, row, buffer));

        let (tiles, selected) = self.tiles(world);
        if let Some(problem) = &course.problem {
            placeholder(
                &format!("Cannot read the curves of {}: {problem}", job.name),
                body,
                buffer,
            );
        } else if tiles.is_empty() && !self.filter.is_empty() {
            placeholder("No metric matches the filter. Esc clears it.", body, buffer);
        } else if tiles.is_empty() {
            let text = format!(
                "{} has reported no metric yet. Press 5 for its logs, or ] for the next job.",
                job.name
            );
            placeholder(&text, body, buffer);
        } else if self.enlarged && place.alone {
            self.draw_enlarged(&tiles[selected], world, course, body, buffer);
        } else {
            self.draw_grid(&tiles, selected, world, course, Place { area: body, ..place }, buffer);
        }
    }

    /// The job, the jobs overlaid on it, and how the charts are drawn.
    fn status(&self, world: &World, course: &Course, place: Place) -> Line<'static> {
        let mut settings = match self.against(world) {
            Some(metric) => vec![format!("by {metric}")],
            None => {
                vec![format!("by {}", self.axis(world)), format!("smoothing {}", self.smoothing)]
            }
        };
        settings.extend((self.scale == Scale::Logarithmic).then(|| "log scale".to_owned()));
        settings.extend(self.band_hidden.then(|| "no band".to_owned()));
        settings.extend(
            self.zoom(world)
                .map(|zoom| format!("zoom ×{:.0}", self.extent(world).length() / zoom.length())),
        );
        settings.extend(course.loading.map(|share| format!("loading {}", format::percent(share))));

        let mut line = place.title(String::new(), world);
        line.spans.insert(
            0,
            if world.selected.as_ref().is_some_and(|job| world.marked.contains(job)) {
                "*"
            } else {
                " "
            }
            .into(),
        );
        let is_title = |label: &str| world.job().is_some_and(|job| job.name.as_str() == label);
        for series in world.charted().into_iter().rev().filter(|series| !is_title(&series.label)) {
            let entry = Span::styled(format!("━ {}", series.label), series.style);
            line.extend([entry, Span::styled(" · ", theme::DIM)]);
        }
        line.push_span(Span::styled(settings.join(" · "), theme::DIM));
        line.extend(filter_note(&self.filter));
        line
    }

    fn draw_grid(
        &self,
        tiles: &[Tile],
        selected: usize,
        world: &World,
        course: &Course,
        place: Place,
        buffer: &mut Buffer,
    ) {
        let area = place.area;
        let fit = usize::from((area.width + 1) / (TILE_WIDTH + 1)).clamp(1, 4);
        let most_rows = (area.height / TILE_HEIGHT).max(1);
        // A few charts get fewer and wider columns.
        let across = tiles.len().div_ceil(most_rows.into()).clamp(1, fit);
        self.across.set(across);
        let rows = self.scroll.show(selected / across, tiles.len().div_ceil(across), most_rows);
        let (first, last) = (rows.start * across, (rows.end * across).min(tiles.len()));

        let row_areas = Layout::vertical(rows.map(|_| Fill(1))).split(area);
        let columns = Layout::horizontal(vec![Fill(1); across]).spacing(1);
        let areas = row_areas.iter().flat_map(|&row| columns.split(row).to_vec());
        for ((index, tile), area) in tiles.iter().enumerate().skip(first).zip(areas) {
            let mut title = self.tile_title(tile, world, course);
            if index == selected && place.focused {
                title.spans[0] = Span::styled(format!("[{}]", tile.name()), theme::SELECTED.bold());
            }
            let more = (index + 1 == last && last < tiles.len())
                .then(|| format!("{} more", tiles.len() - last));
            let note = course
                .loading
                .filter(|_| index == first && !place.alone)
                .map(|share| format!("loading {}", format::percent(share)));
            let body = rule(
                title,
                Span::styled(note.or(more).unwrap_or_default(), theme::DIM).into(),
                area,
                buffer,
            );
            match tile {
                Tile::ClearRates => floor_bars(&clear_rates(course, world), body, buffer),
                Tile::Metric(name) if let Some(across) = self.against(world) => {
                    self.draw_portrait((across, name), world, body, buffer);
                }
                Tile::Metric(name) => {
                    let view = self.view(world, Chart::columns(body));
                    self.chart(&curves(name, &view, world), &view, None).render(body, buffer);
                }
            }
        }
    }

    fn draw_enlarged(
        &self,
        tile: &Tile,
        world: &World,
        course: &Course,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let title = self.tile_title(tile, world, course);
        let Tile::Metric(name) = tile else {
            let note = format!("last {}", format::counted(course.floors.episodes(), "episode"));
            return floor_bars(
                &clear_rates(course, world),
                rule(title, cell(Some(note)), area, buffer),
                buffer,
            );
        };
        if let Some(across) = self.against(world) {
            let body = rule(title, Line::default(), area, buffer);
            return self.draw_portrait((across, name), world, body, buffer);
        }
        let view = self.view(world, Chart::columns(area));
        let curves = curves(name, &view, world);
        let body = rule(title, legend(&curves), area, buffer);
        let [chart, readout] =
            Layout::vertical([Fill(1), Length(curves.len() as u16 + 1)]).areas(body);

        // The cursor moves by cells, so it must read all the values of one, or it would miss spikes.
        let by_cell = View { columns: view.columns / 2, ..view };
        self.cells.set(by_cell.columns);
        let cursor = self.cursor_on(&course.history.trace(name, &by_cell), &by_cell);
        self.chart(&curves, &view, cursor).render(chart, buffer);
        for (line, row) in
            cursor.iter().flat_map(|&x| read_out(name, x, &by_cell, world)).zip(readout.rows())
        {
            put(line, row, buffer);
        }
    }

    /// Every job has its own path, since a mean of paths is one that no job took.
    fn draw_portrait(
        &self,
        (across, up): (&str, &str),
        world: &World,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let mut orbits = Vec::new();
        for series in world.charted() {
            let orbit = |course: &Course| Orbit::new(&course.history, across, up, self.scale);
            orbits.extend(series.courses(world).map(|course| (orbit(course), series.style)));
        }
        Portrait { orbits: &orbits, scale: self.scale }.render(area, buffer);
    }

    fn chart<'a>(
        &self,
        curves: &'a [(Curve, Style)],
        view: &View,
        cursor: Option<f64>,
    ) -> Chart<'a> {
        Chart {
            curves,
            axis: view.axis,
            window: view.window,
            scale: self.scale,
            band: !self.band_hidden,
            cursor,
        }
    }

    /// Its name, its latest value, and an alert if any value was not finite.
    fn tile_title(&self, tile: &Tile, world: &World, course: &Course) -> Line<'static> {
        let mut title = Line::from(Span::styled(tile.name().to_owned(), theme::STRONG));
        let latest = world.job().and_then(|job| metric(job, tile.name()));
        title.extend(latest.map(|value| Span::raw(format!(" {}", format::number(value)))));
        if let Some(&episodes) =
            world.job().and_then(|job| job.status.sample_sizes.get(tile.name()))
        {
            title.push_span(Span::styled(
                format!(" ({})", format::counted(episodes, "episode")),
                theme::DIM,
            ));
        }
        if let broken @ 1.. = course.history.non_finite(tile.name()) {
            title.push_span(Span::styled(format!(" ! {broken} NaN"), theme::BAD));
        }
        title
    }
}

fn clear_rates(course: &Course, world: &World) -> Vec<FloorRecord> {
    let live = world.job().filter(|job| job.state.is_live());
    course.floors.records(live.map_or(&[], |job| &job.status.workers))
}

/// One for each series, the selected job's last. Only its setting has a band, since those of a
/// whole group would fill the chart with dots.
fn curves(metric: &str, view: &View, world: &World) -> Vec<(Curve, Style)> {
    let charted = world.charted();
    let mut curves: Vec<_> =
        charted.iter().map(|series| (series.curve(metric, view, world), series.style)).collect();
    for (series, (curve, _)) in charted.iter().zip(&mut curves).rev().skip(1) {
        for point in curve.live.points.iter_mut().filter(|_| series.jobs.len() > 1) {
            point.summary = Summary::around(point.smoothed, 0.0);
        }
    }
    curves
}
