//! A job's games, the worst first, and what the selected one's agent sees and thinks.

use ratatui::{
    buffer::Buffer,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    text::{Line, Span},
    widgets::Widget,
};
use towerctl_run::{JobName, LiveFrame, WorkerState, WorkerStatus};
use towerctl_supervisor::{JobAction, JobState};
use towerctl_tower::{Action as GameAction, Frame, Label};

use super::{Pane, Place, Reaction, cell, draw_without_job};
use crate::{
    dialogs::Confirm,
    feeds::{Order, Wants},
    format,
    keys::Action,
    theme,
    widgets::{Column, Picture, Scroll, Table, gauge, placeholder, put, rule},
    world::World,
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
pub struct Workers {
    /// By id. Until the user moves, the cursor is on the worst.
    selected: Option<usize>,
    scroll: Scroll,
    live: Option<(JobName, LiveFrame)>,
}

impl Workers {
    pub fn receive(&mut self, job: JobName, frame: LiveFrame) {
        self.live = Some((job, frame));
    }

    /// The live job's workers with whether each lags, and the index of the one under the cursor.
    fn listed<'a>(&self, world: &'a World) -> (Vec<(&'a WorkerStatus, bool)>, usize) {
        let workers = world
            .job()
            .filter(|job| job.state.is_live())
            .map_or(&[][..], |job| &job.status.workers);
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

    fn draw_live(&self, worker: usize, world: &World, area: Rect, buffer: &mut Buffer) {
        let live = self
            .live
            .as_ref()
            .filter(|(job, live)| Some(job) == world.selected.as_ref() && live.worker == worker);
        let note = live.map(|(_, live)| {
            let old = (world.now.to_utc() - live.time).num_seconds() >= 2;
            let age = if old { format!("{} ago", world.age(live.time)) } else { "live".to_owned() };
            format!("value {} · {age}", format::number(live.value.into()))
        });
        let body =
            rule(Line::styled(format!("worker {worker}"), theme::STRONG), cell(note), area, buffer);
        let Some((live, frame)) =
            live.and_then(|(_, live)| Some((live, Frame::from_bytes(live.pixels.clone())?)))
        else {
            let running = world.job().is_some_and(|job| job.state == JobState::Running);
            let text = if running {
                "Its frame comes with its next step."
            } else {
                "The job is holding. Press . for one update, or r to resume."
            };
            return placeholder(text, body, buffer);
        };

        let width = body.width.saturating_sub(PROBABILITIES_WIDTH).max(body.width / 3);
        let picture = Picture::fit(Rect { width: width.min(Frame::SIDE as u16), ..body });
        Picture(&frame).render(picture, buffer);
        let [_, sees, does] =
            Layout::horizontal([Length(picture.width), Fill(3), Fill(4)]).spacing(2).areas(body);
        let labels = Label::ALL.iter().map(|label| label.name().replace('_', " "));
        probabilities("SEES", labels, &live.labels, sees, buffer);
        let actions =
            (0..GameAction::POLICY_COUNT).map(|output| GameAction::from_policy(output).to_string());
        probabilities("DOES", actions, &live.actions, does, buffer);
    }
}

impl Pane for Workers {
    fn act(&mut self, action: Action, world: &mut World) -> Option<Reaction> {
        let (listed, index) = self.listed(world);
        match action {
            Action::Move(motion) => {
                let index = motion.within(index, listed.len(), self.scroll.page());
                self.selected = Some(listed.get(index)?.0.id);
                Some(Reaction::None)
            }
            Action::RestartWorker => {
                let (WorkerStatus { id, floor, .. }, job) =
                    (listed.get(index)?.0, &world.job()?.name);
                let order = Order::Act(job.clone(), vec![JobAction::RestartWorker { id: *id }]);
                let loss =
                    format!("Its episode, now on floor {floor}, is cut. The others play on.");
                Some(Confirm::new(format!("Restart worker {id} of {job}?"), loss, order).into())
            }
            _ => None,
        }
    }

    fn want(&self, world: &World, wants: &mut Wants) {
        let (listed, index) = self.listed(world);
        wants.frames = world.selected.clone().zip(listed.get(index).map(|(worker, _)| worker.id));
    }

    fn draw(&self, world: &World, place: Place, buffer: &mut Buffer) {
        let Some(job) = world.job() else { return draw_without_job(world, place.area, buffer) };
        let (listed, selected) = self.listed(world);
        let note =
            world.is_silent(job).then(|| format!("as of {} ago", world.age(job.status.heartbeat)));
        let body = rule(place.title("workers".into(), world), cell(note), place.area, buffer);
        if listed.is_empty() {
            return placeholder(
                &format!("{} is playing no games. Press ] for the next job.", job.name),
                body,
                buffer,
            );
        }
        let most = if place.alone { body.height * 2 / 5 + 1 } else { body.height };
        let [table, live] =
            Layout::vertical([Length(most.min(listed.len() as u16 + 1)), Fill(1)]).areas(body);
        let range = self.scroll.show(selected, listed.len(), table.height.saturating_sub(1));
        Table {
            columns: COLUMNS,
            rows: listed[range.clone()]
                .iter()
                .map(|&(worker, lags)| row(worker, lags, job.state))
                .collect(),
            selected: place.focused.then(|| selected - range.start),
            marked: Vec::new(),
            focused: place.focused,
        }
        .render(table, buffer);
        if place.alone {
            self.draw_live(listed[selected].0.id, world, live, buffer);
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

/// In their fixed order, so that the eye can stay on one. With too few rows, the likeliest.
fn probabilities(
    title: &str,
    names: impl Iterator<Item = String>,
    values: &[f32],
    area: Rect,
    buffer: &mut Buffer,
) {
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
        let mut line = Line::from(Span::styled(
            format!("{name:<name_width$} {:>4}", format::percent(share)),
            style,
        ));
        line.extend((gauge_width > 0).then(|| Span::raw(" ")));
        line.extend(gauge(share, gauge_width, theme::ACCENT));
        line
    });
    header.into_iter().chain(lines).zip(area.rows()).for_each(|(line, row)| put(line, row, buffer));
}
