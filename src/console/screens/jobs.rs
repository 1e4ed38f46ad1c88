//! The table of jobs: is it alive, is it learning, is the work safe?

use ratatui::{
    buffer::Buffer,
    layout::{
        Constraint::{Fill, Length},
        Layout,
    },
    text::{Line, Span},
    widgets::Widget,
};
use towerctl_run::{Kind, WorkerState};
use towerctl_supervisor::{JobState, JobView};

use super::{Pane, Place, Reaction, cell, draw_without_job, filter_note};
use crate::{
    dialogs::{Prompt, Sheet},
    feeds::Wants,
    format,
    keys::Action,
    log::Filter,
    theme,
    widgets::{Column, Scroll, Table, gauge, put, sparkline, width_of},
    world::{World, headline, metric},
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
pub struct Jobs {
    scroll: Scroll,
}

impl Pane for Jobs {
    fn act(&mut self, action: Action, world: &mut World) -> Option<Reaction> {
        match action {
            Action::Move(motion) => {
                world.select(|index, count| motion.within(index, count, self.scroll.page()));
            }
            Action::Enter => return Some(Sheet::job(&world.job()?.name).into()),
            Action::Filter => {
                return Some(Prompt::filter(&world.job_filter, "name, kind or state").into());
            }
            Action::ShowArchived => world.show_archived ^= true,
            Action::Back if world.job_filter.is_empty() => world.marked.clear(),
            Action::Back => world.job_filter = Filter::default(),
            _ => return None,
        }
        world.keep_selection_listed();
        Some(Reaction::None)
    }

    fn enter(&mut self, world: &mut World) {
        world.keep_selection_listed();
    }

    fn accept(&mut self, _: Action, text: &str, world: &mut World) -> Result<(), String> {
        world.job_filter = Filter::parse(text, &[])?;
        world.keep_selection_listed();
        Ok(())
    }

    fn want(&self, world: &World, wants: &mut Wants) {
        let shown = world.listed().into_iter().skip(self.scroll.first()).take(self.scroll.page());
        wants.trends =
            shown.filter_map(|job| Some((job.name.clone(), headline(job)?.0.to_owned()))).collect();
    }

    fn draw(&self, world: &World, place: Place, buffer: &mut Buffer) {
        let listed = world.listed();
        let Some(selected) =
            listed.iter().position(|job| Some(&job.name) == world.selected.as_ref())
        else {
            return draw_without_job(world, place.area, buffer);
        };
        let [table, summary_row] = Layout::vertical([Fill(1), Length(1)]).areas(place.area);
        let range = self.scroll.show(selected, listed.len(), table.height.saturating_sub(1));
        let shown = &listed[range.clone()];
        Table {
            columns: COLUMNS,
            rows: shown.iter().map(|job| row(job, world)).collect(),
            selected: Some(selected - range.start),
            marked: (0..shown.len())
                .filter(|&index| world.marked.contains(&shown[index].name))
                .collect(),
            focused: place.focused,
        }
        .render(table, buffer);

        let mut note = Line::from_iter(filter_note(&world.job_filter));
        if shown.len() < listed.len() {
            note.push_span(Span::styled(format!(" {}/{}", selected + 1, listed.len()), theme::DIM));
        }
        let [left, right] =
            Layout::horizontal([Fill(1), Length(width_of(&note))]).areas(summary_row);
        put(summary(listed[selected], world), left, buffer);
        put(note, right, buffer);
    }
}

fn row(job: &JobView, world: &World) -> [Line<'static>; COLUMNS.len()] {
    let running = job.state == JobState::Running;
    let broken = job.status.metrics.iter().find(|(_, value)| !value.0.is_finite());
    let shown = match broken {
        Some((name, value)) => Line::styled(format!("{name} {}", value.0), theme::BAD),
        None => {
            cell(headline(job).map(|(name, value)| format!("{name} {}", format::number(value))))
        }
    };
    let trend = world.trends.get(&job.name).map(|trend| sparkline(trend)).unwrap_or_default();
    [
        job.name.to_string().into(),
        job.kind.name().into(),
        world.state(job).into(),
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
        saved(job, world),
    ]
}

fn saved(job: &JobView, world: &World) -> Line<'static> {
    match job.saved_at {
        None if job.state.is_live() && job.kind != Kind::Exec => {
            Line::styled("never", theme::WARNING)
        }
        time => cell(time.map(|time| world.age(time))),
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
fn summary(job: &JobView, world: &World) -> Line<'static> {
    let mut line = Line::from("  ");
    if let Some(reason) = &job.reason {
        line.push_span(Span::styled(reason.clone(), world.state(job).style));
    } else if !job.command.is_empty() {
        line.push_span(Span::styled(format::command(&job.command), theme::DIM));
    } else if job.state.is_finished() {
        let took = format::duration(job.status.active_seconds);
        let text = format!(
            "{} {} ago, after {} in {took}",
            job.state,
            world.age(job.since),
            format::counted(job.step as usize, "update")
        );
        line.push_span(Span::styled(text, theme::DIM));
    } else {
        line.extend(progress(job).spans);
        line.push_span(Span::styled(time_shares(job), theme::DIM));
    }
    line
}

/// A gauge and the time left, where the job has a stop rule to measure them by.
pub fn progress(job: &JobView) -> Line<'static> {
    let Some(share) = job.status.progress.filter(|share| share.is_finite()) else {
        return Line::default();
    };
    let left = job.status.seconds_left.filter(|_| job.state == JobState::Running);
    let left = left.map(|seconds| format!(", {} left", format::duration(seconds)));
    let mut line = Line::from_iter(gauge(share, 10, theme::ACCENT));
    line.push_span(format!(" {}{}  ", format::percent(share), left.unwrap_or_default()));
    line
}

/// The largest first, as in `game 78%  learning 16%`.
pub fn time_shares(job: &JobView) -> String {
    let mut shares: Vec<_> =
        job.status.time_shares.iter().filter(|(_, share)| **share >= 0.005).collect();
    shares.sort_by(|left, right| right.1.total_cmp(left.1));
    format::joined(
        shares.iter().map(|(name, share)| format!("{name} {}", format::percent(**share))),
        "  ",
    )
}
