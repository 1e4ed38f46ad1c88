//! The pictures of what only the upper floors have: platforms, robots and one-way doors.

use std::sync::LazyLock;

use glam::{Vec2, Vec3, vec2};

use super::art::{centred, door};
use super::texture::{Texture, colour};

pub static MACHINES: LazyLock<Machines> = LazyLock::new(Machines::paint);

pub struct Machines {
    pub one_way_door: Texture,
    /// The same door from behind.
    pub barred_door: Texture,
    /// While there is time to get on or across.
    pub staying_platform: Texture,
    pub leaving_platform: Texture,
    pub turret: Texture,
    pub shot: Texture,
    pub patroller: Texture,
    pub chaser: Texture,
}

/// The centre, half size and colour of a rounded part. Earlier parts cover later ones.
type Part = (Vec2, Vec2, u32);

const EYE: u32 = 0xFF2A1A;
const IRON: u32 = 0x22242A;

impl Machines {
    fn paint() -> Self {
        Self {
            one_way_door: door(0x0E7A2C, Some(0x1FC24A), 0xB8FFC0, |point| {
                point.x.abs() < 1.0
                    && point.y.abs() < 1.8
                    && (point.y + point.x.abs()).rem_euclid(1.2) < 0.45
            }),
            barred_door: door(0x3E3E44, Some(0x5A5E66), 0xE8E8E8, |point| {
                point.abs().cmplt(vec2(1.1, 0.3)).all()
            }),
            staying_platform: centred(|point| platform(point, 0x9CF51E)),
            leaving_platform: centred(|point| platform(point, 0xB4501E)),
            turret: robot(&[
                (vec2(0.0, 0.35), vec2(0.22, 0.2), EYE),
                (vec2(0.0, 0.35), vec2(1.0, 0.14), IRON),
                (vec2(0.0, 0.35), vec2(0.62, 0.55), 0xC8CCD4),
                (vec2(0.0, -0.85), vec2(0.8, 0.15), IRON),
                (vec2(0.0, -0.4), vec2(0.3, 0.5), IRON),
            ]),
            shot: centred(|point| {
                (point.length() < 1.0).then(|| colour(0xFFF6C8).lerp(colour(EYE), point.length()))
            }),
            patroller: robot(&[
                (vec2(0.0, 0.68), vec2(0.42, 0.1), EYE),
                (vec2(0.0, 0.68), vec2(0.58, 0.3), IRON),
                (vec2(0.0, -0.1), vec2(0.72, 0.5), 0xF0F0F4),
                (vec2(0.0, -0.75), vec2(1.0, 0.25), IRON),
            ]),
            chaser: robot(&[
                (vec2(0.25, 0.4), vec2(0.15, 0.12), 0xFFF6C8),
                (vec2(0.0, 0.15), vec2(0.68, 0.65), EYE),
                (vec2(0.82, 0.4), vec2(0.18, 0.55), IRON),
                (vec2(0.45, -0.65), vec2(0.2, 0.35), IRON),
            ]),
        }
    }
}

/// A steel deck, whose rim and cross are lit.
fn platform(point: Vec2, lamps: u32) -> Option<Vec3> {
    let is_lamp = point.abs().max_element() > 0.7 || point.abs().min_element() < 0.12;
    Some(colour(if is_lamp { lamps } else { 0x8A9098 }))
}

/// The left half mirrors the right.
fn robot(parts: &[Part]) -> Texture {
    centred(|point| {
        let mirrored = point.with_x(point.x.abs());
        let covers = |&&(centre, half, _): &&Part| {
            let reach = ((mirrored - centre) / half).abs();
            (reach * reach * reach).element_sum() < 1.0
        };
        parts.iter().find(covers).map(|&(.., paint)| colour(paint) * (1.0 - 0.15 * point.x))
    })
}
