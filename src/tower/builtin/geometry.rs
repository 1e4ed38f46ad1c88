//! Directions and rectangles on the ground plane, where x is east and y is north.
//!
//! Nothing here calls the platform's trigonometry, so a game replays alike on every machine.

use std::ops::Range;

use glam::{Vec2, vec2};
use serde::{Deserialize, Serialize};

/// One wall of a rectangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    East,
    North,
    West,
    South,
}

impl Side {
    pub const ALL: [Self; 4] = [Self::East, Self::North, Self::West, Self::South];

    pub fn outward(self) -> Vec2 {
        [Vec2::X, Vec2::Y, Vec2::NEG_X, Vec2::NEG_Y][self as usize]
    }

    /// The one that `direction` points at most.
    pub fn nearest(direction: Vec2) -> Self {
        match direction.x.abs() >= direction.y.abs() {
            true if direction.x >= 0.0 => Self::East,
            true => Self::West,
            false if direction.y >= 0.0 => Self::North,
            false => Self::South,
        }
    }

    pub fn opposite(self) -> Self {
        Self::ALL[(self as usize + 2) % 4]
    }
}

/// A number of 18° turns to the left of east.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Heading(u8);

impl Heading {
    pub const COUNT: u32 = 20;
    /// Of 0°, 18° and so on to 90°.
    const SINES: [f32; 6] = [0.0, 0.309_017, 0.587_785_24, 0.809_017, 0.951_056_54, 1.0];

    pub fn new(turns: u32) -> Self {
        Self((turns % Self::COUNT) as u8)
    }

    pub fn toward(side: Side) -> Self {
        Self::new(side as u32 * Self::COUNT / 4)
    }

    pub fn left(self) -> Self {
        Self::new(u32::from(self.0) + 1)
    }

    pub fn right(self) -> Self {
        Self::new(u32::from(self.0) + Self::COUNT - 1)
    }

    pub fn direction(self) -> Vec2 {
        let (quarter, rest) = (usize::from(self.0 / 5), usize::from(self.0 % 5));
        Side::ALL[quarter % 4].outward().rotate(vec2(Self::SINES[5 - rest], Self::SINES[rest]))
    }
}

/// A rectangle whose sides follow the axes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rect {
    pub centre: Vec2,
    /// Half the size.
    pub half: Vec2,
}

impl Rect {
    pub fn square(centre: Vec2, half: f32) -> Self {
        Self { centre, half: Vec2::splat(half) }
    }

    /// Reaching `half_along` from the centre toward `side`, and `half_across` at right angles to it.
    pub fn facing(side: Side, centre: Vec2, half_along: f32, half_across: f32) -> Self {
        Self { centre, half: side.outward().rotate(vec2(half_along, half_across)).abs() }
    }

    /// A negative margin shrinks it.
    pub fn grown(self, margin: f32) -> Self {
        Self { half: self.half + margin, ..self }
    }

    pub fn contains(self, point: Vec2) -> bool {
        (point - self.centre).abs().cmple(self.half).all()
    }

    /// The point of the rectangle that is closest to `point`.
    pub fn nearest(self, point: Vec2) -> Vec2 {
        point.clamp(self.centre - self.half, self.centre + self.half)
    }

    pub fn distance(self, point: Vec2) -> f32 {
        self.nearest(point).distance(point)
    }

    pub fn middle_of(self, side: Side) -> Vec2 {
        self.centre + side.outward() * self.half
    }

    /// How far `point` is inside `side` (x), and how far along it from its middle (y).
    pub fn offset_from(self, side: Side, point: Vec2) -> Vec2 {
        let offset = point - self.middle_of(side);
        vec2(-offset.dot(side.outward()), offset.dot(side.outward().perp()))
    }
}

/// A half-line. Distances along it are in multiples of its direction.
#[derive(Clone, Copy, Debug)]
pub struct Ray {
    pub origin: Vec2,
    pub direction: Vec2,
    reciprocal: Vec2,
}

impl Ray {
    pub fn new(origin: Vec2, direction: Vec2) -> Self {
        // Finite, as zero times infinity would poison a ray that runs along a rectangle's side.
        let reciprocal = direction.recip().clamp(Vec2::splat(-1e12), Vec2::splat(1e12));
        Self { origin, direction, reciprocal }
    }

    pub fn at(&self, distance: f32) -> Vec2 {
        self.origin + self.direction * distance
    }

    /// The distances at which the line is within `rect`: empty on a miss, negative behind the origin.
    pub fn within(&self, rect: Rect) -> Range<f32> {
        let (middle, reach) = self.slabs(rect);
        (middle - reach).max_element()..(middle + reach).min_element()
    }

    /// The side by which the line enters `rect`.
    pub fn enters(&self, rect: Rect) -> Side {
        let (middle, reach) = self.slabs(rect);
        let near = middle - reach;
        self.sides_ahead()[usize::from(near.y > near.x)].opposite()
    }

    /// Where and by which side the line leaves `rect`.
    pub fn leaves(&self, rect: Rect) -> (f32, Side) {
        let (middle, reach) = self.slabs(rect);
        let far = middle + reach;
        (far.min_element(), self.sides_ahead()[usize::from(far.y < far.x)])
    }

    /// Per axis: the distance to the rectangle's centre line, and from there to its sides.
    fn slabs(&self, rect: Rect) -> (Vec2, Vec2) {
        ((rect.centre - self.origin) * self.reciprocal, rect.half * self.reciprocal.abs())
    }

    fn sides_ahead(&self) -> [Side; 2] {
        let Vec2 { x, y } = self.reciprocal;
        [
            if x > 0.0 { Side::East } else { Side::West },
            if y > 0.0 { Side::North } else { Side::South },
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_are_18_degrees_apart() {
        for turns in 0..Heading::COUNT {
            let expected = Vec2::from_angle((18.0 * turns as f32).to_radians());
            assert!(Heading::new(turns).direction().abs_diff_eq(expected, 1e-6), "{turns} turns");
        }
        assert_eq!(Heading::toward(Side::East).right(), Heading::new(19));
        assert_eq!(Heading::toward(Side::South).direction(), Vec2::NEG_Y);
    }

    #[test]
    fn a_ray_along_an_axis_crosses_a_rectangle() {
        let ray = Ray::new(Vec2::ZERO, Vec2::NEG_Y);
        let rect = Rect::square(vec2(0.0, -5.0), 2.0);
        assert_eq!(ray.within(rect), 3.0..7.0);
        assert_eq!(ray.enters(rect), Side::North);
        assert_eq!(ray.leaves(rect), (7.0, Side::South));
        assert!(ray.within(Rect::square(vec2(3.0, -5.0), 2.0)).is_empty());
    }
}
