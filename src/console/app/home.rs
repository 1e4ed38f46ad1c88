//! The Jobs screen's layout: the other screens as panes around the table, as many as fit.

use ratatui::layout::{
    Constraint::{Fill, Length},
    Layout, Rect,
};

use crate::{keys::Screen, store::Store};

/// From this width, workers and checkpoints get a column of their own.
const WIDE: u16 = 160;
/// The table's title row, and the line about the selected job.
const TABLE_EXTRA: u16 = 2;

pub fn layout(store: &Store, area: Rect) -> Vec<(Screen, Rect)> {
    let Some(job) = store.job().filter(|_| area.height >= 14 && area.width >= 40) else {
        return vec![(Screen::Jobs, area)];
    };
    let table_rows =
        (store.rows().len() as u16).saturating_add(TABLE_EXTRA).min(area.height * 2 / 5);
    let [table, below] = Layout::vertical([Length(table_rows), Fill(1)]).areas(area);
    let side_width = if area.width >= WIDE { 64 } else { 0 };
    let [main, side] =
        Layout::horizontal([Fill(1), Length(side_width)]).spacing(side_width.min(2)).areas(below);

    let mut panes = vec![(Screen::Jobs, table)];
    if job.status.metrics.is_empty() {
        panes.push((Screen::Logs, main));
    } else {
        let [curves, log] = Layout::vertical([Fill(1), Length(main.height * 3 / 10)]).areas(main);
        panes.extend([(Screen::Curves, curves), (Screen::Logs, log)]);
    }
    if !side.is_empty() {
        let workers = job.status.workers.len() as u16;
        let worker_rows = if workers > 0 && job.state.is_live() { workers + 3 } else { 0 };
        let [workers, checkpoints] =
            Layout::vertical([Length(worker_rows.min(side.height / 2)), Fill(1)]).areas(side);
        panes.extend([(Screen::Workers, workers), (Screen::Checkpoints, checkpoints)]);
    }
    panes.retain(|(_, area)| !area.is_empty());
    panes
}
