//! The pictures of doors, props and the body. Each object has a colour and a shape of its own.

use std::sync::LazyLock;

use glam::{Vec2, Vec3, vec2};

use super::texture::{Texture, colour, noise};
use crate::builtin::floor::{DOOR_HALF_WIDTH, DOOR_HEIGHT};

const FRAME_WIDTH: f32 = 0.45;
/// The size of a door's picture, which includes its frame.
pub const FRAMED_HALF_WIDTH: f32 = DOOR_HALF_WIDTH + FRAME_WIDTH;
pub const FRAMED_HEIGHT: f32 = DOOR_HEIGHT + FRAME_WIDTH;

pub static ART: LazyLock<Art> = LazyLock::new(Art::paint);

pub struct Art {
    pub closed_door: Texture,
    pub locked_door: Texture,
    pub boxed_door: Texture,
    pub open_door: Texture,
    pub entrance: Texture,
    pub exit: Texture,
    pub key: Texture,
    pub orb: Texture,
    pub hurdle: Texture,
    pub pushed_box: Texture,
    pub target: Texture,
    /// Hovers over the target, which the box would otherwise hide from whoever pushes it.
    pub target_marker: Texture,
    pub undo: Texture,
    pub pit_side: Texture,
    /// Two phases of its spin.
    pub hazard: [Texture; 2],
    /// Standing, with either foot lifted, and in the air.
    pub body: [Texture; 4],
}

impl Art {
    fn paint() -> Self {
        Self {
            closed_door: door(0x0E7A2C, Some(0x1FC24A), 0xB8FFC0, |point| {
                (0.55..0.9).contains(&point.length())
            }),
            locked_door: door(0x8E0F14, Some(0xE0222A), 0x2A0608, is_keyhole),
            boxed_door: door(0x4A148C, Some(0x8432E6), 0xE6CCFF, |point| {
                (0.5..0.9).contains(&point.abs().max_element())
            }),
            open_door: door(0xF2FFF6, None, 0, |_| false),
            entrance: door(0x3E3E44, Some(0x17171B), 0x55555C, |point| {
                (point.abs() + 0.1).fract().min_element() < 0.2
            }),
            exit: door(0xFFE81A, Some(0x2B2608), 0xFFF02A, is_arrow),
            key: centred(key),
            orb: centred(orb),
            hurdle: Texture::paint(|point| {
                Some(colour(if (point.x + 0.2 * point.y).fract() < 0.7 {
                    0xFF6A0D
                } else {
                    0x33200F
                }))
            }),
            pushed_box: centred(pushed_box),
            target: centred(|point| {
                Some(colour(if (point.abs().max_element() * 2.5).fract() < 0.6 {
                    0x00E8D0
                } else {
                    0x067A78
                }))
            }),
            target_marker: centred(|point| {
                let is_inside = point.x.abs() < 0.5 * (point.y + 1.0);
                is_inside.then(|| colour(if point.x < 0.0 { 0x20FFE4 } else { 0x00C8B8 }))
            }),
            undo: centred(|point| {
                Some(colour(if (point.x.abs() - point.y.abs()).abs() < 0.22 {
                    0xFFE4EA
                } else {
                    0xE8104C
                }))
            }),
            pit_side: Texture::paint(|point| {
                Some(colour(0x241F1C) * point.y * point.y * (1.0 + 0.2 * noise(point * 8.0)))
            }),
            hazard: [0.0, 0.5].map(|phase| centred(|point| hazard(point, phase))),
            body: [[0.0, 0.0], [0.3, 0.0], [0.0, 0.3], [0.3, 0.3]]
                .map(|lifts| centred(|point| body(point, lifts))),
        }
    }
}

/// Paints with coordinates from -1 to 1.
pub fn centred(painter: impl Fn(Vec2) -> Option<Vec3>) -> Texture {
    Texture::paint(|point| painter(2.0 * point - 1.0))
}

