//! The stonework of walls and ground. Its colours are muted, which leaves the vivid ones to objects.

use std::sync::OnceLock;

use glam::{Vec2, Vec3, vec2};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::texture::{Texture, colour, noise};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Theme {
    Sandstone,
    Granite,
    Clay,
    Plaster,
    Slate,
}

/// Each texture is one tile wide.
pub struct Surfaces {
    pub wall: Texture,
    pub ground: Texture,
}

impl Theme {
    const ALL: [Self; 5] = [Self::Sandstone, Self::Granite, Self::Clay, Self::Plaster, Self::Slate];

    /// The three ancient themes give way to the two Moorish ones between floors 10 and 20.
    pub fn draw(number: u32, random: &mut ChaCha8Rng) -> Self {
        let choices = match number {
            ..10 => 0..3,
            10..20 => 0..5,
            20.. => 3..5,
        };
        Self::ALL[random.random_range::<u32, _>(choices) as usize]
    }

    pub fn surfaces(self) -> &'static Surfaces {
        static PAINTED: [OnceLock<Surfaces>; Theme::ALL.len()] = [const { OnceLock::new() }; _];
        PAINTED[self as usize].get_or_init(|| match self {
            Self::Sandstone => ancient([0xCDB68E, 0x9A8262, 0xB3A184].map(colour), vec2(2.0, 7.0)),
            Self::Granite => ancient([0xA2A69F, 0x6C756A, 0x8D9088].map(colour), vec2(2.0, 5.0)),
            Self::Clay => ancient([0xBBA08C, 0x857268, 0xAEA394].map(colour), vec2(3.0, 9.0)),
            Self::Plaster => moorish([0xDDD2BC, 0x728A96, 0xB59C88].map(colour)),
            Self::Slate => moorish([0xA6AFB9, 0xB9AA8C, 0x92969C].map(colour)),
        })
    }
}

/// Courses of blocks between a plinth and a cornice, over flagstones.
fn ancient([stone, trim, paving]: [Vec3; 3], blocks: Vec2) -> Surfaces {
    let wall = |point: Vec2| {
        let is_trim = point.y < 0.1 || point.y > 0.92;
        if is_trim {
            trim * (1.0 + 0.05 * noise(point * 16.0))
        } else {
            stone * masonry(point, blocks, 0.5)
        }
    };
    surfaces(wall, |point| paving * masonry(point, Vec2::splat(2.0), 0.0))
}

/// A pointed arch above a tiled dado, over diamond paving.
fn moorish([plaster, tile, paving]: [Vec3; 3]) -> Surfaces {
    let diamonds = |point: Vec2| (point.fract() - 0.5).abs().element_sum() < 0.5;
    let wall = |point: Vec2| {
        let from_arch =
            vec2((point.x - 0.5).abs() + 0.12, (point.y - 0.55).max(0.0) * 1.4).length();
        match point.y {
            ..0.24 if diamonds(point * vec2(6.0, 8.33)) => tile,
            ..0.24 => tile.lerp(plaster, 0.55),
            ..0.27 | 0.92.. => tile * 0.85,
            _ if from_arch < 0.37 => plaster * 0.84,
            _ if from_arch < 0.43 => plaster.lerp(tile, 0.6),
            _ => plaster,
        }
    };
    surfaces(wall, |point| if diamonds(point * 2.0) { paving } else { paving.lerp(plaster, 0.4) })
}

/// Adds grain to both, and darkens the foot of the wall.
fn surfaces(wall: impl Fn(Vec2) -> Vec3, ground: impl Fn(Vec2) -> Vec3) -> Surfaces {
    let grain = |point: Vec2| 1.0 + 0.03 * noise(point * 32.0) + 0.02 * noise(point * 8.0);
    Surfaces {
        wall: Texture::paint(|point| Some(wall(point) * grain(point) * (0.8 + point.y).min(1.0))),
        ground: Texture::paint(|point| Some(ground(point) * grain(point))),
    }
}

/// The brightness of a grid of uneven blocks, each course shifted by `stagger` of a block.
fn masonry(point: Vec2, blocks: Vec2, stagger: f32) -> f32 {
    let course = (point.y * blocks.y).floor();
    let block = vec2((point.x * blocks.x + course * stagger) % blocks.x, point.y * blocks.y);
    let is_joint = (block.fract() / blocks).min_element() < 0.02;
    if is_joint { 0.72 } else { 1.0 + 0.08 * noise(block) }
}
