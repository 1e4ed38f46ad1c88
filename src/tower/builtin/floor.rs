//! What a floor is made of: rooms, the passages between them, doors and props.

use glam::Vec2;
use serde::{Deserialize, Serialize};

use super::geometry::{Heading, Ray, Rect, Side};
use super::motion::Motion;

/// Lengths are in the Unity game's units. A wall is one tile thick.
pub const TILE: f32 = 5.0;
/// Of the 3×3 tiles of a room on the lower floors.
pub const ROOM_HALF: f32 = 1.5 * TILE;
pub const DOOR_HALF_WIDTH: f32 = 1.6;
pub const DOOR_HEIGHT: f32 = 5.0;
pub const HAZARD_ORBIT_RADIUS: f32 = 2.6;
/// A hazard circles its room in 6 seconds.
const HAZARD_TICKS_PER_HEADING: u32 = 15;
/// In units a tick: half of the body's speed.
const CHASER_PACE: f32 = 0.06;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Floor {
    /// The first is the room with the entrance.
    pub spaces: Vec<Space>,
    pub doors: Vec<Door>,
    pub props: Vec<Prop>,
    /// Where the undo tile returns a box that is not on [`Motion::Rails`].
    pub box_start: Vec2,
    /// Since the body arrived.
    pub ticks: u32,
}

