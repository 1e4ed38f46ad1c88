//! How the body turns, runs, jumps, pushes and collides.

use glam::Vec2;
use serde::{Deserialize, Serialize};

use super::floor::{DOOR_HALF_WIDTH, DOOR_HEIGHT, Floor, Prop, PropKind, SpaceKind, Wall};
use super::geometry::{Heading, Rect, Side};
use super::motion::Motion;
use crate::Action;

pub const TICK_SECONDS: f32 = 0.02;
pub const RADIUS: f32 = 0.4;
pub const HEIGHT: f32 = 1.74;
/// In units per second, on each axis.
pub const SPEED: f32 = 6.0;
const AIR_SPEED: f32 = 0.8 * SPEED;
/// The share of the gap to the wanted velocity that a tick closes.
const GRIP: f32 = 0.2;
const JUMP_SPEED: f32 = 15.0;
const GRAVITY: f32 = 35.0;
const SPAWN_DISTANCE: f32 = 1.5;
/// A body that misses a doorway by less than this is steered into it.
const DOOR_FUNNEL: f32 = 1.0;
/// How far the body's centre may overhang a pit.
const FOOTHOLD: f32 = 0.3;
/// The share of its speed that a pushing body keeps.
const PUSH_PACE: f32 = 0.6;
/// The box moves with a body that walks within 70° of its centre.
const PUSH_COSINE: f32 = 0.34;
/// The body steps onto a platform that is no higher than this above its feet.
const STEP_UP: f32 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    pub space: usize,
    pub position: Vec2,
    pub heading: Heading,
    pub velocity: Vec2,
    /// Of the feet.
    pub height: f32,
    /// The upward speed while in the air.
    pub flight: Option<f32>,
}

impl Body {
    /// In front of the entrance, facing the room.
    pub fn spawn(floor: &Floor) -> Self {
        let room = &floor.spaces[0];
        let side = room.side_with(Wall::Entrance).unwrap_or(Side::South);
        Self {
            space: 0,
            position: room.bounds.middle_of(side) - side.outward() * SPAWN_DISTANCE,
            heading: Heading::toward(side.opposite()),
            velocity: Vec2::ZERO,
            height: 0.0,
            flight: None,
        }
    }

    /// The part of an action that happens once, at the start of its step.
    pub fn turn_and_jump(&mut self, action: Action) {
        let [_, camera, jump, _] = action.branches();
        self.heading =
            [self.heading, self.heading.left(), self.heading.right()][usize::from(camera)];
        if jump == 1 && self.flight.is_none() {
            self.flight = Some(JUMP_SPEED);
        }
    }

    /// Moves the floor on by a tick, and then the body.
    pub fn tick(&mut self, action: Action, floor: &mut Floor) {
        let ridden =
            self.platform(floor).filter(|_| self.flight.is_none()).map(|it| it.bounds.centre);
        floor.tick(self.space, self.position);
        if let Some((before, platform)) = ridden.zip(floor.prop(self.space, PropKind::Platform)) {
            self.position += platform.bounds.centre - before;
            self.height = platform.elevation;
        }

        let [ahead, _, _, rightward] =
            action.branches().map(|choice| [0.0, 1.0, -1.0][usize::from(choice)]);
        let speed = if self.flight.is_some() { AIR_SPEED } else { SPEED };
        let wanted = self.heading.direction().rotate(Vec2::new(ahead, -rightward)) * speed;
        self.velocity += (wanted - self.velocity) * GRIP;
        if self.velocity.length_squared() < 1e-6 {
            // Left to decay, it would reach the slow denormal numbers.
            self.velocity = Vec2::ZERO;
        }

        let stride = self.push_box(self.velocity * TICK_SECONDS, floor);
        self.position += stride;
        self.avoid_props(floor);
        self.avoid_walls(floor);
        self.rise_or_fall(floor);
    }

