//! Fills a room of the upper floors.
//!
//! A place is given from the room's centre, for someone who walks in: x ahead and y to the left.

use glam::{Vec2, vec2};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::layout::{KeyPlace, Role, Room};
use crate::builtin::floor::{Floor, Prop, PropKind, TILE};
use crate::builtin::geometry::{Rect, Side};
use crate::builtin::motion::{Motion, Timetable};

const ORB_CHANCE: f64 = 1.0 / 3.0;
const HURDLE_CHANCE: f64 = 0.35;
const BLOCK_CHANCE: f64 = 0.3;
const DANGER_CHANCE: f64 = 0.6;
const BLOCK_HALF: f32 = 1.4;
/// From the way out to a trench or a robot's lane, which leaves room to stand.
const LANE_DISTANCE: f32 = 6.0;
/// No pickup lies nearer than this to a pit, a lane or another prop.
const CLEARANCE: f32 = 2.5;
/// A running jump covers about 4 units, so neither chasm can be jumped.
const LIFT_HALF: Vec2 = vec2(3.0, 2.2);
const FERRY_HALF: Vec2 = vec2(2.0, 2.2);
const FERRY_CHASM_HALF: f32 = 5.0;
/// Below the height at which a body has fallen.
const LIFT_DEPTH: f32 = 3.5;
/// In units a tick, of shots and of patrollers.
const ROBOT_PACE: f32 = 0.08;
const SHOT_SPACING: f32 = 8.0;
const PATROL_HALF_LENGTH: f32 = 5.0;

#[derive(Clone, Copy)]
enum Danger {
    Trench,
    Hazard,
    Lift,
    Ferry,
    Turret,
    Patroller,
    Chaser,
}

impl Danger {
    /// How likely it is against the others. Some only bar a way that leads straight through.
    fn weight(self, number: u32, is_straight: bool) -> u32 {
        match (self, number) {
            (Self::Hazard | Self::Lift | Self::Ferry, _) if !is_straight => 0,
            (Self::Trench | Self::Hazard, _) => 2,
            (Self::Lift, _) | (Self::Ferry | Self::Turret, 30..) => 4,
            (Self::Patroller, 45..60) => 1,
            (Self::Patroller, 60..) | (Self::Chaser, 90..) => 4,
            _ => 0,
        }
    }
}

pub fn furnish(floor: &mut Floor, index: usize, room: &Room, number: u32, random: &mut ChaCha8Rng) {
    let bounds = floor.spaces[index].bounds;
    let mut furnisher = Furnisher { floor, index, room, bounds, random, taken: Vec::new() };
    match room.role {
        Role::Puzzle => furnisher.puzzle(),
        Role::Plain if index > 0 && furnisher.random.random_bool(DANGER_CHANCE) => {
            furnisher.danger(number);
        }
        _ => furnisher.ordinary(),
    }
    furnisher.orbs(number);
}

struct Furnisher<'a> {
    floor: &'a mut Floor,
    index: usize,
    room: &'a Room,
    bounds: Rect,
    random: &'a mut ChaCha8Rng,
    /// Where no pickup may lie.
    taken: Vec<Rect>,
}

