//! A job's games, the worst first, and the selected one's frame and policy outputs.

use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};
use towerctl_run::{JobName, LiveFrame, WorkerState, WorkerStatus};
use towerctl_supervisor::{JobAction, JobState};

use super::{Pane, Placement, Reaction, cell, draw_without_job};
use crate::{
    dialogs::Confirm,
    feeds::{Operation, Queries},
    format,
    keys::Action,
    store::Store,
    theme,
    widgets::{Column, Picture, Scroll, Table, gauge, placeholder, put_lines, rule},
};

const COLUMNS: [Column; 9] = [
    Column::number("ID", 0),
    Column::text("STATE", 1),
    Column::number("PID", 8),
    Column::number("SEED", 6),
    Column::number("FLOOR", 2),
    Column::number("STEPS/S", 3),
    Column::number("LAST STEP", 4),
    Column::number("MEM", 7),
    Column::number("RESTARTS", 5),
];

/// A worker whose last step is this much older than the others' is falling behind.
const LAG_SECONDS: f64 = 5.0;
/// What the labels and the actions need beside the frame, with short gauges.
const PROBABILITIES_WIDTH: u16 = 54;

#[derive(Default)]
pub struct WorkersPane {
    /// By id. Until the user moves, the cursor is on the worst.
    selected: Option<usize>,
    scroll: Scroll,
    live: Option<(JobName, LiveFrame)>,
}

impl WorkersPane {
    pub fn receive(&mut self, job: JobName, frame: LiveFrame) {
        self.live = Some((job, frame));
    }

    /// The live job's workers with whether each lags, and the index of the one under the cursor.
    fn listed<'a>(&self, store: &'a Store) -> (Vec<(&'a WorkerStatus, bool)>, usize) {
        let live = store.job().filter(|job| job.state.is_live());
        let workers = live.map_or(&[][..], |job| &job.status.workers);
        let freshest =
            workers.iter().map(|worker| worker.seconds_since_step).fold(f64::MAX, f64::min);
        let lags = |worker: &WorkerStatus| worker.seconds_since_step > freshest + LAG_SECONDS;
        let mut listed: Vec<_> = workers.iter().map(|worker| (worker, lags(worker))).collect();
        listed.sort_by_key(|&(worker, lags)| {
            (worker.state, !lags, std::cmp::Reverse(worker.restarts), worker.id)
        });
        let index = listed.iter().position(|(worker, _)| Some(worker.id) == self.selected);
        (listed, index.unwrap_or(0))
    }

    fn draw_live(&self, worker: usize, store: &Store, area: Rect, buffer: &mut Buffer) {
        let live = self
            .live
            .as_ref()
            .filter(|(job, live)| Some(job) == store.selected.as_ref() && live.worker == worker);
        let note = live.map(|(_, live)| {
            let old = (store.now.to_utc() - live.time).num_seconds() >= 2;
            let age = if old { format!("{} ago", store.age(live.time)) } else { "live".to_owned() };
            format!("value {} · {age}", format::number(live.value.into()))
        });
        let body =
            rule(Line::styled(format!("worker {worker}"), theme::STRONG), cell(note), area, buffer);
        let Some((live, picture)) =
            live.and_then(|(_, live)| Some((live, Picture::new(&live.pixels, live.size)?)))
        else {
            let running = store.job().is_some_and(|job| job.state == JobState::Running);
            let text = if running {
                "Its frame comes with its next step."
            } else {
                "The job is holding. Press . for one update, or r to resume."
            };
            return placeholder(text, body, buffer);
        };

        let width = body.width.saturating_sub(PROBABILITIES_WIDTH).max(body.width / 3);
        let room = Rect { width, ..body };
        picture.render(room, buffer);
        let drawn = picture.fit(room);
        let [_, sees, does] =
            Layout::horizontal([Length(drawn.width), Fill(3), Fill(4)]).spacing(2).areas(body);
        probabilities("SEES", &live.label_names, &live.labels, sees, buffer);
        probabilities("DOES", &live.action_names, &live.actions, does, buffer);
    }
}

