//! The clock that steps a game or a recording.

use std::time::{Duration, Instant};

use crossterm::event::KeyCode;

/// Steps per second of game time.
pub const GAME_RATE: f64 = 10.0;
const SLOWEST_RATE: f64 = GAME_RATE / 8.0;
const FASTEST_RATE: f64 = GAME_RATE * 8.0;

pub(crate) struct Ticker {
    rate: f64,
    /// `None` while paused.
    due: Option<Instant>,
}

impl Ticker {
    pub fn paused(rate: f64) -> Self {
        Self { rate, due: None }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn is_running(&self) -> bool {
        self.due.is_some()
    }

    pub fn resume(&mut self) {
        self.due.get_or_insert_with(Instant::now);
    }

    pub fn pause(&mut self) {
        self.due = None;
    }

    /// Steps that a slow link has delayed are not made up for in a rush.
    pub fn tick(&mut self) {
        let interval = Duration::from_secs_f64(self.rate.recip());
        self.due = self.due.map(|due| (due + interval).max(Instant::now() + interval / 2));
    }

    /// The keys that `replay` and `watch` share.
    pub fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(' ' | 'p') if self.is_running() => self.pause(),
            KeyCode::Char(' ' | 'p') => self.resume(),
            KeyCode::Char('+' | '=') => self.rate = (self.rate * 2.0).min(FASTEST_RATE),
            KeyCode::Char('-') => self.rate = (self.rate / 2.0).max(SLOWEST_RATE),
            _ => {}
        }
    }

    pub fn describe(&self) -> String {
        let state = if self.is_running() { "playing" } else { "paused" };
        format!("{state} {}×", self.rate / GAME_RATE)
    }
}