impl Furnisher<'_> {
    fn ordinary(&mut self) {
        for corner in [vec2(1.0, 1.0), vec2(1.0, -1.0), vec2(-1.0, 1.0), vec2(-1.0, -1.0)] {
            if self.random.random_bool(BLOCK_CHANCE) {
                self.add(
                    PropKind::Block,
                    self.square(corner * (self.half() - BLOCK_HALF), BLOCK_HALF),
                );
            }
        }
        if self.random.random_bool(HURDLE_CHANCE) {
            let side = if self.random.random() { self.room.way_in } else { self.room.way_out };
            self.add(PropKind::Hurdle, self.strip(side, TILE, 0.2));
        }
        if matches!(self.room.role, Role::Key | Role::Lock(KeyPlace::SameRoom)) {
            // Near the middle, where it shows from every door.
            let place = vec2(self.jitter(2.5), self.jitter(3.5));
            self.add(PropKind::Key, self.square(place, 0.7));
        }
    }

    /// The box slides along one axis at a time, and its target lies off both of its lines.
    fn puzzle(&mut self) {
        let start = vec2(self.jitter(0.7) - 2.0, self.jitter(1.0));
        let leftward = self.either_sign();
        let offset = vec2(self.random.random_range(4.0..5.5), self.random.random_range(3.0..4.0));
        let pushed = self.square(start, 0.9);
        self.add(PropKind::Box, pushed).motion = Some(Motion::Rails { start: pushed.centre });
        self.add(PropKind::Target, self.square(start + offset * vec2(1.0, leftward), 1.5));
        self.add(PropKind::Undo, self.square(vec2(4.0, -leftward * (self.half() - 2.0)), 1.4));
    }

    fn danger(&mut self, number: u32) {
        use Danger::*;
        let is_straight = self.room.way_out == self.room.way_in.opposite();
        let dangers = [Trench, Hazard, Lift, Ferry, Turret, Patroller, Chaser];
        let danger = dangers.choose_weighted(self.random, |it| it.weight(number, is_straight));
        match danger.copied().unwrap_or(Trench) {
            Trench => {
                self.add(PropKind::Pit, self.strip(self.room.way_out, LANE_DISTANCE, 1.0));
            }
            Hazard => {
                let start = self.floor.hazard_centre(self.index, 0);
                self.add(PropKind::Hazard, Rect::square(start, 0.6));
                self.taken.push(self.square(Vec2::ZERO, 2.0));
            }
            Lift => {
                let ends = [0.0, -LIFT_DEPTH].map(|elevation| self.bounds.centre.extend(elevation));
                self.chasm(LIFT_HALF.x, LIFT_HALF, ends, [150, 25], 50);
            }
            Ferry => {
                let reach = FERRY_CHASM_HALF - FERRY_HALF.x;
                let ends = [-reach, reach].map(|ahead| self.on_floor(vec2(ahead, 0.0)).extend(0.0));
                self.chasm(FERRY_CHASM_HALF, FERRY_HALF, ends, [90, 90], 90);
            }
            Turret => self.turret(),
            Patroller => {
                let ends = self.lane(PATROL_HALF_LENGTH).map(|end| end.extend(0.0));
                let travel = (2.0 * PATROL_HALF_LENGTH / ROBOT_PACE) as u32;
                let timetable = self.timetable([10, 10], travel);
                self.add_moving(
                    PropKind::Patroller,
                    Vec2::splat(0.6),
                    Motion::Shuttle { ends, timetable },
                );
            }
            Chaser => {
                let place = vec2(1.0, self.either_sign() * 3.0);
                let home = self.square(place, 0.6);
                self.add(PropKind::Chaser, home).motion = Some(Motion::Chase { home: home.centre });
            }
        }
    }

    /// A pit from wall to wall, and a platform of `half` that shuttles in it.
    fn chasm(
        &mut self,
        half_length: f32,
        half: Vec2,
        ends: [glam::Vec3; 2],
        dwell: [u32; 2],
        travel: u32,
    ) {
        let way_out = self.room.way_out;
        self.add(PropKind::Pit, self.strip(way_out, self.half(), half_length));
        let half = Rect::facing(way_out, Vec2::ZERO, half.x, half.y).half;
        let timetable = self.timetable(dwell, travel);
        self.add_moving(PropKind::Platform, half, Motion::Shuttle { ends, timetable });
    }

    /// It stands at a wall, and fires across the room in a steady stream.
    fn turret(&mut self) {
        let ends = self.lane(self.half() - 1.0);
        self.add(PropKind::Turret, Rect::square(ends[0], 0.7));
        let length = ends[0].distance(ends[1]);
        let period = (length / ROBOT_PACE) as u32;
        let count = (length / SHOT_SPACING).round() as u32;
        let first = self.random.random_range(0..period);
        for phase in (0..count).map(|shot| first + shot * period / count) {
            self.add_moving(
                PropKind::Shot,
                Vec2::splat(0.45),
                Motion::Flight { ends, period, phase },
            );
        }
    }

    /// Every few rooms have an orb for certain, without which some floors could not be crossed in
    /// the time that an episode starts with. Any room may have one more.
    fn orbs(&mut self, number: u32) {
        let spacing = if number < 80 { 4 } else { 3 };
        let is_due = (self.index + 1).is_multiple_of(spacing);
        let certain = if self.room.role == Role::Orbs { 2 } else { usize::from(is_due) };
        for _ in 0..certain + usize::from(self.random.random_bool(ORB_CHANCE)) {
            let bounds = loop {
                // Within the view from the way in.
                let ahead = self.random.random_range(4.0..2.0 * self.half() - 2.0);
                let place =
                    vec2(ahead - self.half(), self.jitter((0.6 * ahead).min(self.half() - 2.0)));
                let bounds = self.square(place, 0.7);
                if self.taken.iter().all(|taken| taken.distance(bounds.centre) > CLEARANCE) {
                    break bounds;
                }
            };
            self.add(PropKind::Orb, bounds);
        }
    }

    /// The ends of a line across the room, before the way out.
    fn lane(&mut self, half_length: f32) -> [Vec2; 2] {
        let side = self.room.way_out;
        let strip = self.strip(side, LANE_DISTANCE, 0.0);
        self.taken.push(strip);
        let across = side.outward().perp() * half_length * self.either_sign();
        [strip.centre - across, strip.centre + across]
    }

    /// From wall to wall, with its middle `distance` before `side`.
    fn strip(&self, side: Side, distance: f32, half_width: f32) -> Rect {
        let centre = self.bounds.middle_of(side) - side.outward() * distance;
        Rect::facing(side, centre, half_width, self.half())
    }

    fn timetable(&mut self, dwell: [u32; 2], travel: u32) -> Timetable {
        let timetable = Timetable { dwell, travel, phase: 0 };
        Timetable { phase: self.random.random_range(0..timetable.period()), ..timetable }
    }

    fn half(&self) -> f32 {
        self.bounds.half.x
    }

    fn jitter(&mut self, reach: f32) -> f32 {
        self.random.random_range(-reach..reach)
    }

    fn either_sign(&mut self) -> f32 {
        if self.random.random() { 1.0 } else { -1.0 }
    }

    fn on_floor(&self, place: Vec2) -> Vec2 {
        self.bounds.centre + self.room.way_in.opposite().outward().rotate(place)
    }

    fn square(&self, place: Vec2, half: f32) -> Rect {
        Rect::square(self.on_floor(place), half)
    }

    fn add(&mut self, kind: PropKind, bounds: Rect) -> &mut Prop {
        self.taken.push(bounds);
        let id = self.floor.props_in(self.index).count() as u8;
        self.floor.props.push_mut(Prop { id, ..Prop::new(kind, self.index, bounds) })
    }

    fn add_moving(&mut self, kind: PropKind, half: Vec2, motion: Motion) {
        let centre = motion.place(0).unwrap_or_default().truncate();
        let prop = self.add(kind, Rect { centre, half });
        prop.motion = Some(motion);
        prop.follow_clock(0);
    }
}