    /// Moves the box if `stride` walks into it, and returns the stride that is left.
    fn push_box(&self, stride: Vec2, floor: &mut Floor) -> Vec2 {
        let Some(&Prop { bounds: pushed, motion, .. }) = floor.prop(self.space, PropKind::Box)
        else {
            return stride;
        };
        let touches = self.height == 0.0 && pushed.distance(self.position + stride) < RADIUS;
        let toward_box = (pushed.centre - self.position).normalize_or_zero();
        if !touches || stride.normalize_or_zero().dot(toward_box) < PUSH_COSINE {
            return stride;
        }
        let slide = match motion {
            Some(Motion::Rails { .. }) => {
                let into_face = Side::nearest(toward_box).outward();
                into_face * stride.dot(into_face).max(0.0)
            }
            _ => stride,
        };
        let allowed = floor.spaces[self.space].bounds.grown(-pushed.half.x);
        let centre = allowed.nearest(pushed.centre + slide * PUSH_PACE);
        floor.move_prop(self.space, PropKind::Box, centre);
        stride * PUSH_PACE
    }

    fn avoid_props(&mut self, floor: &Floor) {
        for prop in floor.props_in(self.space) {
            if prop.kind.solid_height().is_some_and(|top| self.height < top) {
                let nearest = prop.bounds.nearest(self.position);
                if nearest.distance(self.position) < RADIUS {
                    self.position =
                        nearest + (self.position - nearest).normalize_or_zero() * RADIUS;
                }
            } else if prop.kind == PropKind::Pit && self.height < 0.0 {
                self.position = prop.bounds.grown(-RADIUS).nearest(self.position);
            }
        }
    }

    /// Slides along walls, and passes into the next space through an open door.
    fn avoid_walls(&mut self, floor: &Floor) {
        let space = self.space;
        for side in Side::ALL {
            let [inside, along] =
                floor.spaces[space].bounds.offset_from(side, self.position).to_array();
            let overlap = RADIUS - inside;
            if overlap <= 0.0 {
                continue;
            }
            let beyond = floor.opening(space, side);
            let miss = beyond.map_or(f32::INFINITY, |_| along.abs() - (DOOR_HALF_WIDTH - RADIUS));
            if miss < DOOR_FUNNEL {
                self.position -= side.outward().perp() * along.signum() * miss.clamp(0.0, overlap);
            }
            if miss > overlap {
                self.position -= side.outward() * overlap;
            } else if let Some(beyond) = beyond.filter(|_| inside < 0.0) {
                self.space = beyond;
            }
        }
    }

    fn rise_or_fall(&mut self, floor: &Floor) {
        let ground = self.ground(floor);
        let upward = self.flight.unwrap_or(0.0);
        self.height += (upward - GRAVITY * TICK_SECONDS / 2.0) * TICK_SECONDS;
        self.flight = (self.height > ground).then_some(upward - GRAVITY * TICK_SECONDS);
        self.height = self.height.max(ground);
        if floor.spaces[self.space].kind == SpaceKind::Passage {
            self.height = self.height.min(DOOR_HEIGHT - HEIGHT);
        }
    }

    fn is_over_pit(&self, floor: &Floor) -> bool {
        let pit = floor.find(self.space, PropKind::Pit);
        pit.is_some_and(|pit| pit.grown(-FOOTHOLD).contains(self.position))
    }

    /// The one under its feet, unless they are on the bank.
    fn platform<'a>(&self, floor: &'a Floor) -> Option<&'a Prop> {
        floor.prop(self.space, PropKind::Platform).filter(|platform| {
            platform.bounds.grown(FOOTHOLD).contains(self.position)
                && platform.elevation <= self.height + STEP_UP
                && self.is_over_pit(floor)
        })
    }

    /// The height of what is under the feet.
    fn ground(&self, floor: &Floor) -> f32 {
        let is_over = |bounds: Rect| bounds.distance(self.position) < RADIUS;
        if self.is_over_pit(floor) {
            return self.platform(floor).map_or(f32::NEG_INFINITY, |platform| platform.elevation);
        }
        let mut ground = 0.0_f32;
        for prop in floor.props_in(self.space) {
            if let Some(top) =
                prop.kind.solid_height().filter(|&top| top <= self.height && is_over(prop.bounds))
            {
                ground = ground.max(top);
            }
        }
        ground
    }
}
