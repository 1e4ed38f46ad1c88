//! Lays out a floor's rooms and doors from the tower's seed. Floors 0 to 24 are here.

use glam::Vec2;
use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::floor::{
    DOOR_HALF_WIDTH, Door, DoorState, Floor, ROOM_HALF, Space, SpaceKind, TILE, Wall,
};
use super::furnish::{Role, RoomPlan, furnish};
use super::geometry::{Rect, Side};
use super::upper;

const FIRST_LOCK_FLOOR: u32 = 5;
const FIRST_PUZZLE_FLOOR: u32 = 10;
const FIRST_BRANCH_FLOOR: u32 = 20;
/// From one room's centre to the next.
const ROOM_PITCH: f32 = 2.0 * ROOM_HALF + TILE;

/// The floor's own generator, so that a floor does not depend on how it was reached.
pub fn floor_generator(seed: u32, number: u32) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(u64::from(seed) << 32 | u64::from(number))
}

pub fn generate(number: u32, random: &mut ChaCha8Rng) -> Floor {
    if number >= upper::FIRST_FLOOR {
        return upper::generate(number, random);
    }
    let rooms = loop {
        if let Some(rooms) = arrange(number, random) {
            break rooms;
        }
    };
    let mut floor = Floor::default();
    floor.spaces.extend(rooms.iter().map(|room| Space {
        kind: SpaceKind::Room,
        bounds: Rect::square(room.centre, ROOM_HALF),
        walls: [Wall::Plain; 4],
    }));
    let last = path_length(number) - 1;
    floor.spaces[0].walls[rooms[0].way_in as usize] = Wall::Entrance;
    floor.spaces[last].walls[rooms[last].way_out as usize] = Wall::Exit;
    for (index, room) in rooms.iter().enumerate() {
        if index < last {
            connect(&mut floor, index, room.way_out, index + 1, room.role.door_out());
        } else if index > last {
            let lock_room = rooms.iter().position(|room| room.role == Role::Lock).unwrap_or(0);
            connect(&mut floor, index, room.way_in, lock_room, DoorState::Closed);
        }
        furnish(&mut floor, index, room, number, random);
    }
    floor
}

/// The rooms from the entrance to the exit, which leaves out a branch.
fn path_length(number: u32) -> usize {
    match number {
        0 => 1,
        1 => 2,
        2..FIRST_LOCK_FLOOR => 3,
        FIRST_PUZZLE_FLOOR..FIRST_BRANCH_FLOOR => 6,
        _ => 5,
    }
}

/// A random walk of rooms, then any branch. `None` if two rooms fall on one spot.
fn arrange(number: u32, random: &mut ChaCha8Rng) -> Option<Vec<RoomPlan>> {
    let mut rooms = Vec::new();
    let mut centre = Vec2::ZERO;
    let mut way_in = *Side::ALL.choose(random)?;
    for role in roles(number, random) {
        let way_out = other_side(&[way_in], random)?;
        rooms.push(RoomPlan { role, centre, way_in, way_out });
        centre += way_out.outward() * ROOM_PITCH;
        way_in = way_out.opposite();
    }
    if let Some(fork) = rooms.iter().find(|room| room.role == Role::Lock) {
        let side = other_side(&[fork.way_in, fork.way_out], random)?;
        let centre = fork.centre + side.outward() * ROOM_PITCH;
        let way_in = side.opposite();
        rooms.push(RoomPlan { role: Role::Key, centre, way_in, way_out: way_in });
    }
    let is_alone =
        |room: &RoomPlan| rooms.iter().filter(|other| other.centre == room.centre).count() == 1;
    rooms.iter().all(is_alone).then_some(rooms)
}

fn roles(number: u32, random: &mut ChaCha8Rng) -> Vec<Role> {
    let special: &[Role] = match number {
        ..FIRST_LOCK_FLOOR => return vec![Role::Plain; path_length(number)],
        FIRST_LOCK_FLOOR..FIRST_PUZZLE_FLOOR => &[Role::KeyAndLock],
        FIRST_PUZZLE_FLOOR..FIRST_BRANCH_FLOOR => &[Role::KeyAndLock, Role::Puzzle],
        FIRST_BRANCH_FLOOR.. => &[Role::Lock, Role::Puzzle],
    };
    let mut roles = vec![Role::Plain; path_length(number)];
    let between_the_ends = &mut roles[1..path_length(number) - 1];
    between_the_ends[..special.len()].copy_from_slice(special);
    between_the_ends.shuffle(random);
    roles
}

fn other_side(taken: &[Side], random: &mut ChaCha8Rng) -> Option<Side> {
    let free: Vec<Side> = Side::ALL.into_iter().filter(|side| !taken.contains(side)).collect();
    free.choose(random).copied()
}

/// Cuts a passage through `side` of room `from`, whose own door starts in `state`.
pub fn connect(floor: &mut Floor, from: usize, side: Side, to: usize, state: DoorState) {
    let passage = floor.spaces.len();
    let centre = floor.spaces[from].bounds.centre.midpoint(floor.spaces[to].bounds.centre);
    let bounds = Rect::facing(side, centre, TILE / 2.0, DOOR_HALF_WIDTH);
    let mut walls = [Wall::Plain; 4];
    for (room, side, state) in [(from, side, state), (to, side.opposite(), DoorState::Closed)] {
        let door = floor.doors.len();
        floor.doors.push(Door {
            state,
            centre: bounds.middle_of(side.opposite()),
            opens_from: None,
        });
        floor.spaces[room].walls[side as usize] = Wall::Door { door, beyond: passage };
        walls[side.opposite() as usize] = Wall::Door { door, beyond: room };
    }
    floor.spaces.push(Space { kind: SpaceKind::Passage, bounds, walls });
}
