//! What the scripted player remembers, and the point that it heads for.

use glam::Vec2;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::reflexes::is_deadly;
use crate::builtin::body;
use crate::builtin::floor::{DoorState, Prop, PropKind, Space, SpaceKind, Wall};
use crate::builtin::geometry::{Heading, Rect, Side};
use crate::builtin::motion::Motion;
use crate::builtin::render::Object;
use crate::builtin::rules::Game;

/// How far it walks into a room before it looks around.
const WALK_IN: f32 = 2.4;
/// From this close to a door, it aims ever further through it.
const DOOR_LOOKAHEAD: f32 = 3.0;
/// It pushes from within 55° of straight behind the box.
const BEHIND_COSINE: f32 = 0.57;
/// A box on rails is pushed from within 37° of the middle of a face.
const AT_FACE_COSINE: f32 = 0.8;
/// Along an axis, a box that is this near to its target needs no more pushing.
const NEAR_ENOUGH: f32 = 1.0;
/// In this share of rooms it tries a locked door first, so that the data shows what to do then.
const HASTE_CHANCE: f64 = 0.15;
/// From the middle of a door to a body that is up against it.
const AT_DOOR: f32 = 1.0;
/// How wide it walks round the box.
const BOX_BERTH: f32 = 2.7;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlayerMemory {
    /// The floor's number and clock at the last step, which tell when a new floor has begun.
    last_moment: (u32, u32),
    /// The spaces entered on this floor, in order.
    trail: Vec<usize>,
    /// The door by which it means to leave the passage that it is in or is about to enter.
    far_side: Option<Side>,
    visit: Visit,
}

/// What is forgotten on leaving a space.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Visit {
    seen: Vec<Object>,
    entered_at: Vec2,
    has_walked_in: bool,
    /// It will try a locked door before it has a key, as a clone that has missed the key does.
    #[serde(default)]
    is_hasty: bool,
    /// Steps in a row with nothing to head for.
    search_steps: u32,
}

impl PlayerMemory {
    pub fn update(&mut self, game: &Game, visible: &[Object], rng: &mut ChaCha8Rng) {
        let (number, ticks) = self.last_moment;
        if game.number != number || game.floor.ticks <= ticks {
            *self = Self::default();
        }
        self.last_moment = (game.number, game.floor.ticks);
        if self.trail.last() != Some(&game.body.space) {
            self.trail.push(game.body.space);
            let is_hasty = rng.random_bool(HASTE_CHANCE) && !is_deadly(game);
            self.visit = Visit { entered_at: game.body.position, is_hasty, ..Visit::default() };
        }
        for thing in visible {
            if !self.visit.seen.contains(thing) {
                self.visit.seen.push(*thing);
            }
        }
    }

    pub fn has_seen(&self, prop: &Prop) -> bool {
        self.visit.seen.contains(&prop.into())
    }

    /// The nearest prop of this kind in this room that it has seen.
    pub fn known(&self, game: &Game, kind: PropKind) -> Option<Rect> {
        let distance = |bounds: &Rect| bounds.centre.distance(game.body.position);
        let props = game.floor.props_in(game.body.space);
        let known = props.filter(|prop| prop.kind == kind && self.has_seen(prop));
        known
            .map(|prop| prop.bounds)
            .min_by(|left, right| distance(left).total_cmp(&distance(right)))
    }

    /// `None` asks for a look around.
    pub fn aim(&mut self, game: &Game) -> Option<Vec2> {
        let space = &game.floor.spaces[game.body.space];
        let position = game.body.position;
        if space.kind == SpaceKind::Passage {
            return self.way_on(game, space).map(|side| through(space, side, position));
        }
        let wanted = self.wanted(game, space);
        self.visit.has_walked_in |=
            wanted.is_some() || position.distance(self.visit.entered_at) > WALK_IN;
        if !self.visit.has_walked_in {
            return Some(space.bounds.centre);
        }
        self.visit.search_steps = if wanted.is_some() { 0 } else { self.visit.search_steps + 1 };
        wanted.or_else(|| self.way_back(game, space))
    }

    /// In order: the key, an orb, the puzzle, the exit, and a door to somewhere new.
    fn wanted(&mut self, game: &Game, room: &Space) -> Option<Vec2> {
        if let Some(door) = self.try_locked_door(game, room) {
            return Some(door);
        }
        if let Some(pickup) =
            self.known(game, PropKind::Key).or_else(|| self.known(game, PropKind::Orb))
        {
            return Some(pickup.centre);
        }
        if let Some(pushed) = self.known(game, PropKind::Box) {
            return self.work_puzzle(game, room, pushed);
        }
        if let Some(side) =
            room.side_with(Wall::Exit).filter(|_| self.visit.seen.contains(&Object::Exit))
        {
            return Some(room.bounds.middle_of(side));
        }
        let (side, ..) = room.doors().find(|&(_, door, beyond)| {
            let opens = match game.floor.doors[door].state {
                DoorState::Closed | DoorState::Released => true,
                DoorState::Open => !self.trail.contains(&beyond),
                DoorState::Locked => game.keys > 0,
                DoorState::Boxed => false,
            };
            opens
                && !game.floor.doors[door].bars(game.body.space)
                && self.visit.seen.contains(&Object::Door(door))
        })?;
        Some(self.leave(room, side, game))
    }

