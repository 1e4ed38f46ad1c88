//! The table of jobs: the state, progress and last checkpoint of each.

use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};
use towerctl_curves::Interval;
use towerctl_kinds::Kind;
use towerctl_run::{JobName, WorkerState, settings::Assignment};
use towerctl_supervisor::{JobState, JobView};

use super::{Pane, Placement, Reaction, cell, draw_without_job, filter_note};
use crate::{
    describe::{progress, time_shares},
    dialogs::{Pager, Prompt},
    feeds::Queries,
    format,
    keys::Action,
    log::Filter,
    rows::{Row, names},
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
                store.select_row(|index, count| motion.within(index, count, self.scroll.page()));
            }
            Action::Enter => {
                let rows = store.rows();
                let Row::Group(group, _) = rows[store.cursor_in(&rows)?] else {
                    return Some(Pager::job(&store.job()?.name).into());
                };
                let group = group.clone();
                if !store.open_groups.remove(&group) {
                    store.open_groups.insert(group);
                }
                store.stands_for_group = store.selected.clone();
            }
            Action::Mark => store.toggle_marks(names(&store.jobs_at_cursor())),
            Action::MarkAll => store.toggle_marks(names(&store.listed())),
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
        let rows = store.rows().into_iter().skip(self.scroll.first()).take(self.scroll.page());
        let shown = rows.filter_map(|row| match row {
            Row::Job(job) | Row::Member(job) => Some(job),
            Row::Group(..) => None,
        });
        queries.trends =
            shown.filter_map(|job| Some((job.name.clone(), headline(job)?.0.to_owned()))).collect();
    }

    fn draw(&self, store: &Store, place: Placement, buffer: &mut Buffer) {
        let listed = store.rows();
        let Some(selected) = store.cursor_in(&listed) else {
            return draw_without_job(store, place.area, buffer);
        };
        let [table, summary_row] = Layout::vertical([Fill(1), Length(1)]).areas(place.area);
        let range = self.scroll.show(selected, listed.len(), table.height.saturating_sub(1));
        let shown = &listed[range.clone()];
        Table {
            columns: COLUMNS,
            rows: shown.iter().map(|row| cells(row, store)).collect(),
            selected: Some(selected - range.start),
            marked: (0..shown.len())
                .filter(|&index| store.are_marked(shown[index].jobs()))
                .collect(),
            focused: place.focused,
        }
        .render(table, buffer);

        let mut note = Line::from_iter(filter_note(&store.job_filter));
        if store.marked.len() > 1 {
            note.push_span(Span::styled(format!(" {} marked", store.marked.len()), theme::KEY));
        }
        if shown.len() < listed.len() {
            note.push_span(Span::styled(format!(" {}/{}", selected + 1, listed.len()), theme::DIM));
        }
        let [left, right] =
            Layout::horizontal([Fill(1), Length(width_of(&note))]).areas(summary_row);
        let summary = match &listed[selected] {
            Row::Job(job) | Row::Member(job) => summary(job, store),
            Row::Group(name, jobs) => group_summary(jobs, store.open_groups.contains(*name)),
        };
        put(summary, left, buffer);
        put(note, right, buffer);
    }
}

type Cells = [Line<'static>; COLUMNS.len()];

fn cells(row: &Row, store: &Store) -> Cells {
    match row {
        Row::Job(job) => job_cells(job.name.to_string(), job, store),
        Row::Member(job) => job_cells(format!("  {}", job.name), job, store),
        Row::Group(name, jobs) => group_cells(name, jobs, store),
    }
}

fn group_cells(name: &JobName, jobs: &[&JobView], store: &Store) -> Cells {
    let sign = if store.open_groups.contains(name) { '-' } else { '+' };
    let (state, count) = state_counts(jobs)[0];
    let example = jobs.iter().find(|job| job.state == state);
    let style = example.map(|job| store.state(job).style).unwrap_or_default();
    let range = jobs.iter().find_map(|job| headline(job)).and_then(|(name, _)| {
        let Interval { low, high } =
            Interval::around(jobs.iter().filter_map(|job| metric(job, name)))?;
        Some(format!("{name} {} to {}", format::number(low), format::number(high)))
    });
    COLUMNS.map(|column| match column.title() {
        "JOB" => Line::styled(format!("{sign} {name}"), theme::STRONG),
        "KIND" => jobs[0].kind.name().into(),
        "STATE" => Line::styled(format!("{count}/{} {state}", jobs.len()), style),
        "METRIC" => cell(range.as_ref()),
        _ => Line::default(),
    })
}

/// The states that most need a look come first.
fn state_counts(jobs: &[&JobView]) -> Vec<(JobState, usize)> {
    use JobState::*;
    let count = |state| (state, jobs.iter().filter(|job| job.state == state).count());
    let counts = [Failed, Running, Pausing, Paused, Parked, Queued, Stopped, Done].map(count);
    counts.into_iter().filter(|&(_, count)| count > 0).collect()
}

fn group_summary(jobs: &[&JobView], is_open: bool) -> Line<'static> {
    let states = state_counts(jobs).into_iter().map(|(state, count)| format!("{count} {state}"));
    let swept = jobs[0].group.iter().flat_map(|group| &group.values).map(|value| &value.key);
    let over = Some(format::joined(swept, " and ")).filter(|keys| !keys.is_empty());
    let over = over.map(|keys| format!(" over {keys}")).unwrap_or_default();
    let states = format::joined(states, ", ");
    let advice = if is_open { "" } else { ". Enter lists them" };
    Line::styled(format!("  {} jobs{over}: {states}{advice}", jobs.len()), theme::DIM)
}

fn job_cells(name: String, job: &JobView, store: &Store) -> Cells {
    let running = job.state == JobState::Running;
    let broken = job.status.metrics.iter().find(|(_, value)| !value.0.is_finite());
    let shown = match broken {
        Some((name, value)) => Line::styled(format!("{name} {}", value.0), theme::BAD),
        None => cell(headline_text(job)),
    };
    let trend = store.trends.get(&job.name).map(|trend| sparkline(trend)).unwrap_or_default();
    [
        name.into(),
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
    let swept = job.group.iter().flat_map(|group| &group.values);
    line.extend(swept.map(|Assignment { key, value }| Span::raw(format!("{key}={value} "))));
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
