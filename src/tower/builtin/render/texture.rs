//! Colours, light, and square textures that are painted by a function.

use std::array::from_fn;

use glam::{Vec2, Vec3, Vec4, vec2};
use wide::{bytemuck::cast, i16x8, u8x16, u16x8};

/// Red, green and blue from the lowest byte up. A texel's top byte is its opacity.
pub type Packed = u32;

const SIDE_BITS: u32 = 6;
const SIDE: usize = 1 << SIDE_BITS;
/// The coarsest level is 4×4.
const LEVELS: u32 = 5;

/// From 0xRRGGBB to channels between 0 and 1.
pub fn colour(hex: u32) -> Vec3 {
    let [_, red, green, blue] = hex.to_be_bytes().map(f32::from);
    Vec3::new(red, green, blue) / 255.0
}

pub fn pack(colour: Vec4) -> Packed {
    u32::from_le_bytes(colour.to_array().map(|channel| (channel * 255.0) as u8))
}

pub fn is_opaque(texel: Packed) -> bool {
    texel >> 31 == 1
}

/// A fixed value between -1 and 1 for each cell of the unit grid.
pub fn noise(point: Vec2) -> f32 {
    let cell = point.floor().as_ivec2().as_uvec2();
    let mixed = (cell.x.wrapping_mul(0x9E37_79B1) ^ cell.y.wrapping_mul(0x85EB_CA77))
        .wrapping_add(0x1656_67B1);
    ((mixed ^ mixed >> 15).wrapping_mul(0x2C1B_3C6D) >> 16) as f32 / 32768.0 - 1.0
}

/// The share of each channel that a surface gives back, in 255ths.
#[derive(Clone, Copy, Debug)]
pub struct Light(u16x8);

impl Light {
    pub const FULL: Self = Self(u16x8::from_array([255, 255, 255, 0, 0, 0, 0, 0]));

    pub fn new(strength: Vec3) -> Self {
        Self(spread(pack(strength.extend(0.0))))
    }

    /// The lit colour, with a top byte of zero.
    pub fn shine_on(self, texel: Packed) -> Packed {
        let lit = cast::<_, i16x8>((spread(texel) * self.0) >> 8_u32);
        cast::<_, [Packed; 4]>(u8x16::narrow_i16x8(lit, lit))[0]
    }
}

/// A lane for each byte, so that one multiplication lights all three channels.
fn spread(colour: Packed) -> u16x8 {
    u16x8::from_u8x16_low(cast([colour, 0, 0, 0]))
}

/// It repeats, and holds ever coarser copies so that distant surfaces do not shimmer.
pub struct Texture {
    levels: Box<[Level; LEVELS as usize]>,
}

impl Texture {
    /// `painter` takes a point of the unit square, with y upward, and gives `None` where it is clear.
    pub fn paint(painter: impl Fn(Vec2) -> Option<Vec3>) -> Self {
        let point =
            |index: usize| (vec2((index / SIDE) as f32, (index % SIDE) as f32) + 0.5) / SIDE as f32;
        let finest: Vec<Vec4> = (0..SIDE * SIDE)
            .map(|index| painter(point(index)).map_or(Vec4::ZERO, |paint| paint.extend(1.0)))
            .collect();
        Self { levels: Box::new(from_fn(|level| blur(&finest, 1 << level))) }
    }

    /// The copy whose texels suit a pixel that covers `footprint` of the texture's side.
    pub fn level(&self, footprint: f32) -> &Level {
        // The exponent of a float is its logarithm, at no cost.
        let exponent = |number: f32| (number.to_bits() >> (f32::MANTISSA_DIGITS - 1)) as u8;
        let texels_covered = footprint * (1.4 * SIDE as f32);
        let level =
            u32::from(exponent(texels_covered).saturating_sub(exponent(1.0))).min(LEVELS - 1);
        &self.levels[level as usize]
    }
}

/// Averages blocks of `factor`×`factor` texels. Clear texels thin a block without darkening it.
fn blur(finest: &[Vec4], factor: usize) -> Level {
    let side = SIDE / factor;
    let average = |index: usize| {
        let corner = (index / side * SIDE + index % side) * factor;
        let sum: Vec4 = (0..factor * factor)
            .map(|inner| finest[corner + inner / factor * SIDE + inner % factor])
            .sum();
        let opacity = (1.1 * sum.w / (factor * factor) as f32).min(1.0);
        pack((sum.truncate() / sum.w.max(1.0)).extend(opacity))
    };
    let blocks: Vec<_> = (0..side * side).map(average).collect();
    Level(from_fn(|x| from_fn(|y| blocks[x / factor * side + y / factor])))
}

/// A texture coordinate in which 2³² is the whole side, so that overflow repeats the texture.
pub fn fixed(coordinate: f32) -> u32 {
    ((coordinate * 65536.0) as i32 as u32) << 16
}

/// Column-major. Coarse ones have the full size too, so that finding a texel takes two fixed shifts.
pub struct Level([[Packed; SIDE]; SIDE]);

impl Level {
    /// The coordinates come from [`fixed`].
    pub fn texel(&self, x: u32, y: u32) -> Packed {
        let shift = u32::BITS - SIDE_BITS;
        self.0[(x >> shift) as usize][(y >> shift) as usize]
    }
}
