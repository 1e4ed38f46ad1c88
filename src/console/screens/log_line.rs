//! How one entry of a log looks.

use ratatui::text::{Line, Span};
use towerctl_run::{Episode, Event, EventKind, Level};

use crate::{
    log::{Content, Entry},
    theme,
    world::World,
};

pub fn line(entry: &Entry, world: &World) -> Line<'static> {
    match &entry.content {
        Content::Output(line) => line.clone(),
        Content::Event(event) => event_line(event, world),
        Content::Episode(episode) => episode_line(episode, world),
    }
}

pub fn event_line(event: &Event, world: &World) -> Line<'static> {
    let (word, style) = match event.level() {
        Level::Alert => ("ALERT ", theme::BAD),
        Level::Warning => ("warning ", theme::WARNING),
        Level::Info if event.kind == EventKind::Best => ("", theme::GOOD),
        Level::Info => ("", theme::PLAIN),
    };
    let time = Span::styled(format!("{}  ", world.clock(event.time)), theme::DIM);
    Line::from(vec![time, Span::styled(format!("{word}{}", event.text), style)])
}

fn episode_line(episode: &Episode, world: &World) -> Line<'static> {
    let Episode { time, worker, seed, start_floor, floor, reward, steps, end, .. } = episode;
    let name = |text: &str| Span::styled(text.to_owned(), theme::DIM);
    let line = Line::from(vec![
        name(&format!("{} worker ", world.clock(*time))),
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
