//! Draws the ground, walls and doors of every room and passage that a column's ray passes through.

use std::ops::Range;

use super::Object;
use super::appearance::Lighting;
use super::art::{ART, FRAMED_HALF_WIDTH, FRAMED_HEIGHT};
use super::camera::NEAR;
use super::canvas::{Canvas, Owner, Paint};
use super::machines::MACHINES;
use super::texture::{Light, Texture};
use crate::Frame;
use crate::builtin::floor::{
    Crossing, DOOR_HEIGHT, DoorState, Floor, Space, SpaceKind, TILE, Wall,
};
use crate::builtin::geometry::Rect;

pub const WALL_HEIGHT: f32 = 7.0;

/// Returns, for each space, whether any of it is in view.
pub fn draw(canvas: &mut Canvas, floor: &Floor, lighting: &Lighting) -> Vec<bool> {
    let mut in_view = vec![false; floor.spaces.len()];
    for column in 0..Frame::SIDE {
        let mut entered = 0.0;
        for crossing in floor.crossings(canvas.camera.space, canvas.ray(column)) {
            in_view[crossing.space] = true;
            let space = &floor.spaces[crossing.space];
            draw_ground(canvas, column, space, entered..crossing.distance, lighting);
            draw_wall(canvas, column, floor, crossing, lighting);
            entered = crossing.distance;
        }
    }
    in_view
}

/// A room is open to the sky, and one or two of its walls cast a shadow. A passage has a ceiling.
fn draw_ground(
    canvas: &mut Canvas,
    column: usize,
    space: &Space,
    depths: Range<f32>,
    lighting: &Lighting,
) {
    let tile = Rect::square(space.bounds.centre, TILE / 2.0);
    let paint = |light| Paint { texture: &lighting.surfaces.ground, light, owner: Owner::SCENERY };
    if space.kind == SpaceKind::Passage {
        canvas.level(column, DOOR_HEIGHT, depths.clone(), tile, paint(lighting.indoors));
        return canvas.level(column, 0.0, depths, tile, paint(lighting.indoors));
    }
    let lit_area = Rect { centre: space.bounds.centre + lighting.shadow, ..space.bounds };
    let sunlit = canvas.ray(column).within(lit_area);
    let start = sunlit.start.max(depths.start).min(depths.end);
    let end = sunlit.end.max(start).min(depths.end);
    let stretches = [
        (depths.start..start, lighting.shaded),
        (start..end, lighting.sunlit),
        (end..depths.end, lighting.shaded),
    ];
    for (depths, light) in stretches.into_iter().filter(|(depths, _)| !depths.is_empty()) {
        canvas.level(column, 0.0, depths, tile, paint(light));
    }
}

fn draw_wall(
    canvas: &mut Canvas,
    column: usize,
    floor: &Floor,
    crossing: Crossing,
    lighting: &Lighting,
) {
    let Crossing { space, side, offset, distance } = crossing;
    let kind = floor.spaces[space].kind;
    let wall = floor.spaces[space].wall(side);
    let depth = distance.max(NEAR);
    if kind == SpaceKind::Passage && floor.opening(space, side).is_some() {
        return;
    }
    let mut stone_from = 0.0;
    if offset.abs() < FRAMED_HALF_WIDTH
        && let Some((texture, thing)) = door_picture(floor, space, wall)
    {
        let owner = thing.map_or(Owner::SCENERY, |thing| canvas.owner(thing));
        let across = 0.5 + offset / (2.0 * FRAMED_HALF_WIDTH);
        // Doors glow, so their colours are the same under every sun.
        let paint = Paint { texture, light: Light::FULL, owner };
        canvas.upright(column, depth, 0.0..FRAMED_HEIGHT, 0.0..FRAMED_HEIGHT, across, paint);
        stone_from = FRAMED_HEIGHT;
    }
    let (top, light) = match kind {
        SpaceKind::Room => (WALL_HEIGHT, lighting.wall(side)),
        SpaceKind::Passage => (DOOR_HEIGHT, lighting.indoors),
    };
    let paint = Paint { texture: &lighting.surfaces.wall, light, owner: Owner::SCENERY };
    canvas.upright(column, depth, stone_from..top, 0.0..WALL_HEIGHT, 0.5 + offset / TILE, paint);
}

fn door_picture(
    floor: &Floor,
    space: usize,
    wall: Wall,
) -> Option<(&'static Texture, Option<Object>)> {
    match wall {
        Wall::Plain => None,
        Wall::Entrance => Some((&ART.entrance, None)),
        Wall::Exit => Some((&ART.exit, Some(Object::Exit))),
        Wall::Door { door, .. } if floor.doors[door].bars(space) => {
            Some((&MACHINES.barred_door, None))
        }
        Wall::Door { door, .. } => {
            let texture = match floor.doors[door].state {
                DoorState::Closed if floor.doors[door].opens_from.is_some() => {
                    &MACHINES.one_way_door
                }
                DoorState::Closed | DoorState::Released => &ART.closed_door,
                DoorState::Locked => &ART.locked_door,
                DoorState::Boxed => &ART.boxed_door,
                DoorState::Open => &ART.open_door,
            };
            Some((texture, Some(Object::Door(door))))
        }
    }
}
