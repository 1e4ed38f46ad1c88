//! Draws the props and the body, as boxes, marks on the ground and pictures that face the camera.

use std::ops::Range;

use glam::{Vec2, Vec3};

use super::appearance::Lighting;
use super::art::ART;
use super::camera::{FOCAL_LENGTH, NEAR, pixels_between};
use super::canvas::{Canvas, Owner, Paint};
use super::machines::MACHINES;
use super::spaces::WALL_HEIGHT;
use super::texture::{Light, Texture};
use crate::Frame;
use crate::builtin::body::{self, Body};
use crate::builtin::floor::{Prop, PropKind, TILE};
use crate::builtin::geometry::{Heading, Rect, Side};
use crate::builtin::rules::{Game, TICKS_PER_STEP};

/// Lifts a mark clear of the ground, so that it wins the depth test.
const MARK_HEIGHT: f32 = 0.02;
const PIT_DEPTH: f32 = 2.5;
const PLATFORM_THICKNESS: f32 = 0.5;
/// Any closer, and the body would fill the frame.
const NEAREST_BODY: f32 = 0.9;

pub fn draw(canvas: &mut Canvas, game: &Game, lighting: &Lighting, spaces_in_view: &[bool]) {
    let ticks = game.floor.ticks;
    let in_view = || game.floor.props.iter().filter(|prop| spaces_in_view[prop.room]);
    // Pits and shadows alter the ground, so they go before whatever stands in front of it.
    for prop in in_view().filter(|prop| prop.kind == PropKind::Pit) {
        draw_prop(canvas, prop, ticks, lighting);
    }
    draw_shadow(canvas, game.body.position);
    for prop in in_view().filter(|prop| prop.kind != PropKind::Pit) {
        draw_prop(canvas, prop, ticks, lighting);
    }
    draw_body(canvas, &game.body, ticks / TICKS_PER_STEP, lighting);
}

fn draw_prop(canvas: &mut Canvas, prop: &Prop, ticks: u32, lighting: &Lighting) {
    let &Prop { kind, bounds, .. } = prop;
    let step = ticks / TICKS_PER_STEP;
    let owner = canvas.owner(prop.into());
    let glowing = |texture| Paint { texture, light: Light::FULL, owner };
    let bob = 0.1 * Heading::new(step).direction().y;
    let hovering = |low: f32, high: f32| low + bob..high + bob;
    let height = kind.solid_height().unwrap_or(0.0);
    let vivid_sides =
        |side: Side| Light::new(Vec3::splat(if side.outward().x == 0.0 { 0.92 } else { 0.8 }));
    let mut picture = |half_width, heights, texture| {
        draw_picture(canvas, bounds.centre, half_width, heights, glowing(texture));
    };
    match kind {
        PropKind::Key => picture(0.85, hovering(0.7, 3.25), &ART.key),
        PropKind::Orb => picture(0.75, hovering(1.0, 2.5), &ART.orb),
        PropKind::Hazard => picture(0.8, 0.0..1.6, &ART.hazard[step as usize % 2]),
        PropKind::Turret => picture(0.9, 0.0..2.0, &MACHINES.turret),
        PropKind::Shot => picture(0.55, 0.3..1.4, &MACHINES.shot),
        PropKind::Patroller => picture(0.8, 0.0..1.9, &MACHINES.patroller),
        PropKind::Chaser => picture(0.85, 0.0..1.7, &MACHINES.chaser),
        PropKind::Platform => draw_platform(canvas, prop, ticks, owner),
        PropKind::Hurdle => {
            draw_box(canvas, bounds, height, 0.0..height, 1.5, glowing(&ART.hurdle), vivid_sides);
        }
        PropKind::Box => {
            let paint = glowing(&ART.pushed_box);
            draw_box(canvas, bounds, height, 0.0..height, 2.0 * bounds.half.x, paint, vivid_sides);
        }
        PropKind::Block => {
            let texture = &lighting.surfaces.wall;
            let paint = Paint { texture, light: lighting.sunlit, owner: Owner::SCENERY };
            draw_box(canvas, bounds, height, 0.0..WALL_HEIGHT / 2.0, TILE / 2.0, paint, |side| {
                lighting.wall(side)
            });
        }
        PropKind::Target => {
            draw_mark(canvas, bounds, glowing(&ART.target));
            let marker = glowing(&ART.target_marker);
            draw_picture(canvas, bounds.centre, 0.75, hovering(2.0, 3.6), marker);
        }
        PropKind::Undo => draw_mark(canvas, bounds, glowing(&ART.undo)),
        PropKind::Pit => draw_pit(canvas, bounds, glowing(&ART.pit_side)),
    }
}

