//! The scripted player, whose games are the built-in tower's demonstrations.
//!
//! A small network has to imitate it from pixels, so it is reactive. It steers toward the most
//! wanted thing that the renderer has shown it in this room, and turns on the spot when there is none.

mod aim;
mod crossing;
mod dodging;
mod reflexes;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use self::aim::PlayerMemory;
use self::crossing::{Crossing, cross};
use super::body::Body;
use super::{Tower, upper};
use crate::Action;

/// In degrees. A little over half a turning step, so that it does not weave.
const STRAIGHT_ENOUGH: f32 = 11.0;
/// For anything further to one side, it stops to turn.
const WIDEST_RUNNING_TURN: f32 = 50.0;
/// The chance per step of being knocked off course, for one to three steps.
const KNOCK_CHANCE: f64 = 0.015;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Rotation {
    Left = 1,
    Right = 2,
}

#[derive(Clone, Copy, Debug)]
struct Stride {
    runs: bool,
    turn: Option<Rotation>,
}

impl Stride {
    fn action(self, jumps: bool) -> Action {
        let turn = self.turn.map_or(0, |turn| turn as usize);
        Action::from_policy(6 * usize::from(self.runs) + 2 * turn + usize::from(jumps))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScriptedPlayer {
    random: ChaCha8Rng,
    memory: PlayerMemory,
    /// A search goes on the same way, which holds in a mirrored recording too.
    last_turn: Rotation,
    knock: Rotation,
    knock_steps_left: u8,
}

impl ScriptedPlayer {
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let turn = random_turn(&mut random);
        Self {
            random,
            memory: PlayerMemory::default(),
            last_turn: turn,
            knock: turn,
            knock_steps_left: 0,
        }
    }

    /// Chooses one of a policy's 12 actions. Call it once for each step.
    pub fn act(&mut self, tower: &Tower) -> Action {
        let game = &tower.game;
        self.memory.update(game, &tower.view().visible, &mut self.random);
        let search = Stride { runs: false, turn: Some(self.last_turn) };
        let is_upper = game.number >= upper::FIRST_FLOOR;
        let aim = self.memory.aim(game);
        let crossing = aim.filter(|_| is_upper).and_then(|aim| cross(game, &self.memory, aim));
        let mut stride = match crossing {
            Some(Crossing::HeadFor(point)) => steer(&game.body, point),
            Some(Crossing::Wait(point)) => Stride { runs: false, ..steer(&game.body, point) },
            None => aim.map_or(search, |aim| steer(&game.body, aim)),
        };
        if !reflexes::is_deadly(game) {
            stride = self.knocked(stride);
        }
        stride.runs &= !reflexes::should_wait(game, &self.memory, &mut self.random);
        self.last_turn = stride.turn.unwrap_or(self.last_turn);
        if is_upper && let Some(action) = dodging::dodge(game, &self.memory, aim, stride) {
            return action;
        }
        stride.action(reflexes::should_jump(game, &self.memory, stride, &mut self.random))
    }

    /// Now and then swerves a run, so that the demonstrations show how to get back on course.
    fn knocked(&mut self, stride: Stride) -> Stride {
        if self.knock_steps_left == 0 && stride.runs && self.random.random_bool(KNOCK_CHANCE) {
            self.knock = random_turn(&mut self.random);
            self.knock_steps_left = self.random.random_range(1..=3);
        }
        if self.knock_steps_left == 0 {
            return stride;
        }
        self.knock_steps_left -= 1;
        Stride { runs: true, turn: Some(self.knock) }
    }
}

fn random_turn(random: &mut ChaCha8Rng) -> Rotation {
    if random.random() { Rotation::Left } else { Rotation::Right }
}

fn steer(body: &Body, aim: glam::Vec2) -> Stride {
    let forward = body.heading.direction();
    let toward = aim - body.position;
    let leftward = forward.perp_dot(toward).atan2(forward.dot(toward)).to_degrees();
    let turn = if leftward > 0.0 { Rotation::Left } else { Rotation::Right };
    Stride {
        runs: leftward.abs() < WIDEST_RUNNING_TURN,
        turn: (leftward.abs() > STRAIGHT_ENOUGH).then_some(turn),
    }
}
