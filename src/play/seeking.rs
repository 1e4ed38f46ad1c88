//! The place in a replay, and the keys that move it.

use std::time::Instant;

use crossterm::event::KeyCode;

use crate::ticker::{GAME_RATE, Ticker};

const LEAP_STEPS: usize = 50;
/// Three seconds, which is enough to see how an episode ends.
const ENDING_STEPS: usize = 30;

pub(crate) struct Playhead {
    pub step: usize,
    first: usize,
    last: usize,
    ticker: Ticker,
}

impl Playhead {
    /// Playing, from `first`.
    pub fn new(first: usize, last: usize) -> Self {
        let mut playhead = Self { step: first, first, last, ticker: Ticker::paused(GAME_RATE) };
        playhead.ticker.resume();
        playhead.load(first, last);
        playhead
    }

    /// Turns to another replay, at the same speed.
    pub fn load(&mut self, first: usize, last: usize) {
        self.first = first;
        self.last = last;
        self.go_to(first);
    }

    pub fn due(&self) -> Option<Instant> {
        self.ticker.due()
    }

    pub fn describe(&self) -> String {
        self.ticker.describe()
    }

    pub fn tick(&mut self) {
        self.ticker.tick();
        self.go_to(self.step + 1);
    }

    pub fn play_ending(&mut self) {
        self.ticker.resume();
        self.go_to(self.last.saturating_sub(ENDING_STEPS));
    }

    /// `floor_starts` are the steps at which the agent arrives on a floor.
    pub fn press(&mut self, key: KeyCode, mut floor_starts: impl Iterator<Item = usize>) {
        let step = self.step;
        let target = match key {
            KeyCode::Right | KeyCode::Char('l' | '.') => step + 1,
            KeyCode::Left | KeyCode::Char('h' | ',') => step.saturating_sub(1),
            KeyCode::Up | KeyCode::Char('k') => step + LEAP_STEPS,
            KeyCode::Down | KeyCode::Char('j') => step.saturating_sub(LEAP_STEPS),
            KeyCode::Home | KeyCode::Char('g') => self.first,
            KeyCode::End | KeyCode::Char('G') => self.last,
            KeyCode::Char('f') => floor_starts.find(|&start| start > step).unwrap_or(step),
            KeyCode::Char('F') => floor_starts.filter(|&start| start < step).last().unwrap_or(0),
            KeyCode::Char('e') => return self.play_ending(),
            _ => {
                self.ticker.press(key);
                if step == self.last && self.ticker.is_running() {
                    self.go_to(self.first);
                }
                return;
            }
        };
        self.ticker.pause();
        self.go_to(target);
    }

    fn go_to(&mut self, step: usize) {
        self.step = step.clamp(self.first, self.last);
        if self.step == self.last {
            self.ticker.pause();
        }
    }
}

/// The index that `[` or `]` leads to among `count` replays.
pub(crate) fn neighbour(index: usize, count: usize, key: char) -> usize {
    (index + if key == ']' { 1 } else { count - 1 }) % count
}
