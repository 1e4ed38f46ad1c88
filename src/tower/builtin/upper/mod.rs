//! Floors 25 to 99: larger rooms, more locks and puzzles, dead ends and loops.

mod furnish;
mod layout;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use self::layout::{Layout, Link, Role};
use super::floor::{DoorState, Floor, Space, SpaceKind, TILE, Wall};
use super::geometry::Rect;
use super::plan::connect;

pub const FIRST_FLOOR: u32 = 25;

pub fn generate(number: u32, random: &mut ChaCha8Rng) -> Floor {
    let tiles = match number {
        ..45 => 4_u8,
        45..60 => random.random_range(4..=5),
        60.. => 5,
    };
    let half = f32::from(tiles) * TILE / 2.0;
    let Layout { rooms, links, last } = Layout::draw(number, random);

    let mut floor = Floor::default();
    floor.spaces.extend(rooms.iter().map(|room| Space {
        kind: SpaceKind::Room,
        bounds: Rect::square(room.cell.as_vec2() * (2.0 * half + TILE), half),
        walls: [Wall::Plain; 4],
    }));
    floor.spaces[0].walls[rooms[0].way_in as usize] = Wall::Entrance;
    floor.spaces[last].walls[rooms[last].way_out as usize] = Wall::Exit;
    for Link { from, side, to, is_one_way } in links {
        let state = match rooms[from].role {
            _ if side != rooms[from].way_out => DoorState::Closed,
            Role::Lock(_) => DoorState::Locked,
            Role::Puzzle => DoorState::Boxed,
            Role::Plain | Role::Fork | Role::Key | Role::Orbs => DoorState::Closed,
        };
        let passage = floor.spaces.len();
        connect(&mut floor, from, side, to, state);
        if let Some(far_door) = floor.doors.last_mut().filter(|_| is_one_way) {
            far_door.opens_from = Some(passage);
        }
    }
    for (index, room) in rooms.iter().enumerate() {
        furnish::furnish(&mut floor, index, room, number, random);
    }
    floor
}
