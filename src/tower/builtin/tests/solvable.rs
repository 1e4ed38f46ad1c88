//! Every floor can be cleared. A search over real moves finds a way, without the scripted player.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use glam::Vec2;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::builtin::floor::{DoorState, Floor, PropKind, SpaceKind, Wall};
use crate::builtin::geometry::Side;
use crate::builtin::rules::Game;
use crate::{Action, FLOORS, TowerOptions};

/// Run, jump, veer either way, and turn either way.
const MOVES: [usize; 6] = [6, 7, 8, 10, 2, 4];
const MOST_STATES: usize = 200_000;

/// The side to leave `space` by on the way to `goal`. Floors have no loops.
fn route(floor: &Floor, space: usize, goal: usize, came_from: usize) -> Option<Side> {
    let mut onward = floor.spaces[space].doors().filter(|&(.., beyond)| beyond != came_from);
    let leads_there = |beyond: usize| beyond == goal || route(floor, beyond, goal, space).is_some();
    onward.find(|&(.., beyond)| leads_there(beyond)).map(|(side, ..)| side)
}

/// A rough length of the way to the next reward: a key, the puzzle, a door or the exit.
fn distance_to_go(game: &Game) -> f32 {
    let floor = &game.floor;
    let body = &game.body;
    if let Some((pushed, target)) =
        floor.find(body.space, PropKind::Box).zip(floor.find(body.space, PropKind::Target))
    {
        return body.position.distance(pushed.centre) + 3.0 * pushed.centre.distance(target.centre);
    }
    let (goal, point) = next_goal(floor);
    let mut space = body.space;
    let mut waypoints = vec![body.position];
    while let Some(side) = route(floor, space, goal, space) {
        waypoints.push(floor.spaces[space].bounds.middle_of(side));
        space = floor.spaces[space].doors().find(|&(other, ..)| other == side).unwrap().2;
    }
    waypoints.push(point);
    let facing = body.heading.direction().angle_to(waypoints[1] - body.position).abs();
    waypoints.windows(2).map(|leg| leg[0].distance(leg[1])).sum::<f32>() + facing
}

fn next_goal(floor: &Floor) -> (usize, Vec2) {
    let key = floor.props.iter().find(|prop| prop.kind == PropKind::Key);
    let key = key.map(|key| (key.room, key.bounds.centre));
    let exit = floor.spaces.iter().enumerate().find_map(|(index, space)| {
        Some((index, space.bounds.middle_of(space.side_with(Wall::Exit)?)))
    });
    key.or(exit).expect("every floor has an exit")
}

/// Best-first search, which returns the reward in tenths for a way that clears the floor in time.
fn solve(start: Game) -> Option<u32> {
    let number = start.number;
    let mut states = vec![start];
    let mut tried = HashSet::new();
    let mut frontier = BinaryHeap::from([(0, Reverse(0), 0)]);
    while let Some((tenths, _, index)) = frontier.pop().filter(|_| states.len() < MOST_STATES) {
        for action in MOVES.map(Action::from_policy) {
            let mut game = states[index].clone();
            let tenths = tenths + (10.0 * game.advance(action)).round() as u32;
            if game.number > number {
                return Some(tenths);
            }
            let body = game.body;
            let cell = ((body.position.extend(body.height) * 2.0).as_ivec3(), body.heading, tenths);
            let pushed =
                game.floor.find(body.space, PropKind::Box).map(|pushed| pushed.centre.as_ivec2());
            if game.end.is_none() && body.height >= 0.0 && tried.insert((cell, pushed)) {
                let distance = (100.0 * distance_to_go(&game)) as u32;
                frontier.push((tenths, Reverse(distance), states.len()));
                states.push(game);
            }
        }
    }
    None
}

fn count(floor: &Floor, kind: PropKind) -> usize {
    floor.props.iter().filter(|prop| prop.kind == kind).count()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_floor_is_solvable_and_pays_the_unity_total(seed: u32) {
        for number in 0..FLOORS {
            let tenths = match number {
                0 => 10,
                1 => 12,
                2..5 => 14,
                5..10 => 19,
                _ => 21,
            };
            prop_assert_eq!(solve(Game::new(seed, number, TowerOptions::default())), Some(tenths), "floor {}", number);
        }
    }

    #[test]
    fn floors_follow_the_plan(seed: u32) {
        for number in 0..FLOORS {
            let floor = Game::new(seed, number, TowerOptions::default()).floor;
            let rooms: Vec<_> = floor.spaces.iter().filter(|space| space.kind == SpaceKind::Room).collect();
            let doors = |state| floor.doors.iter().filter(|door| door.state == state).count();
            let from = |first: u32| usize::from(number >= first);
            prop_assert_eq!(rooms.len(), 1 + from(1) + from(2) + 2 * from(5) + from(10));
            prop_assert_eq!([count(&floor, PropKind::Key), doors(DoorState::Locked)], [from(5); 2]);
            prop_assert_eq!([count(&floor, PropKind::Box), doors(DoorState::Boxed)], [from(10); 2]);
            prop_assert_eq!(rooms.iter().filter(|room| room.doors().count() == 3).count(), from(20));
            prop_assert!(number >= 2 || floor.props.is_empty());
            prop_assert!(number >= 15 || count(&floor, PropKind::Pit) + count(&floor, PropKind::Hazard) == 0);
        }
    }
}
