//! The state of a game, and the rules that score it and end it.

use serde::{Deserialize, Serialize};

use super::body::{self, Body};
use super::floor::{DOOR_HALF_WIDTH, DoorState, Floor, PropKind, Wall};
use super::render::Appearance;
use super::{FLOORS, TowerOptions, plan};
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
const HAZARD_REACH: f32 = 0.9;
const HAZARD_HEIGHT: f32 = 1.0;
const FATAL_HEIGHT: f32 = -3.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Game {
    seed: u32,
    options: TowerOptions,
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
        options.total_floors = options.total_floors.clamp(1, FLOORS);
        let number = start_floor.min(options.total_floors - 1);
        let mut random = plan::floor_generator(seed, number);
        let floor = plan::generate(number, &mut random);
        let look = Appearance::draw(number, &mut random);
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
            self.floor.tick();
            self.body.tick(action, &mut self.floor);
            self.end = self.end.or_else(|| self.death());
        }
        self.time_left -= TICKS_PER_STEP as i32;
        if self.end.is_some() {
            return 0.0;
        }

        let small_rewards = self.pick_up() + self.work_puzzle() + self.open_doors();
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
        (self.body.height < HAZARD_HEIGHT && self.is_near(PropKind::Hazard, HAZARD_REACH))
            .then_some(End::Hazard)
    }

    fn is_near(&self, kind: PropKind, reach: f32) -> bool {
        self.floor
            .find(self.body.space, kind)
            .is_some_and(|prop| prop.centre.distance(self.body.position) < reach)
    }

    /// Returns the number of small rewards earned, as do the next two.
    fn pick_up(&mut self) -> u8 {
        if self.is_near(PropKind::Orb, PICKUP_REACH) {
            self.floor.remove_prop(self.body.space, PropKind::Orb);
            self.time_left += ORB_TIME;
        }
        if !self.is_near(PropKind::Key, PICKUP_REACH) {
            return 0;
        }
        self.floor.remove_prop(self.body.space, PropKind::Key);
        self.keys += 1;
        1
    }

    fn work_puzzle(&mut self) -> u8 {
        let room = self.body.space;
        let Some(pushed) = self.floor.find(room, PropKind::Box) else { return 0 };
        let is_on =
            |kind, point| self.floor.find(room, kind).is_some_and(|tile| tile.contains(point));
        if is_on(PropKind::Target, pushed.centre) {
            self.floor.remove_prop(room, PropKind::Box);
            self.floor.remove_prop(room, PropKind::Target);
            for door in self.floor.doors.iter_mut().filter(|door| door.state == DoorState::Boxed) {
                door.state = DoorState::Released;
            }
            return 1;
        }
        if self.body.height == 0.0 && is_on(PropKind::Undo, self.body.position) {
            self.floor.move_prop(room, PropKind::Box, self.floor.box_start);
        }
        0
    }

    fn open_doors(&mut self) -> u8 {
        let mut paid = 0;
        for door in self
            .floor
            .doors
            .iter_mut()
            .filter(|door| door.centre.distance(self.body.position) < DOOR_REACH)
        {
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
