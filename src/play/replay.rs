//! Stepping through recordings.

use crossterm::event::KeyCode;
use ratatui::text::Line;
use towerctl_tower::Frame;
use towerctl_tower::data::Recording;

use crate::page::{Keys, Page, field, title};
use crate::screen::{Input, PlayTerminal};
use crate::ticker::{GAME_RATE, Ticker};

const LEAP_STEPS: usize = 50;
const KEYS: Keys = &[("Space", "play or pause"), ("← →", "step"), ("+ -", "speed"), ("q", "quit")];
const MORE_KEYS: Keys =
    &[("↑ ↓", "50 steps"), ("f", "next floor"), ("g G", "start, end"), ("[ ]", "other recordings")];

/// Shows `recordings[index]`, and the others on request.
pub fn replay(screen: &mut PlayTerminal, recordings: &[Recording], mut index: usize) {
    let mut ticker = Ticker::paused(GAME_RATE);
    ticker.resume();
    let mut step = 0;
    loop {
        let recording = &recordings[index];
        let last = recording.actions.len();
        if step == last {
            ticker.pause();
        }
        let mut panel = vec![title("Replay", ticker.describe()), Line::default()];
        panel.push(field("take", format!("{} of {}", index + 1, recordings.len())));
        draw(screen, recording, step, panel);
        match screen.input(ticker.due()) {
            Input::Quit => return,
            Input::Deadline => {
                ticker.tick();
                step += 1;
            }
            Input::Press(KeyCode::Char(key @ ('[' | ']'))) => {
                let by = if key == ']' { 1 } else { recordings.len() - 1 };
                index = (index + by) % recordings.len();
                step = 0;
            }
            Input::Press(key) => match seek(recording, step, key) {
                Some(target) => {
                    ticker.pause();
                    step = target.min(last);
                }
                None => {
                    ticker.press(key);
                    if step == last && ticker.is_running() {
                        step = 0;
                    }
                }
            },
            _ => {}
        }
    }
}

fn seek(recording: &Recording, step: usize, key: KeyCode) -> Option<usize> {
    Some(match key {
        KeyCode::Right | KeyCode::Char('l' | '.') => step + 1,
        KeyCode::Left | KeyCode::Char('h' | ',') => step.saturating_sub(1),
        KeyCode::Up | KeyCode::Char('k') => step + LEAP_STEPS,
        KeyCode::Down | KeyCode::Char('j') => step.saturating_sub(LEAP_STEPS),
        KeyCode::Home | KeyCode::Char('g') => 0,
        KeyCode::End | KeyCode::Char('G') => usize::MAX,
        KeyCode::Char('f') => recording.floor_starts().find(|&start| start > step).unwrap_or(step),
        _ => return None,
    })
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
    screen.draw(&Page { frame: &frame, panel, keys: KEYS });
}
