//! Which rooms an upper floor has, and where they lie on a grid.

use glam::IVec2;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::builtin::geometry::Side;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    Lock(KeyPlace),
    Puzzle,
    /// It has a dead end beside the way on.
    Fork,
    Key,
    /// A dead end that holds nothing but time.
    Orbs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyPlace {
    SameRoom,
    DeadEnd,
    /// Three rooms that lead back to the lock's, through a one-way door.
    Loop,
}

pub struct Room {
    pub role: Role,
    pub cell: IVec2,
    pub way_in: Side,
    /// In a dead end, the way in.
    pub way_out: Side,
}

/// A passage through `side` of the room `from`.
pub struct Link {
    pub from: usize,
    pub side: Side,
    pub to: usize,
    pub is_one_way: bool,
}

#[derive(Default)]
pub struct Layout {
    /// First those from the entrance to the exit.
    pub rooms: Vec<Room>,
    pub links: Vec<Link>,
    /// The room with the exit.
    pub last: usize,
}

/// The number of rooms from the entrance to the exit, and the roles among them that are not plain.
fn way_through(number: u32) -> (usize, Vec<Role>) {
    use {KeyPlace::*, Role::*};
    let (length, roles): (_, &[_]) = match number {
        ..30 => (5, &[Lock(DeadEnd)]),
        30..40 => (9, &[Lock(DeadEnd), Lock(SameRoom)]),
        40..50 => (8, &[Lock(DeadEnd), Lock(Loop)]),
        50..60 => (8, &[Lock(DeadEnd), Lock(Loop), Fork]),
        60..80 => (10, &[Lock(DeadEnd), Lock(Loop), Fork, Puzzle]),
        80..90 => (10, &[Lock(DeadEnd), Lock(Loop), Fork, Puzzle, Fork]),
        90.. => (13, &[Lock(DeadEnd), Lock(Loop), Fork, Puzzle, Fork, Lock(SameRoom)]),
    };
    (length, [&[Puzzle], roles].concat())
}

impl Layout {
    pub fn draw(number: u32, random: &mut ChaCha8Rng) -> Self {
        loop {
            if let Some(layout) = Self::try_to_draw(number, random) {
                return layout;
            }
        }
    }

    /// A random walk, and then what lies beside it. `None` if two rooms fall on one cell.
    fn try_to_draw(number: u32, random: &mut ChaCha8Rng) -> Option<Self> {
        let (length, mut roles) = way_through(number);
        roles.resize(length - 2, Role::Plain);
        roles.shuffle(random);

        let mut layout = Self { last: length - 1, ..Self::default() };
        let way_in = *Side::ALL.choose(random)?;
        let way_out = way_on(way_in, Role::Plain, random)?;
        layout.rooms.push(Room { role: Role::Plain, cell: IVec2::ZERO, way_in, way_out });
        for (before, role) in roles.into_iter().chain([Role::Plain]).enumerate() {
            let side = layout.rooms[before].way_out;
            layout.add(before, side, role, way_on(side.opposite(), role, random)?)?;
        }
        for index in 0..length {
            let Room { role, way_in, way_out, .. } = layout.rooms[index];
            let mut free =
                Vec::from_iter(Side::ALL.into_iter().filter(|it| ![way_in, way_out].contains(it)));
            free.shuffle(random);
            match role {
                Role::Lock(KeyPlace::DeadEnd) => layout.add_dead_end(index, free[0], Role::Key)?,
                Role::Fork => layout.add_dead_end(index, free[0], Role::Orbs)?,
                Role::Lock(KeyPlace::Loop) => layout.add_loop(index, [free[0], free[1]], random)?,
                _ => {}
            }
        }
        Some(layout)
    }

    /// Adds a room beyond `side` of the room `from`, and returns its index.
    fn add(&mut self, from: usize, side: Side, role: Role, way_out: Side) -> Option<usize> {
        let cell = self.rooms[from].cell + side.outward().as_ivec2();
        if self.rooms.iter().any(|room| room.cell == cell) {
            return None;
        }
        let to = self.rooms.len();
        self.rooms.push(Room { role, cell, way_in: side.opposite(), way_out });
        self.links.push(Link { from, side, to, is_one_way: false });
        Some(to)
    }

    fn add_dead_end(&mut self, from: usize, side: Side, role: Role) -> Option<()> {
        self.add(from, side, role, side.opposite()).map(drop)
    }

    /// Round a square, leaving by one of two neighbouring sides and coming back by the other.
    fn add_loop(
        &mut self,
        lock: usize,
        [out, back]: [Side; 2],
        random: &mut ChaCha8Rng,
    ) -> Option<()> {
        let mut roles = [Role::Key, Role::Plain, Role::Plain];
        roles.shuffle(random);
        let sides = [out, back, out.opposite(), back.opposite()];
        let mut from = lock;
        for (role, &[side, way_out]) in roles.into_iter().zip(sides.array_windows()) {
            from = self.add(from, side, role, way_out)?;
        }
        self.links.push(Link { from, side: back.opposite(), to: lock, is_one_way: true });
        Some(())
    }
}

/// Half of the rooms lead straight on. A loop needs two free sides that meet, so its room turns.
fn way_on(way_in: Side, role: Role, random: &mut ChaCha8Rng) -> Option<Side> {
    let ahead = way_in.opposite();
    let left = Side::nearest(ahead.outward().perp());
    let choices = [left, left.opposite(), ahead, ahead];
    let count = if role == Role::Lock(KeyPlace::Loop) { 2 } else { choices.len() };
    choices[..count].choose(random).copied()
}
