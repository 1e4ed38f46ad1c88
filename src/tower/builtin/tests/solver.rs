//! A search over real moves for a way through a floor, without the scripted player.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet, VecDeque};

use glam::Vec2;

use crate::Action;
use crate::builtin::floor::{DoorState, PropKind, Wall};
use crate::builtin::motion::Motion;
use crate::builtin::rules::{Game, TICKS_PER_STEP};

/// Run, jump, veer either way, turn either way, and wait.
const MOVES: [usize; 7] = [6, JUMP, 8, 10, 2, 4, 0];
const JUMP: usize = 7;
const MOST_STATES: usize = 400_000;
/// Things that move are back where they were within this many steps.
const LONGEST_CYCLE: u32 = 72;
/// With more ticks than this in hand, orbs are left alone.
const AMPLE_TIME: i32 = 6000;

/// The doorways from the body to the nearest space that `goal_in` has a point in, and that point.
fn route(game: &Game, goal_in: impl Fn(usize) -> Option<Vec2>) -> Option<Vec<Vec2>> {
    let floor = &game.floor;
    let mut arrivals = vec![None; floor.spaces.len()];
    let mut queue = VecDeque::from([game.body.space]);
    while let Some(mut space) = queue.pop_front() {
        if let Some(goal) = goal_in(space) {
            let mut points = vec![goal];
            while let Some((before, door)) = arrivals[space] {
                points.push(door);
                space = before;
            }
            points.reverse();
            return Some(points);
        }
        for (_, door, beyond) in floor.spaces[space].doors() {
            let door = floor.doors[door];
            let is_shut = door.bars(space) || (door.state == DoorState::Locked && game.keys == 0);
            if !is_shut && beyond != game.body.space && arrivals[beyond].is_none() {
                arrivals[beyond] = Some((space, door.centre));
                queue.push_back(beyond);
            }
        }
    }
    None
}

/// A rough length of the way to what comes next: the puzzle, an orb, the exit, or else a key.
fn distance_to_go(game: &Game) -> f32 {
    let Game { floor, body, .. } = game;
    let here = |kind| floor.find(body.space, kind).map(|bounds| bounds.centre);
    if let Some((pushed, target)) = here(PropKind::Box).zip(here(PropKind::Target)) {
        let to_go = target - pushed;
        let leg = if to_go.x.abs() > 1.0 { to_go.with_y(0.0) } else { to_go.with_x(0.0) };
        return match floor.prop(body.space, PropKind::Box).and_then(|pushed| pushed.motion) {
            Some(Motion::Rails { .. }) => {
                let behind = pushed - 1.3 * leg.normalize_or_zero();
                let legs = to_go.abs().cmpgt(Vec2::ONE).bitmask().count_ones();
                body.position.distance(behind) + 3.0 * to_go.abs().element_sum() + 9.0 * legs as f32
            }
            _ => body.position.distance(pushed) + 3.0 * to_go.length(),
        };
    }
    let exit = |space: usize| {
        let space = &floor.spaces[space];
        Some(space.bounds.middle_of(space.side_with(Wall::Exit)?))
    };
    let key = |space| floor.find(space, PropKind::Key).map(|key| key.centre);
    let orb = here(PropKind::Orb).filter(|_| game.time_left < AMPLE_TIME).map(|orb| vec![orb]);
    let mut points = (orb.or_else(|| route(game, key)).or_else(|| route(game, exit)))
        .expect("a key or the exit can be reached");
    points.insert(0, body.position);
    let facing = body.heading.direction().angle_to(points[1] - body.position).abs();
    points.windows(2).map(|leg| leg[0].distance(leg[1])).sum::<f32>() + facing
}

/// What has been done for good: keys and orbs taken, puzzles solved and doors opened. Coming
/// up to a puzzle counts too, since it makes the way look longer.
fn progress(Game { floor, body, .. }: &Game) -> isize {
    let is_at_puzzle = floor.find(body.space, PropKind::Box).is_some();
    let opened =
        floor.doors.iter().filter(|it| it.state == DoorState::Open && it.opens_from.is_none());
    opened.count() as isize + isize::from(is_at_puzzle) - floor.props.len() as isize
}

/// Best-first search, which returns the reward in tenths for a way that clears the floor in time.
pub fn solve(start: Game) -> Option<i32> {
    let number = start.number;
    let mut frontier = BinaryHeap::from([(progress(&start), Reverse(0), 0)]);
    let mut states = vec![Some((start, 0))];
    let mut tried = HashSet::new();
    while let Some((.., index)) = frontier.pop().filter(|_| states.len() < MOST_STATES) {
        let (before, tenths) = states[index].take()?;
        // No jump crosses a chasm, and the doomed ones would be tried first.
        let has_chasm = before.floor.find(before.body.space, PropKind::Platform).is_some();
        for action in
            MOVES.into_iter().filter(|&it| !(has_chasm && it == JUMP)).map(Action::from_policy)
        {
            let mut game = before.clone();
            let tenths = tenths + (10.0 * game.advance(action)).round() as i32;
            if game.number > number {
                return Some(tenths);
            }
            let Game { floor, body, .. } = &game;
            let done = progress(&game);
            let cell = ((body.position.extend(body.height) * 2.0).as_ivec3(), body.heading, done);
            let pushed =
                floor.find(body.space, PropKind::Box).map(|it| (2.0 * it.centre).as_ivec2());
            let moment = has_chasm.then_some(floor.ticks / TICKS_PER_STEP % LONGEST_CYCLE);
            if game.end.is_none() && body.height >= 0.0 && tried.insert((cell, pushed, moment)) {
                // A step costs a little, or the search would dawdle until the time is up.
                let cost = distance_to_go(&game) + 0.02 * floor.ticks as f32;
                frontier.push((done, Reverse((100.0 * cost) as u32), states.len()));
                states.push(Some((game, tenths)));
            }
        }
    }
    None
}
