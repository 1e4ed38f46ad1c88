//! The table of jobs: the state, progress and last checkpoint of each.

use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};
use towerctl_kinds::Kind;
use towerctl_run::WorkerState;
use towerctl_supervisor::{JobState, JobView};

use super::{Pane, Placement, Reaction, cell, draw_without_job, filter_note};
use crate::{
    describe::{progress, time_shares},
    dialogs::{Pager, Prompt},
    feeds::Queries,
    format,
    keys::Action,
    log::Filter,
    store::{Store, headline, headline_text, metric},
    theme,
    widgets::{Column, Scroll, Table, put, sparkline, width_of},
};

const COLUMNS: [Column; 15] = [
    Column::text("JOB", 0),
    Column::text("KIND", 13),
    Column::text("STATE", 1),
    Column::number("STEP", 10),
    Column::number("FRAMES", 7),
    Column::number("FPS", 6),
    Column::text("METRIC", 2),
    Column::text("TREND", 4),
    Column::text("WORKERS", 5),
    Column::number("LEFT", 9),
    Column::text("DEVICE", 14),
    Column::number("CPU", 11),
    Column::number("MEM", 12),
    Column::number("VRAM", 8),
    Column::number("SAVED", 3),
];

#[derive(Default)]
pub struct JobsPane {
    scroll: Scroll,
}

impl Pane for JobsPane {
    fn act(&mut self, action: Action, store: &mut Store) -> Option<Reaction> {
        match action {
            Action::Move(motion) => {
                store.select(|index, count| motion.within(index, count, self.scroll.page()));
            }
            Action::Enter => return Some(Pager::job(&store.job()?.name).into()),
            Action::Filter => {
                return Some(Prompt::filter(&store.job_filter, "name, kind or state").into());
            }
            Action::ShowArchived => store.show_archived ^= true,
            Action::Back if store.job_filter.is_empty() => store.marked.clear(),
            Action::Back => store.job_filter = Filter::default(),
            _ => return None,
        }
        store.keep_selection_listed();
        Some(Reaction::None)
    }

    fn enter(&mut self, store: &mut Store) {
        store.keep_selection_listed();
    }

    fn accept(&mut self, _: Action, text: &str, store: &mut Store) -> Result<(), String> {
        store.job_filter = Filter::parse(text, &[])?;
        store.keep_selection_listed();
        Ok(())
    }

    fn add_queries(&self, store: &Store, queries: &mut Queries) {
        let shown = store.listed().into_iter().skip(self.scroll.first()).take(self.scroll.page());
        queries.trends =
            shown.filter_map(|job| Some((job.name.clone(), headline(job)?.0.to_owned()))).collect();
    }

    fn draw(&self, store: &Store, place: Placement, buffer: &mut Buffer) {
        let listed = store.listed();
        let Some(selected) =
            listed.iter().position(|job| Some(&job.name) == store.selected.as_ref())
        else {
            return draw_without_job(store, place.area, buffer);
        };
        let [table, summary_row] = Layout::vertical([Fill(1), Length(1)]).areas(place.area);
        let range = self.scroll.show(selected, listed.len(), table.height.saturating_sub(1));
        let shown = &listed[range.clone()];
        Table {
            columns: COLUMNS,
            rows: shown.iter().map(|job| row(job, store)).collect(),
            selected: Some(selected - range.start),
            marked: (0..shown.len())
                .filter(|&index| store.marked.contains(&shown[index].name))
                .collect(),
            focused: place.focused,
        }
        .render(table, buffer);

        let mut note = Line::from_iter(filter_note(&store.job_filter));
        if shown.len() < listed.len() {
            note.push_span(Span::styled(format!(" {}/{}", selected + 1, listed.len()), theme::DIM));
        }
        let [left, right] =
            Layout::horizontal([Fill(1), Length(width_of(&note))]).areas(summary_row);
        put(summary(listed[selected], store), left, buffer);
        put(note, right, buffer);
    }
}

fn row(job: &JobView, store: &Store) -> [Line<'static>; COLUMNS.len()] {
    let running = job.state == JobState::Running;
    let broken = job.status.metrics.iter().find(|(_, value)| !value.0.is_finite());
    let shown = match broken {
        Some((name, value)) => Line::styled(format!("{name} {}", value.0), theme::BAD),
        None => cell(headline_text(job)),
    };
    let trend = store.trends.get(&job.name).map(|trend| sparkline(trend)).unwrap_or_default();
    [
        job.name.to_string().into(),
        job.kind.name().into(),
        store.state(job).into(),
        cell((job.step > 0).then(|| format::number(job.step as f64))),
        cell(metric(job, "frames").map(format::number)),
        cell(metric(job, "fps").filter(|_| running).map(format::number)),
        shown,
        Line::styled(trend, theme::ACCENT),
        workers(job),
        cell(job.status.seconds_left.filter(|_| running).map(format::duration)),
        job.status.device.clone().into(),
        cell(job.usage.map(|usage| format!("{:.0}%", usage.cpu_percent))),
        cell(job.usage.map(|usage| format::bytes(usage.memory_bytes))),
        cell(job.usage.and_then(|usage| usage.gpu_memory_bytes).map(format::bytes)),
        saved(job, store),
    ]
}

fn saved(job: &JobView, store: &Store) -> Line<'static> {
    match job.saved_at {
        None if job.state.is_live() && job.kind != Kind::Exec => {
            Line::styled("never", theme::WARNING)
        }
        time => cell(time.map(|time| store.age(time))),
    }
}

fn workers(job: &JobView) -> Line<'static> {
    let all = &job.status.workers;
    let running = all.iter().filter(|worker| worker.state == WorkerState::Running).count();
    match all.len() {
        total if total == 0 || !job.state.is_live() => Line::default(),
        total if running < total => Line::styled(format!("{running}/{total} !"), theme::WARNING),
        total => format!("{running}/{total}").into(),
    }
}

/// Why the job is not running, or else how far it is and where its time goes.
fn summary(job: &JobView, store: &Store) -> Line<'static> {
    let mut line = Line::from("  ");
    if let Some(reason) = &job.reason {
        line.push_span(Span::styled(reason.clone(), store.state(job).style));
    } else if !job.command.is_empty() {
        line.push_span(Span::styled(format::command(&job.command), theme::DIM));
    } else if job.state.is_finished() {
        let took = format::duration(job.status.active_seconds);
        let text = format!(
            "{} {} ago, after {} in {took}",
            job.state,
            store.age(job.since),
            format::counted(job.step as usize, "update")
        );
        line.push_span(Span::styled(text, theme::DIM));
    } else {
        line.extend(progress(job).spans);
        line.push_span(Span::styled(time_shares(job), theme::DIM));
    }
    line
}
