//! The materials of walls and ground. Their colours are muted, which leaves the vivid ones to objects.

use std::sync::OnceLock;

use glam::{Vec2, Vec3, vec2};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use strum::EnumCount;

use super::Theme;
use super::texture::{Texture, colour, noise};

/// One look of a [`Theme`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumCount)]
pub enum Material {
    Sandstone,
    Granite,
    Clay,
    Plaster,
    Slate,
    Rust,
    Steel,
    Concrete,
    Timber,
    Ceramic,
    Graphite,
}

/// Each texture is one tile wide.
pub struct Surfaces {
    pub wall: Texture,
    pub ground: Texture,
}

impl Material {
    pub fn draw(themes: &[Theme], random: &mut ChaCha8Rng) -> Self {
        let choices = Vec::from_iter(themes.iter().flat_map(|&theme| Self::of(theme)));
        *choices[random.random_range(0..choices.len() as u32) as usize]
    }

    fn of(theme: Theme) -> &'static [Self] {
        match theme {
            Theme::Ancient => &[Self::Sandstone, Self::Granite, Self::Clay],
            Theme::Moorish => &[Self::Plaster, Self::Slate],
            Theme::Industrial => &[Self::Rust, Self::Steel],
            Theme::Modern => &[Self::Concrete, Self::Timber],
            Theme::Future => &[Self::Ceramic, Self::Graphite],
        }
    }

    pub fn surfaces(self) -> &'static Surfaces {
        static PAINTED: [OnceLock<Surfaces>; Material::COUNT] = [const { OnceLock::new() }; _];
        PAINTED[self as usize].get_or_init(|| match self {
            Self::Sandstone => ancient([0xCDB68E, 0x9A8262, 0xB3A184].map(colour), vec2(2.0, 7.0)),
            Self::Granite => ancient([0xA2A69F, 0x6C756A, 0x8D9088].map(colour), vec2(2.0, 5.0)),
            Self::Clay => ancient([0xBBA08C, 0x857268, 0xAEA394].map(colour), vec2(3.0, 9.0)),
            Self::Plaster => moorish([0xDDD2BC, 0x728A96, 0xB59C88].map(colour)),
            Self::Slate => moorish([0xA6AFB9, 0xB9AA8C, 0x92969C].map(colour)),
            Self::Rust => industrial([0x94705C, 0x4E4A48, 0x77746E].map(colour)),
            Self::Steel => industrial([0x7F8E8C, 0x45505A, 0x83807A].map(colour)),
            Self::Concrete => modern([0xD0CFCA, 0x7E9CAA, 0x9C9FA2].map(colour)),
            Self::Timber => modern([0xDAD3C4, 0x879E98, 0xA68462].map(colour)),
            Self::Ceramic => future([0xDEE3EA, 0x7FA6BE, 0xB9C1CC].map(colour)),
            Self::Graphite => future([0x4A5060, 0x9FC0C8, 0x636A7A].map(colour)),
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

/// Corrugated sheets between girders, under a pipe, over tread plate.
fn industrial([sheet, girder, plate]: [Vec3; 3]) -> Surfaces {
    let ridge = |along: f32| (along.fract() - 0.5).abs();
    let wall = |point: Vec2| match point.y {
        ..0.08 | 0.94.. => girder,
        0.72..0.8 => girder * (1.7 - 16.0 * (point.y - 0.77).abs()),
        _ if point.x < 0.12 => girder * if ridge(point.y * 8.0) < 0.15 { 1.5 } else { 1.1 },
        _ => sheet * (0.82 + 0.5 * ridge(point.x * 8.0) + 0.06 * noise(point * vec2(8.0, 2.0))),
    };
    let tread =
        |point: Vec2| ridge(4.0 * (point.x + point.y)).max(ridge(4.0 * (point.x - point.y)));
    surfaces(wall, |point| {
        plate * masonry(point, Vec2::ONE, 0.0) * if tread(point) < 0.22 { 1.18 } else { 0.95 }
    })
}

/// Smooth panels around a band of windows, over long boards.
fn modern([panel, glass, board]: [Vec3; 3]) -> Surfaces {
    let wall = |point: Vec2| match point.y {
        ..0.04 => board * 0.6,
        0.42..0.82 if (point.x * 2.0).fract() < 0.08 => panel * 0.55,
        0.44..0.8 => glass * (0.55 + 0.6 * point.y + 0.12 * (point.x * 2.0).fract()),
        0.42..0.82 => panel * 0.55,
        _ => panel,
    };
    surfaces(wall, |point| board * masonry(point, vec2(1.0, 8.0), 0.4))
}

/// Bevelled plates with strips of light, over octagons.
fn future([plate, strip, deck]: [Vec3; 3]) -> Surfaces {
    let outside_octagon = |point: Vec2| {
        let from_middle = (point.fract() - 0.5).abs();
        (from_middle.max_element() - 0.46).max(from_middle.element_sum() - 0.72)
    };
    let wall = |point: Vec2| {
        let trace = 0.2 + ((point.x - 0.5).abs() - 0.15).clamp(0.0, 0.12);
        match outside_octagon(point * vec2(1.0, 2.0)) {
            _ if (point.y - trace).abs() < 0.018 || (point.y - 0.9).abs() < 0.018 => strip,
            ..0.0 => plate,
            _ => plate * 0.68,
        }
    };
    surfaces(
        wall,
        |point| if outside_octagon(point * 2.0) < 0.0 { deck } else { deck.lerp(strip, 0.6) },
    )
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
