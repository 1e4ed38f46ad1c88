//! Colours, light, and square textures that are painted by a function.

use glam::{Vec2, Vec3, Vec4, vec2};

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
pub struct Light([u8; 3]);

impl Light {
    pub const FULL: Self = Self([u8::MAX; 3]);

    pub fn new(strength: Vec3) -> Self {
        Self(strength.to_array().map(|channel| (channel * 255.0) as u8))
    }

    /// The lit colour, with a top byte of zero.
    pub fn shine_on(self, texel: Packed) -> Packed {
        let lit = |channel: usize| {
            let mask = 0xFF << (8 * channel);
            (((texel & mask) * u32::from(self.0[channel])) >> 8) & mask
        };
        lit(0) | lit(1) | lit(2)
    }
}

/// It repeats, and holds ever smaller copies so that distant surfaces do not shimmer.
pub struct Texture {
    /// Each is column-major, and half as wide as the one before.
    levels: [Vec<Packed>; LEVELS as usize],
}

impl Texture {
    /// `painter` takes a point of the unit square, with y upward, and gives `None` where it is clear.
    pub fn paint(painter: impl Fn(Vec2) -> Option<Vec3>) -> Self {
        let point =
            |index: usize| (vec2((index / SIDE) as f32, (index % SIDE) as f32) + 0.5) / SIDE as f32;
        let finest: Vec<Vec4> = (0..SIDE * SIDE)
            .map(|index| painter(point(index)).map_or(Vec4::ZERO, |paint| paint.extend(1.0)))
            .collect();
        Self { levels: std::array::from_fn(|level| shrink(&finest, 1 << level)) }
    }

    /// The copy whose texels suit a pixel that covers `footprint` of the texture's side.
    pub fn level(&self, footprint: f32) -> Level<'_> {
        // The exponent of a float is its logarithm, at no cost.
        let exponent = |number: f32| (number.to_bits() >> (f32::MANTISSA_DIGITS - 1)) as u8;
        let texels_covered = footprint * (1.4 * SIDE as f32);
        let level =
            u32::from(exponent(texels_covered).saturating_sub(exponent(1.0))).min(LEVELS - 1);
        Level { texels: &self.levels[level as usize], side_bits: SIDE_BITS - level }
    }
}

/// Averages blocks of `factor`×`factor` texels. Clear texels thin a block without darkening it.
fn shrink(finest: &[Vec4], factor: usize) -> Vec<Packed> {
    let side = SIDE / factor;
    let average = |index: usize| {
        let corner = (index / side * SIDE + index % side) * factor;
        let sum: Vec4 = (0..factor * factor)
            .map(|inner| finest[corner + inner / factor * SIDE + inner % factor])
            .sum();
        pack(
            (sum.truncate() / sum.w.max(1.0))
                .extend((1.1 * sum.w / (factor * factor) as f32).min(1.0)),
        )
    };
    (0..side * side).map(average).collect()
}

/// A texture coordinate in which 2³² is the whole side, so that overflow repeats the texture.
pub fn fixed(coordinate: f32) -> u32 {
    ((coordinate * 65536.0) as i32 as u32) << 16
}

#[derive(Clone, Copy)]
pub struct Level<'a> {
    texels: &'a [Packed],
    side_bits: u32,
}

impl Level<'_> {
    /// The coordinates come from [`fixed`].
    pub fn texel(self, x: u32, y: u32) -> Packed {
        let shift = u32::BITS - self.side_bits;
        self.texels[((x >> shift) << self.side_bits | y >> shift) as usize]
    }
}
