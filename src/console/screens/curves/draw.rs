//! Drawing the grid of charts, and the enlarged one with its readout.

use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};
use towerctl_curves::{
    Curve, Curves, Orbit, Scale, Summary, View, held_out, sources::WHAT_IS_READ,
};
use towerctl_kinds::Kind;

use super::{
    CurvesPane, Tile,
    floors::clear_rates,
    readout::{legend, read_out},
    selected_curves,
};
use crate::{
    format,
    screens::{Placement, cell, draw_without_job, filter_note},
    store::{Store, metric},
    theme,
    widgets::{Chart, Portrait, floor_bars, placeholder, put_lines, rule, wrap},
};

/// The least that a chart of the grid gets, title and axes included.
const TILE_WIDTH: u16 = 39;
const TILE_HEIGHT: u16 = 10;

impl CurvesPane {
    pub(super) fn draw_screen(&self, store: &Store, place: Placement, buffer: &mut Buffer) {
        let Some(job) = store.job() else { return draw_without_job(store, place.area, buffer) };
        let Some(curves) = selected_curves(store) else { return };
        // A group's legend can be long.
        let mut status = wrap(&self.status(store, curves, place), place.area.width, 1);
        status.truncate(if place.alone { 3 } else { 0 });
        let [top, body] =
            Layout::vertical([Length(status.len() as u16), Fill(1)]).areas(place.area);
        put_lines(status, top, buffer);

        let (tiles, selected) = self.tiles(store);
        if let Some(problem) = &curves.problem {
            let text = format!("Cannot read the curves of {}: {problem}", job.name);
            placeholder(&text, body, buffer);
        } else if tiles.is_empty() && !self.filter.is_empty() {
            placeholder("No metric matches the filter. Esc clears it.", body, buffer);
        } else if tiles.is_empty() {
            let advice = match job.kind {
                Kind::Exec => WHAT_IS_READ,
                _ => "Press 5 for its logs, or ] for the next job",
            };
            let text = format!("{} has reported no metric yet. {advice}.", job.name);
            placeholder(&text, body, buffer);
        } else if self.enlarged && place.alone {
            self.draw_enlarged(&tiles[selected], store, curves, body, buffer);
        } else {
            self.draw_grid(
                &tiles,
                selected,
                store,
                curves,
                Placement { area: body, ..place },
                buffer,
            );
        }
    }

    /// The job, the jobs overlaid on it, and how the charts are drawn.
    fn status(&self, store: &Store, curves: &Curves, place: Placement) -> Line<'static> {
        let mut settings = match self.against(store) {
            Some(metric) => vec![format!("by {metric}")],
            None => {
                vec![format!("by {}", self.axis(store)), format!("smoothing {}", self.smoothing)]
            }
        };
        settings.extend((self.scale == Scale::Logarithmic).then(|| "log scale".to_owned()));
        settings.extend(self.band_hidden.then(|| "no band".to_owned()));
        let factor = self.zoom(store).map(|zoom| self.extent(store).length() / zoom.length());
        settings.extend(factor.map(|factor| format!("zoom ×{factor:.0}")));
        settings.extend(loading_note(curves));

