//! Stepping through recordings.

use crossterm::event::KeyCode;
use ratatui::text::Line;
use towerctl_tower::Frame;
use towerctl_tower::data::Recording;

use crate::page::{Keys, Page, field, title};
use crate::screen::{Input, PlayTerminal};
use crate::seeking::{Playhead, neighbour};

const KEYS: Keys = &[("Space", "play or pause"), ("← →", "step"), ("+ -", "speed"), ("q", "quit")];
const MORE_KEYS: Keys = &[
    ("↑ ↓", "50 steps"),
    ("f F", "next floor, previous"),
    ("g G", "start, end"),
    ("[ ]", "other recordings"),
];

/// Shows `recordings[index]`, and the others on request.
pub fn replay(screen: &mut PlayTerminal, recordings: &[Recording], mut index: usize) {
    let mut playhead = Playhead::new(0, recordings[index].actions.len());
    loop {
        let recording = &recordings[index];
        let mut panel = vec![title("Replay", playhead.describe()), Line::default()];
        panel.push(field("take", format!("{} of {}", index + 1, recordings.len())));
        draw(screen, recording, playhead.step, panel);
        match screen.input(playhead.due()) {
            Input::Quit => return,
            Input::Deadline => playhead.tick(),
            Input::Press(KeyCode::Char(key @ ('[' | ']'))) => {
                index = neighbour(index, recordings.len(), key);
                playhead.load(0, recordings[index].actions.len());
            }
            Input::Press(key) => playhead.press(key, recording.floor_starts()),
            _ => {}
        }
    }
}

fn draw(
    screen: &mut PlayTerminal,
    recording: &Recording,
    step: usize,
    mut panel: Vec<Line<'static>>,
) {
    let reward = recording.rewards[..step].iter().fold(0.0, |total, reward| total + reward);
    let floor = recording.floor_at(step);
    panel.extend([
        field("seed", format!("{} ({} split)", recording.seed, recording.split())),
        field("uid", recording.uid),
        field("game", &recording.version),
        field("step", format!("{step} of {}", recording.actions.len())),
        field("floor", format!("{floor} (ends on {})", recording.final_floor())),
        field("reward", format!("{reward:.1}")),
        field("action", recording.actions.get(step).map_or("none".into(), ToString::to_string)),
        Line::default(),
    ]);
    panel.extend(MORE_KEYS.iter().map(|&(key, effect)| field(key, effect)));
    let frame = recording.frame(step).unwrap_or_else(|cause| {
        let problem = format!("{step}.png is broken: {}", cause.root_cause());
        panel.extend([Line::default(), problem.into()]);
        Frame::black()
    });
    screen.draw(&Page::new(&frame, panel, KEYS));
}
