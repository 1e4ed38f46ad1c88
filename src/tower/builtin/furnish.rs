//! Fills a room of the lower floors with the props that its role and its floor call for.

use glam::{Vec2, vec2};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::floor::{DoorState, Floor, Prop, PropKind, ROOM_HALF, TILE};
use super::geometry::{Rect, Side};

const FIRST_FURNISHED_FLOOR: u32 = 2;
const FIRST_DANGER_FLOOR: u32 = 15;
const ORB_CHANCE: f64 = 1.0 / 3.0;
const HURDLE_CHANCE: f64 = 0.35;
const BLOCK_CHANCE: f64 = 0.3;
const DANGER_CHANCE: f64 = 0.6;
const BLOCK_HALF: f32 = 1.4;
/// A running jump covers about 4 units.
const TRENCH_HALF_WIDTH: f32 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    KeyAndLock,
    /// Its key is in a branch.
    Lock,
    /// The branch, a dead end.
    Key,
    Puzzle,
}

impl Role {
    pub fn door_out(self) -> DoorState {
        match self {
            Self::Plain | Self::Key => DoorState::Closed,
            Self::KeyAndLock | Self::Lock => DoorState::Locked,
            Self::Puzzle => DoorState::Boxed,
        }
    }
}

pub struct RoomPlan {
    pub role: Role,
    pub centre: Vec2,
    pub way_in: Side,
    pub way_out: Side,
}

pub fn furnish(
    floor: &mut Floor,
    room: usize,
    plan: &RoomPlan,
    number: u32,
    random: &mut ChaCha8Rng,
) {
    let may_be_deadly = number >= FIRST_DANGER_FLOOR && plan.role == Role::Plain && room > 0;
    let is_deadly = may_be_deadly && random.random_bool(DANGER_CHANCE);
    let mut furnisher = Furnisher { floor, room, plan, random };
    if plan.role == Role::Puzzle {
        furnisher.puzzle();
    } else if is_deadly {
        furnisher.danger();
    } else if number >= FIRST_FURNISHED_FLOOR {
        furnisher.ordinary();
    }
}

struct Furnisher<'a> {
    floor: &'a mut Floor,
    room: usize,
    plan: &'a RoomPlan,
    random: &'a mut ChaCha8Rng,
}

impl Furnisher<'_> {
    fn ordinary(&mut self) {
        let mut free_tiles = vec![Vec2::ZERO, Vec2::X, Vec2::Y, Vec2::NEG_Y];
        for corner in [vec2(1.0, 1.0), vec2(1.0, -1.0), vec2(-1.0, 1.0), vec2(-1.0, -1.0)] {
            if self.random.random_bool(BLOCK_CHANCE) {
                self.add_square(PropKind::Block, corner * (ROOM_HALF - BLOCK_HALF), BLOCK_HALF);
            } else {
                free_tiles.push(corner);
            }
        }
        free_tiles.shuffle(self.random);

        let has_key = matches!(self.plan.role, Role::Key | Role::KeyAndLock);
        let pickups =
            [(PropKind::Key, has_key), (PropKind::Orb, self.random.random_bool(ORB_CHANCE))];
        for ((kind, _), tile) in pickups.into_iter().filter(|&(_, present)| present).zip(free_tiles)
        {
            let place = tile * 4.5 + vec2(self.jitter(0.7), self.jitter(0.7));
            self.add_square(kind, place, 0.7);
        }

        if self.random.random_bool(HURDLE_CHANCE) {
            // From wall to wall, one tile in front of a door, so that there is no way round it.
            let side = if self.random.random() { self.plan.way_in } else { self.plan.way_out };
            let centre = self.plan.centre + side.outward() * TILE / 2.0;
            self.add(PropKind::Hurdle, Rect::facing(side, centre, 0.2, ROOM_HALF));
        }
    }

    /// The target is always to one side of the box, so a straight push misses it.
    fn puzzle(&mut self) {
        let start = vec2(self.jitter(0.7) - 0.5, self.jitter(2.0));
        let leftward = if self.random.random() { 1.0 } else { -1.0 };
        let target = vec2(4.8, start.y + leftward * self.random.random_range(2.2..3.6));
        self.floor.box_start = self.to_floor(start);
        self.add_square(PropKind::Box, start, 0.9);
        self.add_square(PropKind::Target, target, 1.5);
        self.add_square(PropKind::Undo, vec2(2.0, -leftward * 5.6), 1.4);
    }

    fn danger(&mut self) {
        let (way_in, way_out) = (self.plan.way_in, self.plan.way_out);
        let is_straight = way_out == way_in.opposite();
        if is_straight && self.random.random_bool(0.7) {
            let centre = self.plan.centre + way_out.outward() * self.jitter(1.5);
            return self
                .add(PropKind::Pit, Rect::facing(way_out, centre, TRENCH_HALF_WIDTH, ROOM_HALF));
        }
        self.add(PropKind::Hazard, Rect::square(self.floor.hazard_centre(self.room, 0), 0.6));
        if !is_straight {
            let outer_corner = self.plan.centre - (way_in.outward() + way_out.outward()) * TILE;
            self.add(PropKind::Pit, Rect::square(outer_corner, TILE / 2.0));
        }
    }

    fn jitter(&mut self, reach: f32) -> f32 {
        self.random.random_range(-reach..reach)
    }

    /// `place` is from the room's centre, for someone who walks in: x ahead and y to the left.
    fn to_floor(&self, place: Vec2) -> Vec2 {
        self.plan.centre + self.plan.way_in.opposite().outward().rotate(place)
    }

    fn add_square(&mut self, kind: PropKind, place: Vec2, half: f32) {
        self.add(kind, Rect::square(self.to_floor(place), half));
    }

    fn add(&mut self, kind: PropKind, bounds: Rect) {
        self.floor.props.push(Prop::new(kind, self.room, bounds));
    }
}