    /// Once it stands there in vain, it has to look for the key.
    fn try_locked_door(&mut self, game: &Game, room: &Space) -> Option<Vec2> {
        let (side, ..) = room.doors().find(|&(_, door, _)| {
            self.visit.is_hasty
                && game.keys == 0
                && game.floor.doors[door].state == DoorState::Locked
                && self.visit.seen.contains(&Object::Door(door))
        })?;
        let door = room.bounds.middle_of(side);
        if door.distance(game.body.position) > AT_DOOR {
            return Some(door);
        }
        self.visit.is_hasty = false;
        self.visit.seen.clear();
        None
    }

    fn work_puzzle(&self, game: &Game, room: &Space, pushed: Rect) -> Option<Vec2> {
        let position = game.body.position;
        let touches = pushed.distance(position) < body::RADIUS + 0.3;
        let Some(target) = self.known(game, PropKind::Target) else {
            return (!touches).then_some(pushed.centre);
        };
        let to_go = target.centre - pushed.centre;
        let toward_box = (pushed.centre - position).normalize_or_zero();
        let motion = game.floor.prop(game.body.space, PropKind::Box)?.motion;
        let is_on_rails = matches!(motion, Some(Motion::Rails { .. }));
        let push =
            if is_on_rails { next_leg(to_go, toward_box) } else { to_go.normalize_or_zero() };
        if is_on_rails && toward_box.dot(push) > AT_FACE_COSINE {
            return Some(pushed.centre + push * pushed.half.x);
        } else if !is_on_rails && toward_box.dot(push) > BEHIND_COSINE {
            return Some(if touches { position + push } else { pushed.centre });
        }
        let round = Heading::new(3).direction();
        let round = if toward_box.perp_dot(push) > 0.0 { round } else { round.with_y(-round.y) };
        let can_get_round =
            room.bounds.grown(-pushed.half.x - 3.0 * body::RADIUS).contains(pushed.centre);
        if can_get_round {
            Some(pushed.centre - toward_box.rotate(round) * BOX_BERTH)
        } else {
            self.known(game, PropKind::Undo).map(|undo| undo.centre)
        }
    }

    /// After a whole turn that showed nothing, it tries again the way that it took longest ago. The
    /// way by which it first came in is the last resort.
    fn way_back(&mut self, game: &Game, room: &Space) -> Option<Vec2> {
        if self.visit.search_steps <= Heading::COUNT {
            return None;
        }
        let first_visit = self.trail.iter().position(|&space| space == game.body.space)?;
        let first_way_in = self.trail[..first_visit].last();
        let open =
            room.doors().filter(|&(_, door, _)| game.floor.doors[door].state == DoorState::Open);
        let (side, ..) = open.min_by_key(|(.., beyond)| {
            (Some(beyond) == first_way_in, self.trail.iter().rposition(|space| space == beyond))
        })?;
        Some(self.leave(room, side, game))
    }

    fn leave(&mut self, room: &Space, side: Side, game: &Game) -> Vec2 {
        self.far_side = Some(side);
        through(room, side, game.body.position)
    }

    /// The end of a passage that it set out for, or else the one that it faces.
    fn way_on(&self, game: &Game, passage: &Space) -> Option<Side> {
        let wanted = self.far_side.filter(|&side| passage.wall(side) != Wall::Plain);
        let faced = |side: &Side| side.outward().dot(game.body.heading.direction()) > 0.0;
        wanted.or_else(|| passage.doors().map(|(side, ..)| side).find(faced))
    }
}

/// Of the axes along which a box has yet to go, the one that the body is best placed to push along.
fn next_leg(to_go: Vec2, toward_box: Vec2) -> Vec2 {
    let legs = Side::ALL.map(Side::outward).into_iter().filter(|leg| leg.dot(to_go) > NEAR_ENOUGH);
    legs.max_by(|left, right| left.dot(toward_box).total_cmp(&right.dot(toward_box)))
        .unwrap_or(toward_box)
}

fn through(space: &Space, side: Side, position: Vec2) -> Vec2 {
    let door = space.bounds.middle_of(side);
    door + side.outward() * (DOOR_LOOKAHEAD - door.distance(position)).max(0.0)
}
