//! The theme and the sun that a floor is drawn with.

use glam::{Vec2, Vec3};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::camera::HORIZON;
use super::texture::{Light, Packed, colour, pack};
use super::themes::{Material, Surfaces};
use super::{Sun, Visuals};
use crate::Frame;
use crate::builtin::geometry::{Heading, Side};

/// The share of full sunlight that reaches shaded ground.
const SHADE: f32 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Appearance {
    #[serde(rename = "theme")]
    material: Material,
    /// From the foot of a wall to the end of its shadow.
    shadow: Vec2,
    sunlight: Vec3,
}

/// An [`Appearance`] worked out for drawing.
pub struct Lighting {
    pub surfaces: &'static Surfaces,
    pub shadow: Vec2,
    pub sunlit: Light,
    pub shaded: Light,
    pub indoors: Light,
    pub sky: [Packed; Frame::SIDE],
    walls: [Light; 4],
}

impl Appearance {
    pub fn draw(number: u32, visuals: Visuals, random: &mut ChaCha8Rng) -> Self {
        let material = Material::draw(&visuals.themes.on_floor(number), random);
        let (lengths, tints, strengths) = match visuals.sun {
            Sun::Fixed => {
                return Self { material, shadow: Vec2::new(2.0, 2.5), sunlight: Vec3::ONE };
            }
            Sun::Mild => (1.5..5.0, 0.93..1.0, 0.88..1.08),
            Sun::Extreme => (0.5..12.0, 0.55..1.0, 0.6..1.2),
        };
        let shadow = Heading::new(random.random_range(0..Heading::COUNT)).direction()
            * random.random_range(lengths);
        let tint = Vec3::from_array(std::array::from_fn(|_| random.random_range(tints.clone())));
        Self { material, shadow, sunlight: tint * random.random_range(strengths) }
    }

    pub fn lighting(&self) -> Lighting {
        let light = |strength: f32| Light::new(self.sunlight * strength);
        let (high_sky, low_sky) = (colour(0x8FA9C4), colour(0xE4E6E2));
        let sky =
            |row: usize| high_sky.lerp(low_sky, (row as f32 / HORIZON).min(1.0)) * self.sunlight;
        Lighting {
            surfaces: self.material.surfaces(),
            shadow: self.shadow,
            sunlit: light(1.0),
            shaded: light(SHADE),
            indoors: light(0.56),
            sky: std::array::from_fn(|row| pack(sky(row).extend(0.0))),
            walls: Side::ALL.map(|side| {
                light(0.87 + 0.15 * side.outward().dot(self.shadow.normalize_or_zero()))
            }),
        }
    }
}

impl Lighting {
    /// The light on an upright surface that is seen by looking toward `side`.
    pub fn wall(&self, side: Side) -> Light {
        self.walls[side as usize]
    }
}
