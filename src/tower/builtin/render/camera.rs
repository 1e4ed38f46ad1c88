//! The camera, and the projection from heights and distances to pixels.

use std::ops::Range;

use glam::Vec2;

use crate::Frame;
use crate::builtin::body::Body;
use crate::builtin::floor::{DOOR_HEIGHT, Floor};
use crate::builtin::geometry::Ray;

/// In pixels, for a field of view of 70°.
pub const FOCAL_LENGTH: f32 = 60.0;
/// The row that is level with the eye.
pub const HORIZON: f32 = 30.0;
/// Nothing is drawn closer than this.
pub const NEAR: f32 = 0.05;
const MIDDLE_COLUMN: f32 = Frame::SIDE as f32 / 2.0;
/// From the body back to the eye, where no wall is in the way.
const FULL_BOOM: f32 = 3.3;
const WALL_CLEARANCE: f32 = 0.25;
/// The eye's height with no boom and with all of it. It sinks to keep the body in view.
const EYE_HEIGHTS: [f32; 2] = [2.1, 2.75];
/// The share of a jump that the eye follows.
const JUMP_FOLLOW: f32 = 0.55;
/// Above the feet, in the first person.
const EYE_LEVEL: f32 = 1.5;

pub struct Camera {
    pub space: usize,
    pub eye: Vec2,
    pub height: f32,
    forward: Vec2,
}

impl Camera {
    pub fn behind(body: &Body, floor: &Floor) -> Self {
        let forward = body.heading.direction();
        let backward = Ray::new(body.position, -forward);
        let crossings = || floor.crossings(body.space, backward);
        let clear = crossings().last().map_or(0.0, |wall| wall.distance);
        let boom = (clear - WALL_CLEARANCE).clamp(0.0, FULL_BOOM);
        let space = crossings()
            .find(|crossing| crossing.distance > boom)
            .map_or(body.space, |crossing| crossing.space);
        let [low, high] = EYE_HEIGHTS;
        let height = low + (high - low) * boom / FULL_BOOM + JUMP_FOLLOW * body.height;
        Self {
            space,
            eye: backward.at(boom),
            height: height.clamp(1.0, DOOR_HEIGHT - 0.2),
            forward,
        }
    }

    pub fn eyes_of(body: &Body) -> Self {
        let height = (EYE_LEVEL + body.height).clamp(0.5, DOOR_HEIGHT - 0.2);
        Self { space: body.space, eye: body.position, height, forward: body.heading.direction() }
    }

    /// Distances along it are depths: how far ahead of the eye a point is.
    pub fn ray(&self, column: usize) -> Ray {
        let leftward = (MIDDLE_COLUMN - column as f32 - 0.5) / FOCAL_LENGTH;
        Ray::new(self.eye, self.forward + self.forward.perp() * leftward)
    }

    /// The column and the depth of a point, unless it is behind the eye.
    pub fn project(&self, point: Vec2) -> Option<(f32, f32)> {
        let offset = point - self.eye;
        let depth = offset.dot(self.forward);
        (depth > NEAR)
            .then(|| (MIDDLE_COLUMN - self.forward.perp_dot(offset) * FOCAL_LENGTH / depth, depth))
    }

    pub fn row(&self, height: f32, depth: f32) -> f32 {
        HORIZON + (self.height - height) * FOCAL_LENGTH / depth.max(NEAR)
    }

    /// The rows that show a level surface at `height` between two depths.
    pub fn level_rows(&self, height: f32, depths: &Range<f32>) -> Range<usize> {
        let (near, far) = (self.row(height, depths.start), self.row(height, depths.end));
        if height < self.height { rows_between(far, near) } else { rows_between(near, far) }
    }
}

/// The rows below the bars whose middles lie between two places on screen.
pub fn rows_between(top: f32, bottom: f32) -> Range<usize> {
    let rows = pixels_between(top, bottom);
    rows.start.max(Frame::BAR_ROWS)..rows.end.max(Frame::BAR_ROWS)
}

pub fn pixels_between(start: f32, end: f32) -> Range<usize> {
    let [start, end] = [start, end].map(|edge| ((edge + 0.5) as u32 as usize).min(Frame::SIDE));
    start..end.max(start)
}
