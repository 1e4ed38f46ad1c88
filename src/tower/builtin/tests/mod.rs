//! Tests that set up or inspect a game from the inside.

mod labels;
mod rules;
mod solvable;
mod solver;
mod upper_rules;
mod visuals;

use glam::{Vec2, vec2};

use super::body::Body;
use super::floor::{Prop, PropKind};
use super::geometry::{Heading, Rect, Side};
use super::rules::Game;
use super::{Tower, TowerOptions};
use crate::Action;

/// Floor 1's two empty rooms. The body stands in the middle of the first and faces its door.
fn two_rooms() -> Tower {
    let faces_east =
        |tower: &Tower| tower.game.floor.spaces[0].doors().any(|(side, ..)| side == Side::East);
    let mut tower =
        (0..).map(|seed| Tower::new(seed, 1, TowerOptions::default())).find(faces_east).unwrap();
    place(&mut tower, Vec2::ZERO, Side::East);
    tower
}

const WAIT: u8 = 0;
const JUMP: u8 = 3;
const LEFT: u8 = 6;
const RUN: u8 = 18;
const RUN_AND_JUMP: u8 = 21;

/// Repeats an action, and returns the rewards that were not zero.
fn repeat(tower: &mut Tower, action: u8, steps: usize) -> Vec<f32> {
    let rewards = (0..steps).map(|_| tower.advance(Action::new(action).unwrap()));
    rewards.filter(|&reward| reward != 0.0).collect()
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
    edit(tower).floor.props.push(Prop::new(kind, 0, Rect { centre: vec2(east, 0.0), half }));
}
