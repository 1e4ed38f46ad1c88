//! The lines that both screens and dialogs show: a log's entries, and a job's progress.

use ratatui::text::{Line, Span};
use towerctl_run::{Episode, Event, EventKind, Level};
use towerctl_supervisor::{JobState, JobView};

use crate::{
    format,
    log::{Content, Entry},
    store::Store,
    theme,
    widgets::gauge,
};

pub fn entry_line(entry: &Entry, store: &Store) -> Line<'static> {
    match &entry.content {
        Content::Output(line) => line.clone(),
        Content::Event(event) => event_line(event, store),
        Content::Episode(episode) => episode_line(episode, store),
    }
}

pub fn event_line(event: &Event, store: &Store) -> Line<'static> {
    let (word, style) = match event.level() {
        Level::Alert => ("ALERT ", theme::BAD),
        Level::Warning => ("warning ", theme::WARNING),
        Level::Info if event.kind == EventKind::Best => ("", theme::GOOD),
        Level::Info => ("", theme::PLAIN),
    };
    let time = Span::styled(format!("{}  ", store.clock(event.time)), theme::DIM);
    Line::from(vec![time, Span::styled(format!("{word}{}", event.text), style)])
}

fn episode_line(episode: &Episode, store: &Store) -> Line<'static> {
    let Episode { time, worker, seed, start_floor, floor, reward, steps, end, .. } = episode;
    let name = |text: &str| Span::styled(text.to_owned(), theme::DIM);
    let line = Line::from(vec![
        name(&format!("{} worker ", store.clock(*time))),
        format!("{worker:<2}").into(),
        name(" seed "),
        format!("{seed:<5}").into(),
        name(" floor "),
        format!("{start_floor:>2}→").into(),
        Span::styled(format!("{floor:<2}"), theme::STRONG),
        name(" reward "),
        format!("{reward:>4.1} {steps:>5}").into(),
        name(" steps "),
        end.clone().into(),
    ]);
    if episode.is_cut() { line.style(theme::DIM) } else { line }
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
