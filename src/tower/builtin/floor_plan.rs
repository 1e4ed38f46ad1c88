//! A floor as seen from above, for those who look into an episode. No agent sees it.

use glam::Vec2;

use super::{
    floor::{DOOR_HALF_WIDTH, DoorState, Floor, PropKind, Space, SpaceKind, Wall},
    geometry::{Rect, Side},
};

/// x is east and y is north.
pub type Point = [f32; 2];

pub struct FloorPlan {
    pub walls: Vec<[Point; 2]>,
    pub pit_edges: Vec<[Point; 2]>,
    pub landmarks: Vec<(Landmark, Point)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landmark {
    Entrance,
    Exit,
    Lock,
    Key,
    Orb,
    Box,
    Target,
    Hazard,
    Platform,
    Robot,
}

impl FloorPlan {
    pub(super) fn of(floor: &Floor) -> Self {
        let mut plan = Self { walls: Vec::new(), pit_edges: Vec::new(), landmarks: Vec::new() };
        for space in &floor.spaces {
            Side::ALL.into_iter().for_each(|side| plan.add_wall(space, side));
        }
        let locked = floor
            .doors
            .iter()
            .filter(|door| matches!(door.state, DoorState::Locked | DoorState::Boxed));
        plan.landmarks.extend(locked.map(|door| (Landmark::Lock, door.centre.into())));
        for prop in &floor.props {
            let landmark = match prop.kind {
                PropKind::Key => Landmark::Key,
                PropKind::Orb => Landmark::Orb,
                PropKind::Box => Landmark::Box,
                PropKind::Target => Landmark::Target,
                PropKind::Platform => Landmark::Platform,
                PropKind::Turret | PropKind::Patroller | PropKind::Chaser => Landmark::Robot,
                PropKind::Pit => {
                    plan.pit_edges.extend(Side::ALL.map(|side| edge(prop.bounds, side)));
                    continue;
                }
                PropKind::Hazard | PropKind::Shot => Landmark::Hazard,
                PropKind::Hurdle | PropKind::Block | PropKind::Undo => continue,
            };
            plan.landmarks.push((landmark, prop.bounds.centre.into()));
        }
        plan
    }

    fn add_wall(&mut self, space: &Space, side: Side) {
        let middle = space.bounds.middle_of(side);
        let at = |offset: f32| Point::from(middle + side.outward().perp() * offset);
        let [start, end] = edge(space.bounds, side);
        match space.wall(side) {
            Wall::Door { .. } if space.kind == SpaceKind::Passage => {}
            Wall::Door { .. } => {
                self.walls.extend([[start, at(-DOOR_HALF_WIDTH)], [at(DOOR_HALF_WIDTH), end]]);
            }
            Wall::Plain | Wall::Entrance | Wall::Exit => self.walls.push([start, end]),
        }
        match space.wall(side) {
            Wall::Entrance => self.landmarks.push((Landmark::Entrance, at(0.0))),
            Wall::Exit => self.landmarks.push((Landmark::Exit, at(0.0))),
            Wall::Plain | Wall::Door { .. } => {}
        }
    }

    /// The corners of the least rectangle around it: south-west, then north-east.
    pub fn bounds(&self) -> [Point; 2] {
        let points = || self.walls.as_flattened().iter().copied().map(Vec2::from);
        [points().fold(Vec2::MAX, Vec2::min).into(), points().fold(Vec2::MIN, Vec2::max).into()]
    }
}

fn edge(bounds: Rect, side: Side) -> [Point; 2] {
    let half = side.outward().perp() * bounds.half;
    [-half, half].map(|offset| (bounds.middle_of(side) + offset).into())
}
