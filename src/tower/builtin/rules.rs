//! The state of a game, and the rules that score it and end it.

use serde::{Deserialize, Serialize};

use super::body::{self, Body};
use super::floor::{DOOR_HALF_WIDTH, DoorState, Floor, Prop, PropKind, Wall};
use super::motion::Motion;
use super::render::Appearance;
use super::{MAX_FLOORS, TowerOptions, plan};
use crate::{Action, End};

pub const TICKS_PER_STEP: u32 = 5;
const START_TIME: i32 = 3000;
const FLOOR_TIME: i32 = 1000;
const ORB_TIME: i32 = 500;
/// For a key or a door, when rewards are dense.
const SMALL_REWARD: f32 = 0.1;
/// From the middle of a door to a body that it opens for.
const DOOR_REACH: f32 = 2.6;
const PICKUP_REACH: f32 = 1.3;
const EXIT_REACH: f32 = body::RADIUS + 0.3;
/// A one-way door shuts once the body is this far past it, with the camera.
const SHUTTING_DISTANCE: f32 = 3.6;
const FATAL_HEIGHT: f32 = -3.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Game {
    seed: u32,
    pub options: TowerOptions,
    /// The floor that the body is on, or the number of floors once the last is cleared.
    pub number: u32,
    pub floor: Floor,
    pub look: Appearance,
    pub body: Body,
    pub keys: u8,
    pub time_left: i32,
    pub end: Option<End>,
}

impl Game {
    pub fn new(seed: u32, start_floor: u32, mut options: TowerOptions) -> Self {
        options.total_floors = options.total_floors.clamp(1, MAX_FLOORS);
        let number = start_floor.min(options.total_floors - 1);
        let mut random = plan::floor_generator(seed, number);
        let floor = plan::generate(number, &mut random);
        let look = Appearance::draw(number, options.visuals, &mut random);
        let body = Body::spawn(&floor);
        Self { seed, options, number, floor, look, body, keys: 0, time_left: START_TIME, end: None }
    }

    /// Plays one step and returns its reward.
    pub fn advance(&mut self, action: Action) -> f32 {
        if self.end.is_some() {
            return 0.0;
        }
        self.body.turn_and_jump(action);
        for _ in 0..TICKS_PER_STEP {
            self.body.tick(action, &mut self.floor);
            self.end = self.end.or_else(|| self.death());
        }
        self.time_left -= TICKS_PER_STEP as i32;
        if self.end.is_some() {
            return 0.0;
        }

        let small_rewards = self.pick_up() + self.work_puzzle() + self.work_doors();
        let mut reward =
            if self.options.dense_reward { SMALL_REWARD * f32::from(small_rewards) } else { 0.0 };
        if self.touches_exit() {
            reward += 1.0;
            self.climb();
        } else if self.time_left <= 0 {
            self.end = Some(End::TimeOut);
        }
        reward
    }

    fn death(&self) -> Option<End> {
        if self.body.height < FATAL_HEIGHT {
            return Some(End::Fell);
        }
        self.floor.props_in(self.body.space).find_map(|prop| {
            let (reach, height, end) = match prop.kind {
                PropKind::Hazard => (0.9, 1.0, End::Hazard),
                PropKind::Shot => (0.8, 1.2, End::Robot),
                PropKind::Turret | PropKind::Patroller | PropKind::Chaser => (1.0, 1.6, End::Robot),
                _ => return None,
            };
            let touches = prop.bounds.centre.distance(self.body.position) < reach;
            (touches && self.body.height < height).then_some(end)
        })
    }

    /// Returns the number of small rewards earned, as do the next two.
    fn pick_up(&mut self) -> i8 {
        if self.take(PropKind::Orb) {
            self.time_left += ORB_TIME;
        }
        let took_key = self.take(PropKind::Key);
        self.keys += u8::from(took_key);
        took_key.into()
    }

    /// Removes a prop of this kind that is within reach, and tells whether there was one.
    fn take(&mut self, kind: PropKind) -> bool {
        let found = self.floor.props.iter().position(|prop| {
            (prop.room, prop.kind) == (self.body.space, kind)
                && prop.bounds.centre.distance(self.body.position) < PICKUP_REACH
        });
        found.map(|index| self.floor.props.remove(index)).is_some()
    }

    fn work_puzzle(&mut self) -> i8 {
        let room = self.body.space;
        let Some(&Prop { bounds: pushed, motion, .. }) = self.floor.prop(room, PropKind::Box)
        else {
            return 0;
        };
        let is_on =
            |kind, point| self.floor.find(room, kind).is_some_and(|tile| tile.contains(point));
        if is_on(PropKind::Target, pushed.centre) {
            self.floor.remove_prop(room, PropKind::Box);
            self.floor.remove_prop(room, PropKind::Target);
            for (_, door, _) in self.floor.spaces[room].doors() {
                let door = &mut self.floor.doors[door];
                if door.state == DoorState::Boxed {
                    door.state = DoorState::Released;
                }
            }
            return 1;
        }
        if self.body.height == 0.0 && is_on(PropKind::Undo, self.body.position) {
            let start = match motion {
                Some(Motion::Rails { start }) => start,
                _ => self.floor.box_start,
            };
            self.floor.move_prop(room, PropKind::Box, start);
        }
        0
    }

    fn work_doors(&mut self) -> i8 {
        let mut paid = 0;
        for door in &mut self.floor.doors {
            let distance = door.centre.distance(self.body.position);
            let is_left_behind = door.opens_from.is_some_and(|from| from != self.body.space);
            if is_left_behind && door.state == DoorState::Open && distance > SHUTTING_DISTANCE {
                door.state = DoorState::Closed;
                paid -= 1;
            }
            if distance >= DOOR_REACH || is_left_behind {
                continue;
            }
            match door.state {
                DoorState::Closed => paid += 1,
                DoorState::Locked if self.keys > 0 => {
                    self.keys -= 1;
                    paid += 1;
                }
                DoorState::Released => {}
                DoorState::Locked | DoorState::Boxed | DoorState::Open => continue,
            }
            door.state = DoorState::Open;
        }
        paid
    }

    fn touches_exit(&self) -> bool {
        let space = &self.floor.spaces[self.body.space];
        space.side_with(Wall::Exit).is_some_and(|side| {
            let offset = space.bounds.offset_from(side, self.body.position);
            offset.x < EXIT_REACH && offset.y.abs() < DOOR_HALF_WIDTH + body::RADIUS
        })
    }

    fn climb(&mut self) {
        self.number += 1;
        self.time_left += FLOOR_TIME;
        if self.number == self.options.total_floors {
            self.end = Some(End::Finished);
        } else {
            *self = Self {
                time_left: self.time_left,
                ..Self::new(self.seed, self.number, self.options)
            };
        }
    }
}