        let mut line = place.title(String::new(), store);
        let is_marked = store.selected.as_ref().is_some_and(|job| store.marked.contains(job));
        line.spans.insert(0, if is_marked { "*" } else { " " }.into());
        let is_title = |label: &str| store.job().is_some_and(|job| job.name.as_str() == label);
        for series in store.charted().into_iter().rev().filter(|series| !is_title(&series.label)) {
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
        store: &Store,
        curves: &Curves,
        place: Placement,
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
            let mut title = self.tile_title(tile, store, curves);
            if index == selected && place.focused {
                title.spans[0] = Span::styled(format!("[{}]", tile.name()), theme::SELECTED.bold());
            }
            let more = (index + 1 == last && last < tiles.len())
                .then(|| format!("{} more", tiles.len() - last));
            let loading = loading_note(curves).filter(|_| index == first && !place.alone);
            let note = Span::styled(loading.or(more).unwrap_or_default(), theme::DIM);
            let body = rule(title, note.into(), area, buffer);
            match tile {
                Tile::ClearRates => floor_bars(&clear_rates(curves, store), None, body, buffer),
                Tile::Metric(name) if let Some(across) = self.against(store) => {
                    self.draw_portrait((across, name), store, body, buffer);
                }
                Tile::Metric(name) => {
                    let view = self.view(name, store, Chart::columns(body));
                    self.chart(&styled_curves(name, &view, store), view).render(body, buffer);
                }
            }
        }
    }

    fn draw_enlarged(
        &self,
        tile: &Tile,
        store: &Store,
        curves: &Curves,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let title = self.tile_title(tile, store, curves);
        let Tile::Metric(name) = tile else {
            let note = format!("last {}", format::counted(curves.floors.episodes(), "episode"));
            let body = rule(title, cell(Some(note)), area, buffer);
            return self.draw_floors(store, curves, body, buffer);
        };
        if let Some(across) = self.against(store) {
            let body = rule(title, Line::default(), area, buffer);
            return self.draw_portrait((across, name), store, body, buffer);
        }
        let view = self.view(name, store, Chart::columns(area));
        let charted = styled_curves(name, &view, store);
        let body = rule(title, legend(&charted), area, buffer);
        let [chart, readout] =
            Layout::vertical([Fill(1), Length(charted.len() as u16 + 1)]).areas(body);

        // The cursor moves by cells, so it must read all the values of one, or it would miss spikes.
        let by_cell = View { columns: view.columns / 2, ..view };
        self.cells.set(by_cell.columns);
        let cursor = self.cursor_on(&curves.history.trace(name, &by_cell), &by_cell);
        Chart { cursor, ..self.chart(&charted, view) }.render(chart, buffer);
        let lines = cursor.iter().flat_map(|&x| read_out(name, x, &by_cell, store));
        put_lines(lines, readout, buffer);
    }

    /// Every job has its own path, since a mean of paths is one that no job took.
    fn draw_portrait(
        &self,
        (across, up): (&str, &str),
        store: &Store,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let mut orbits = Vec::new();
        for series in store.charted() {
            let orbit = |curves: &Curves| Orbit::new(&curves.history, across, up, self.scale);
            orbits.extend(series.curves(store).map(|curves| (orbit(curves), series.style)));
        }
        Portrait { orbits: &orbits, scale: self.scale }.render(area, buffer);
    }

    fn chart<'a>(&self, lines: &'a [(Curve, Style)], view: View) -> Chart<'a> {
        Chart { curves: lines, view, scale: self.scale, band: !self.band_hidden, cursor: None }
    }

    /// Its name, its latest value, and an alert if any value was not finite.
    fn tile_title(&self, tile: &Tile, store: &Store, curves: &Curves) -> Line<'static> {
        let mut title = Line::from(Span::styled(tile.name().to_owned(), theme::STRONG));
        let latest = store.job().and_then(|job| metric(job, tile.name()));
        title.extend(latest.map(|value| Span::raw(format!(" {}", format::number(value)))));
        let sample_size = store.job().and_then(|job| job.status.sample_sizes.get(tile.name()));
        let episodes = sample_size.map(|&count| format::counted(count, "episode"));
        title.extend(episodes.map(|episodes| Span::styled(format!(" ({episodes})"), theme::DIM)));
        if let Some(value) = store.job().and_then(|job| metric(job, &held_out(tile.name()))) {
            title.push_span(Span::styled(
                format!(" ━ held out {}", format::number(value)),
                theme::HELD_OUT,
            ));
        }
        if let broken @ 1.. = curves.history.non_finite(tile.name()) {
            title.push_span(Span::styled(format!(" ! {broken} NaN"), theme::BAD));
        }
        title
    }
}

fn loading_note(curves: &Curves) -> Option<String> {
    curves.loading.map(|share| format!("loading {}", format::percent(share)))
}

/// One for each series, the selected job's last. Only its setting has a band, since those of a
/// whole group would fill the chart with dots.
fn styled_curves(metric: &str, view: &View, store: &Store) -> Vec<(Curve, Style)> {
    let charted = store.charted_for(metric);
    let mut curves: Vec<_> =
        charted.iter().map(|series| (series.curve(metric, view, store), series.style)).collect();
    for (series, (curve, _)) in charted.iter().zip(&mut curves).rev().skip(1) {
        for point in curve.live.points.iter_mut().filter(|_| series.jobs.len() > 1) {
            point.summary = Summary::around(point.smoothed, 0.0);
        }
    }
    curves
}