/// A leaf in a frame. `has_emblem` takes a point in game units from the leaf's middle.
pub fn door(
    frame: u32,
    leaf: Option<u32>,
    emblem: u32,
    has_emblem: impl Fn(Vec2) -> bool,
) -> Texture {
    Texture::paint(|point| {
        let point = vec2((2.0 * point.x - 1.0) * FRAMED_HALF_WIDTH, point.y * FRAMED_HEIGHT);
        // The frame overlaps the opening a little, so that no gap shows in the coarser copies.
        let inside_frame = (DOOR_HALF_WIDTH - point.x.abs()).min(DOOR_HEIGHT - point.y) - 0.05;
        if inside_frame < 0.0 {
            return Some(colour(frame));
        }
        let paint = if has_emblem(point - vec2(0.0, 2.8)) { emblem } else { leaf? };
        Some(colour(paint) * (0.8 + 0.6 * inside_frame).min(1.0))
    })
}

fn is_keyhole(point: Vec2) -> bool {
    point.distance(vec2(0.0, 0.4)) < 0.6 || (point.y > -1.1 && point.x.abs() < 0.2 - 0.3 * point.y)
}

fn is_arrow(point: Vec2) -> bool {
    let half_width = if point.y > 0.2 { 0.85 * (1.8 - point.y) } else { 0.55 };
    point.y > -1.9 && point.x.abs() < half_width
}

fn key(point: Vec2) -> Option<Vec3> {
    // Distances outside each part. The picture is half as tall again as it is wide.
    let point = point * vec2(1.0, 1.5);
    let bar = |centre: Vec2, half: Vec2| ((point - centre).abs() - half).max_element();
    let bow = (point.distance(vec2(0.0, 0.68)) - 0.5).abs() - 0.24;
    let teeth = bar(vec2(0.35, -1.2), vec2(0.35, 0.17)).min(bar(vec2(0.3, -0.62), vec2(0.3, 0.15)));
    match bow.min(teeth).min(bar(vec2(0.0, -0.6), vec2(0.21, 0.8))) {
        ..0.0 => Some(colour(0xFFB400) + 0.08 * point.y.max(0.0)),
        ..0.07 => Some(colour(0x8A4E00)),
        _ => None,
    }
}

fn orb(point: Vec2) -> Option<Vec3> {
    let gleam = (1.0 - 1.5 * point.distance(vec2(-0.25, 0.3))).max(0.0);
    (point.length() < 1.0).then(|| colour(0x0A50FF).lerp(colour(0xC8EBFF), gleam))
}

fn pushed_box(point: Vec2) -> Option<Vec3> {
    Some(colour(match point.abs().max_element() {
        0.8.. => 0xA8168A,
        0.3..0.5 => 0xFFC4F0,
        _ => 0xF53CC8,
    }))
}

/// A toothed wheel, turned by `phase` of a tooth.
fn hazard(point: Vec2, phase: f32) -> Option<Vec3> {
    let tooth = (point.to_angle() / std::f32::consts::TAU * 8.0 + phase).rem_euclid(1.0);
    match point.length() {
        ..0.2 => Some(colour(0xFF3A1A)),
        ..0.58 => Some(colour(0x18181C)),
        radius => (radius < 1.05 - (tooth - 0.5).abs() * 0.8).then(|| colour(0xFF3A1A)),
    }
}

/// A figure with a rucksack, from behind. `lifts` raises the left and the right foot.
fn body(point: Vec2, lifts: [f32; 2]) -> Option<Vec3> {
    let is_in =
        |centre: Vec2, half: Vec2| ((point - centre) / half).abs().powf(3.0).element_sum() < 1.0;
    let (side, lift) = if point.x < 0.0 { (-1.0, lifts[0]) } else { (1.0, lifts[1]) };
    let parts = [
        (vec2(0.0, 0.76), vec2(0.42, 0.24), 0x3A281E),
        (vec2(0.0, 0.16), vec2(0.4, 0.27), 0x8C6844),
        (vec2(0.0, 0.14), vec2(0.62, 0.42), 0x38465A),
        (vec2(0.74 * side, 0.18 + 0.4 * lift), vec2(0.2, 0.28), 0x2E3A4C),
        (vec2(0.76 * side, -0.14 + 0.5 * lift), vec2(0.17, 0.09), 0xD2A482),
        (vec2(0.28 * side, -0.9 + lift), vec2(0.25, 0.1), 0xD8D8D4),
        (vec2(0.28 * side, -0.52 + 0.5 * lift), vec2(0.25, 0.4 - 0.5 * lift), 0x24262E),
    ];
    let (.., paint) = parts.into_iter().find(|&(centre, half, _)| is_in(centre, half))?;
    Some(colour(paint) * (1.0 - 0.15 * point.x))
}