/// A room, or a passage through the wall between two rooms, with a door at each end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub kind: SpaceKind,
    pub bounds: Rect,
    /// Indexed by [`Side`].
    pub walls: [Wall; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SpaceKind {
    Room,
    Passage,
}

/// What stands in the middle of a wall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wall {
    Plain,
    Entrance,
    Exit,
    /// Indices into the floor's doors and spaces.
    Door {
        door: usize,
        beyond: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Door {
    pub state: DoorState,
    pub centre: Vec2,
    /// For a one-way door, the only space from which it opens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opens_from: Option<usize>,
}

impl Door {
    /// Whether it is a one-way door, met from behind.
    pub fn bars(&self, space: usize) -> bool {
        self.state == DoorState::Closed && self.opens_from.is_some_and(|from| from != space)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DoorState {
    Closed,
    Locked,
    /// Shut until the box is on its target.
    Boxed,
    /// A boxed door once the puzzle is solved. It is a closed door that has paid its reward already.
    Released,
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prop {
    pub kind: PropKind,
    pub room: usize,
    pub bounds: Rect,
    /// Tells apart the props of one kind in a room of the upper floors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    pub motion: Option<Motion>,
    /// Of a platform's top.
    #[serde(default, skip_serializing_if = "is_default")]
    pub elevation: f32,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Prop {
    pub fn new(kind: PropKind, room: usize, bounds: Rect) -> Self {
        Self { kind, room, bounds, id: 0, motion: None, elevation: 0.0 }
    }

    /// Puts a prop that follows the clock where it is after `ticks`.
    pub fn follow_clock(&mut self, ticks: u32) {
        if let Some(place) = self.motion.and_then(|motion| motion.place(ticks)) {
            self.bounds.centre = place.truncate();
            self.elevation = place.z;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PropKind {
    Key,
    Orb,
    Hurdle,
    Block,
    Box,
    Target,
    Undo,
    Pit,
    Hazard,
    /// A lift or a ferry, in a pit too wide to jump.
    Platform,
    Turret,
    Shot,
    Patroller,
    Chaser,
}

impl PropKind {
    /// The height of a prop that stops the body and can be stood on.
    pub fn solid_height(self) -> Option<f32> {
        match self {
            Self::Hurdle => Some(0.9),
            Self::Box => Some(1.4),
            Self::Block => Some(2.0),
            _ => None,
        }
    }
}

/// The place where a ray leaves a space.
#[derive(Clone, Copy, Debug)]
pub struct Crossing {
    pub space: usize,
    pub distance: f32,
    pub side: Side,
    /// Along the wall, from its middle.
    pub offset: f32,
}

impl Space {
    pub fn wall(&self, side: Side) -> Wall {
        self.walls[side as usize]
    }

    pub fn side_with(&self, wall: Wall) -> Option<Side> {
        Side::ALL.into_iter().find(|&side| self.wall(side) == wall)
    }

    /// Each door's side, its index, and the space beyond it.
    pub fn doors(&self) -> impl Iterator<Item = (Side, usize, usize)> {
        Side::ALL.into_iter().filter_map(|side| match self.wall(side) {
            Wall::Door { door, beyond } => Some((side, door, beyond)),
            _ => None,
        })
    }
}

impl Floor {
    /// The space beyond a wall, if the wall has an open door.
    pub fn opening(&self, space: usize, side: Side) -> Option<usize> {
        match self.spaces[space].wall(side) {
            Wall::Door { door, beyond } if self.doors[door].state == DoorState::Open => {
                Some(beyond)
            }
            _ => None,
        }
    }

    /// Follows a ray from inside `space` through open doors. The last crossing is where it stops.
    pub fn crossings(&self, space: usize, ray: Ray) -> impl Iterator<Item = Crossing> {
        let leave = move |space: usize| {
            let bounds = self.spaces[space].bounds;
            let (distance, side) = ray.leaves(bounds);
            Crossing { space, distance, side, offset: bounds.offset_from(side, ray.at(distance)).y }
        };
        std::iter::successors(Some(leave(space)), move |last| {
            self.opening(last.space, last.side)
                .filter(|_| last.offset.abs() <= DOOR_HALF_WIDTH)
                .map(leave)
        })
    }

    pub fn props_in(&self, room: usize) -> impl Iterator<Item = &Prop> {
        self.props.iter().filter(move |prop| prop.room == room)
    }

    pub fn prop(&self, room: usize, kind: PropKind) -> Option<&Prop> {
        self.props_in(room).find(|prop| prop.kind == kind)
    }

    pub fn find(&self, room: usize, kind: PropKind) -> Option<Rect> {
        self.prop(room, kind).map(|prop| prop.bounds)
    }

    pub fn move_prop(&mut self, room: usize, kind: PropKind, centre: Vec2) {
        for prop in self.props.iter_mut().filter(|prop| (prop.room, prop.kind) == (room, kind)) {
            prop.bounds.centre = centre;
        }
    }

    pub fn remove_prop(&mut self, room: usize, kind: PropKind) {
        self.props.retain(|prop| (prop.room, prop.kind) != (room, kind));
    }

    /// Where a room's hazard is after `ticks`. Every other room's goes round the other way.
    pub fn hazard_centre(&self, room: usize, ticks: u32) -> Vec2 {
        let heading = Heading::new(ticks / HAZARD_TICKS_PER_HEADING);
        let fraction = (ticks % HAZARD_TICKS_PER_HEADING) as f32 / HAZARD_TICKS_PER_HEADING as f32;
        let around =
            heading.direction().lerp(heading.left().direction(), fraction) * HAZARD_ORBIT_RADIUS;
        self.spaces[room].bounds.centre
            + if room.is_multiple_of(2) { around } else { around.with_y(-around.y) }
    }

    /// The body is in `space`, at `position`.
    pub fn tick(&mut self, space: usize, position: Vec2) {
        self.ticks += 1;
        for index in 0..self.props.len() {
            let prop = &mut self.props[index];
            let room = prop.room;
            match prop.motion {
                Some(Motion::Chase { home }) => {
                    let goal = if room == space { position } else { home };
                    prop.bounds.centre = prop.bounds.centre.move_towards(goal, CHASER_PACE);
                }
                Some(_) => prop.follow_clock(self.ticks),
                None if prop.kind == PropKind::Hazard => {
                    self.props[index].bounds.centre = self.hazard_centre(room, self.ticks);
                }
                None => {}
            }
        }
    }
}
