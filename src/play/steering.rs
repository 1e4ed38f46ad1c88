//! Turning keys into actions, on terminals that report key releases and on those that do not.
//!
//! Without releases, a held key repeats only after a delay, and stops repeating when another is
//! pressed. So running is latched, and each press or repeat of a turn key turns for one step.

use crossterm::event::KeyCode;
use towerctl_tower::Action;

use crate::page::Keys;

/// At 18 degrees a step.
const QUARTER_TURN_STEPS: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyMode {
    Held,
    Latched,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TurnDirection {
    Left = 1,
    Right = 2,
}

#[derive(Clone, Copy, Default)]
struct Controls {
    runs: bool,
    turn: Option<TurnDirection>,
    jumps: bool,
}

pub(crate) struct Steering {
    mode: KeyMode,
    /// Lasts from step to step.
    held: Controls,
    /// Since the last step, so that a tap between two steps still counts.
    tapped: Controls,
    quarter_turn: Option<(TurnDirection, u8)>,
}

impl Steering {
    pub fn new(mode: KeyMode) -> Self {
        Self { mode, held: Controls::default(), tapped: Controls::default(), quarter_turn: None }
    }

    pub fn keys(&self) -> Keys {
        match self.mode {
            KeyMode::Held => &[
                ("↑", "hold to run"),
                ("← →", "hold to turn"),
                ("a d", "quarter turn"),
                ("Space", "jump"),
            ],
            KeyMode::Latched => &[
                ("↑", "start running"),
                ("↓", "stop"),
                ("← →", "turn, tap or hold"),
                ("a d", "quarter turn"),
                ("Space", "jump"),
            ],
        }
    }

    /// Whether the key is one that steers.
    pub fn press(&mut self, key: KeyCode) -> bool {
        match key {
            KeyCode::Up => {
                self.tapped.runs = true;
                self.held.runs = true;
            }
            KeyCode::Down => self.release_all(),
            KeyCode::Left => self.tapped.turn = Some(TurnDirection::Left),
            KeyCode::Right => self.tapped.turn = Some(TurnDirection::Right),
            KeyCode::Char(' ') => self.tapped.jumps = true,
            KeyCode::Char('a') => {
                self.quarter_turn = Some((TurnDirection::Left, QUARTER_TURN_STEPS));
            }
            KeyCode::Char('d') => {
                self.quarter_turn = Some((TurnDirection::Right, QUARTER_TURN_STEPS));
            }
            _ => return false,
        }
        if self.mode == KeyMode::Held {
            match key {
                KeyCode::Left | KeyCode::Right => self.held.turn = self.tapped.turn,
                KeyCode::Char(' ') => self.held.jumps = true,
                _ => {}
            }
        }
        true
    }

    pub fn release(&mut self, key: KeyCode) {
        match (key, self.held.turn) {
            (KeyCode::Up, _) => self.held.runs = false,
            (KeyCode::Left, Some(TurnDirection::Left))
            | (KeyCode::Right, Some(TurnDirection::Right)) => {
                self.held.turn = None;
            }
            (KeyCode::Char(' '), _) => self.held.jumps = false,
            _ => {}
        }
    }

    pub fn release_all(&mut self) {
        *self = Self::new(self.mode);
    }

    /// The next step's action, which is always one of a policy's 12.
    pub fn next_action(&mut self) -> Action {
        let held = self.held;
        let tapped = std::mem::take(&mut self.tapped);
        let by_hand = tapped.turn.or(held.turn);
        let quarter_turn = self.quarter_turn.filter(|&(_, steps)| steps > 0 && by_hand.is_none());
        self.quarter_turn = quarter_turn.map(|(turn, steps)| (turn, steps - 1));
        let turn = by_hand.or(quarter_turn.map(|(turn, _)| turn)).map_or(0, |turn| turn as usize);
        let runs = held.runs || tapped.runs;
        let jumps = held.jumps || tapped.jumps;
        Action::from_policy(6 * usize::from(runs) + 2 * turn + usize::from(jumps))
    }
}

#[cfg(test)]
mod tests {
    use KeyCode::{Char, Down, Left, Right, Up};

    use super::*;

    fn after(steering: &mut Steering, presses: &[KeyCode], steps: usize) -> String {
        assert!(presses.iter().all(|&key| steering.press(key)));
        (0..steps).map(|_| steering.next_action().to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn without_releases_running_lasts_and_turns_do_not_pile_up() {
        let steering = &mut Steering::new(KeyMode::Latched);
        assert_eq!(after(steering, &[Up], 2), "forward forward");
        assert_eq!(after(steering, &[Left, Left, Left, Char(' ')], 2), "forward+left+jump forward");
        assert_eq!(after(steering, &[Down, Char('d')], 6), "right right right right right wait");
        assert_eq!(after(steering, &[Char('d'), Left], 2), "left wait");
    }

    #[test]
    fn with_releases_a_key_acts_while_held_and_a_short_tap_acts_once() {
        let steering = &mut Steering::new(KeyMode::Held);
        assert_eq!(after(steering, &[Up, Left, Right], 2), "forward+right forward+right");
        steering.release(Left);
        steering.release(Up);
        assert_eq!(after(steering, &[], 1), "right");
        steering.release(Right);
        steering.press(Char(' '));
        steering.release(Char(' '));
        assert_eq!(after(steering, &[], 2), "jump wait");
    }
}