fn draw_platform(canvas: &mut Canvas, platform: &Prop, ticks: u32, owner: Owner) {
    let &Prop { bounds, elevation, motion, .. } = platform;
    let halt = motion.and_then(|motion| motion.halt(ticks)).filter(|_| elevation == 0.0);
    // Long enough to run its length, from a standing start.
    let needed = 2.0 * bounds.half.max_element() / (body::SPEED * body::TICK_SECONDS) + 15.0;
    let stays = halt.is_some_and(|halt| halt.ticks_left as f32 > needed);
    let texture = if stays { &MACHINES.staying_platform } else { &MACHINES.leaving_platform };
    let paint = Paint { texture, light: Light::FULL, owner };
    for_columns(canvas, bounds, |canvas, column, depths| {
        let sides = elevation - PLATFORM_THICKNESS..elevation;
        if depths.start > NEAR {
            canvas.upright(column, depths.start + MARK_HEIGHT, sides.clone(), sides, 0.0, paint);
        }
        canvas.level(column, elevation, depths, bounds, paint);
    });
}

fn draw_body(canvas: &mut Canvas, body: &Body, step: u32, lighting: &Lighting) {
    let pose: &Texture = match body.flight {
        Some(_) => &ART.body[3],
        None if body.velocity.length() < 0.5 * body::SPEED => &ART.body[0],
        None => &ART.body[[1, 0, 2, 0][step as usize % 4]],
    };
    if body.position.distance(canvas.camera.eye) > NEAREST_BODY {
        let paint = Paint { texture: pose, light: lighting.sunlit, owner: Owner::SCENERY };
        let heights = body.height..body.height + body::HEIGHT;
        draw_picture(canvas, body.position, body::RADIUS, heights, paint);
    }
}

/// Calls `draw` for each column whose ray crosses `bounds`, with the depths at which it does.
fn for_columns(canvas: &mut Canvas, bounds: Rect, draw: impl Fn(&mut Canvas, usize, Range<f32>)) {
    for column in 0..Frame::SIDE {
        let depths = canvas.ray(column).within(bounds);
        if depths.end > depths.start.max(NEAR) {
            draw(canvas, column, depths);
        }
    }
}

/// The texture is `texture_width` wide and spans `extent` in height. `paint` has the top's light.
fn draw_box(
    canvas: &mut Canvas,
    bounds: Rect,
    height: f32,
    extent: Range<f32>,
    texture_width: f32,
    paint: Paint,
    side_light: impl Fn(Side) -> Light,
) {
    for_columns(canvas, bounds, |canvas, column, depths| {
        if depths.start > NEAR {
            let ray = canvas.ray(column);
            let side = ray.enters(bounds);
            let across = 0.5 + bounds.offset_from(side, ray.at(depths.start)).y / texture_width;
            let paint = Paint { light: side_light(side.opposite()), ..paint };
            canvas.upright(column, depths.start, 0.0..height, extent.clone(), across, paint);
        }
        let tile = Rect::square(bounds.centre, texture_width / 2.0);
        canvas.level(column, height, depths, tile, paint);
    });
}

fn draw_mark(canvas: &mut Canvas, bounds: Rect, paint: Paint) {
    for_columns(canvas, bounds, |canvas, column, depths| {
        canvas.level(column, MARK_HEIGHT, depths, bounds, paint);
    });
}

fn draw_pit(canvas: &mut Canvas, bounds: Rect, paint: Paint) {
    for_columns(canvas, bounds, |canvas, column, depths| {
        canvas.dig(column, &depths, paint.owner);
        let across = canvas.ray(column).at(depths.end).element_sum() / TILE;
        canvas.upright(column, depths.end, -PIT_DEPTH..0.0, -PIT_DEPTH..0.0, across, paint);
    });
}

/// The columns that cover `half_width` to either side of `centre`, each with its place from 0 to 1,
/// and the depth of `centre`.
fn columns_around(
    canvas: &Canvas,
    centre: Vec2,
    half_width: f32,
) -> impl Iterator<Item = (usize, f32, f32)> + use<> {
    canvas.camera.project(centre).into_iter().flat_map(move |(middle, depth)| {
        let reach = half_width * FOCAL_LENGTH / depth;
        let place = move |column: usize| {
            (0.5 + (column as f32 + 0.5 - middle) / (2.0 * reach)).clamp(0.0, 0.999)
        };
        pixels_between(middle - reach, middle + reach)
            .map(move |column| (column, place(column), depth))
    })
}

fn draw_picture(
    canvas: &mut Canvas,
    centre: Vec2,
    half_width: f32,
    heights: Range<f32>,
    paint: Paint,
) {
    for (column, across, depth) in columns_around(canvas, centre, half_width) {
        canvas.upright(column, depth, heights.clone(), heights.clone(), across, paint);
    }
}

fn draw_shadow(canvas: &mut Canvas, centre: Vec2) {
    for (column, across, depth) in columns_around(canvas, centre, body::RADIUS) {
        let reach = 1.5 * body::RADIUS * (across * (1.0 - across)).sqrt();
        canvas.shade(column, depth - reach..depth + reach, Light::new(Vec3::splat(0.65)));
    }
}