impl Pane for WorkersPane {
    fn act(&mut self, action: Action, store: &mut Store) -> Option<Reaction> {
        let (listed, index) = self.listed(store);
        match action {
            Action::Move(motion) => {
                let index = motion.within(index, listed.len(), self.scroll.page());
                self.selected = Some(listed.get(index)?.0.id);
                Some(Reaction::None)
            }
            Action::RestartWorker => {
                let WorkerStatus { id, floor, .. } = listed.get(index)?.0;
                let job = &store.job()?.name;
                let operation =
                    Operation::Act(vec![job.clone()], JobAction::RestartWorker { id: *id });
                let loss =
                    format!("Its episode, now on floor {floor}, is cut. The others play on.");
                Some(Confirm::new(format!("Restart worker {id} of {job}?"), loss, operation).into())
            }
            _ => None,
        }
    }

    fn add_queries(&self, store: &Store, queries: &mut Queries) {
        let (listed, index) = self.listed(store);
        queries.frames = store.selected.clone().zip(listed.get(index).map(|(worker, _)| worker.id));
    }

    fn draw(&self, store: &Store, place: Placement, buffer: &mut Buffer) {
        let Some(job) = store.job() else { return draw_without_job(store, place.area, buffer) };
        let (listed, selected) = self.listed(store);
        let note =
            store.is_silent(job).then(|| format!("as of {} ago", store.age(job.status.heartbeat)));
        let body = rule(place.title("workers".into(), store), cell(note), place.area, buffer);
        if listed.is_empty() {
            let text = format!("{} is playing no games. Press ] for the next job.", job.name);
            return placeholder(&text, body, buffer);
        }
        let most = if place.alone { body.height * 2 / 5 + 1 } else { body.height };
        let [table, live] =
            Layout::vertical([Length(most.min(listed.len() as u16 + 1)), Fill(1)]).areas(body);
        let range = self.scroll.show(selected, listed.len(), table.height.saturating_sub(1));
        let shown = &listed[range.clone()];
        Table {
            columns: COLUMNS,
            rows: shown.iter().map(|&(worker, lags)| row(worker, lags, job.state)).collect(),
            selected: place.focused.then(|| selected - range.start),
            marked: Vec::new(),
            focused: place.focused,
        }
        .render(table, buffer);
        if place.alone {
            self.draw_live(listed[selected].0.id, store, live, buffer);
        }
    }
}

fn row(worker: &WorkerStatus, lags: bool, job: JobState) -> [Line<'static>; COLUMNS.len()] {
    let state = match worker.state {
        WorkerState::Running if lags => Line::styled("silent", theme::BAD),
        WorkerState::Running if job == JobState::Paused => Line::styled("paused", theme::WARNING),
        WorkerState::Running => Line::styled("running", theme::GOOD),
        other => Line::styled(other.to_string(), theme::WARNING),
    };
    [
        worker.id.to_string().into(),
        state,
        cell(worker.pid),
        worker.seed.to_string().into(),
        worker.floor.to_string().into(),
        format::number(worker.steps_per_second).into(),
        format::duration(worker.seconds_since_step).into(),
        cell(worker.memory_bytes.map(format::bytes)),
        worker.restarts.to_string().into(),
    ]
}

/// In their fixed order, so that rows do not jump. With too few rows, the likeliest.
fn probabilities(title: &str, names: &[String], values: &[f32], area: Rect, buffer: &mut Buffer) {
    // Those that the frame does not name are numbered.
    let names = (0..).map(|index| names.get(index).cloned().unwrap_or_else(|| index.to_string()));
    let mut rows: Vec<_> = names.zip(values.iter().map(|&value| f64::from(value))).collect();
    let name_width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    while rows.len() >= area.height.into()
        && let Some(least) =
            (0..rows.len()).min_by(|&left, &right| rows[left].1.total_cmp(&rows[right].1))
    {
        rows.remove(least);
    }
    let gauge_width = area.width.saturating_sub(name_width as u16 + 6).min(24);
    let header = (!rows.is_empty()).then(|| Line::styled(title, theme::DIM));
    let lines = rows.into_iter().map(|(name, share)| {
        let style = if share >= 0.5 { theme::STRONG } else { theme::PLAIN };
        let text = format!("{name:<name_width$} {:>4}", format::percent(share));
        let mut line = Line::from(Span::styled(text, style));
        line.extend((gauge_width > 0).then(|| Span::raw(" ")));
        line.extend(gauge(share, gauge_width, theme::ACCENT));
        line
    });
    put_lines(header.into_iter().chain(lines), area, buffer);
}
