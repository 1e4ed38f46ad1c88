//! Tests that set up or inspect a game from the inside.

mod labels;
mod rules;
mod solvable;

use glam::{Vec2, vec2};

use super::body::Body;
use super::floor::{Prop, PropKind};
use super::geometry::{Heading, Rect, Side};
use super::rules::Game;
use super::{Tower, TowerOptions};

/// Floor 1's two empty rooms. The body stands in the middle of the first and faces its door.
fn two_rooms() -> Tower {
    let faces_east =
        |tower: &Tower| tower.game.floor.spaces[0].doors().any(|(side, ..)| side == Side::East);
    let mut tower =
        (0..).map(|seed| Tower::new(seed, 1, TowerOptions::default())).find(faces_east).unwrap();
    place(&mut tower, Vec2::ZERO, Side::East);
    tower
}

fn edit(tower: &mut Tower) -> &mut Game {
    tower.view.take();
    &mut tower.game
}

fn place(tower: &mut Tower, position: Vec2, facing: Side) {
    let game = edit(tower);
    game.body = Body { position, heading: Heading::toward(facing), ..Body::spawn(&game.floor) };
}

/// Puts a prop in the first room, `east` of its middle.
fn add(tower: &mut Tower, kind: PropKind, east: f32, half: Vec2) {
    edit(tower).floor.props.push(Prop {
        kind,
        room: 0,
        bounds: Rect { centre: vec2(east, 0.0), half },
    });
}
