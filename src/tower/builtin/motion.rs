//! How props move. All but a chaser follow the floor's clock, so they are the same on every visit.

use glam::{Vec2, Vec3};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Motion {
    /// Back and forth between two places. z is the elevation.
    Shuttle { ends: [Vec3; 2], timetable: Timetable },
    /// From the first place to the second, again and again.
    Flight { ends: [Vec2; 2], period: u32, phase: u32 },
    /// Toward a body in its room, and else back home.
    Chase { home: Vec2 },
    /// A box that slides only along the axes, and where the undo tile returns it to.
    Rails { start: Vec2 },
}

/// In ticks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timetable {
    /// How long it waits at each end.
    pub dwell: [u32; 2],
    pub travel: u32,
    pub phase: u32,
}

/// A shuttle's stop at one of its ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Halt {
    pub end: usize,
    pub ticks_left: u32,
}

impl Motion {
    /// `None` for what does not follow the clock.
    pub fn place(self, ticks: u32) -> Option<Vec3> {
        match self {
            Self::Shuttle { ends: [first, second], timetable } => {
                Some(first + (second - first) * timetable.share(ticks))
            }
            Self::Flight { ends: [from, to], period, phase } => {
                let share = ((ticks + phase) % period) as f32 / period as f32;
                Some((from + (to - from) * share).extend(0.0))
            }
            Self::Chase { .. } | Self::Rails { .. } => None,
        }
    }

    pub fn halt(self, ticks: u32) -> Option<Halt> {
        let Self::Shuttle { timetable, .. } = self else { return None };
        let (end, since) = timetable.leg(ticks);
        (since < timetable.dwell[end])
            .then(|| Halt { end, ticks_left: timetable.dwell[end] - since })
    }
}

impl Timetable {
    pub fn period(self) -> u32 {
        self.dwell[0] + self.dwell[1] + 2 * self.travel
    }

    /// The end that it last arrived at, and the ticks since then.
    fn leg(self, ticks: u32) -> (usize, u32) {
        let time = (ticks + self.phase) % self.period();
        time.checked_sub(self.dwell[0] + self.travel).map_or((0, time), |since| (1, since))
    }

    /// 0 at the first end, and 1 at the second.
    fn share(self, ticks: u32) -> f32 {
        let (end, since) = self.leg(ticks);
        let travelled = since.saturating_sub(self.dwell[end]) as f32 / self.travel as f32;
        if end == 0 { travelled } else { 1.0 - travelled }
    }
}
