//! Every floor follows the plan, and can be cleared by someone who starts on it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::solver::solve;
use crate::builtin::floor::{DoorState, Floor, PropKind, SpaceKind};
use crate::builtin::rules::Game;
use crate::{DEFAULT_FLOORS, MAX_FLOORS, TowerOptions};

fn whole_tower() -> TowerOptions {
    TowerOptions { total_floors: MAX_FLOORS, ..TowerOptions::default() }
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
        for number in 0..DEFAULT_FLOORS {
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
    fn every_upper_floor_is_solvable(seed: u32, first in DEFAULT_FLOORS..50) {
        for number in [first, first + 25, first + 50] {
            prop_assert!(solve(Game::new(seed, number, whole_tower())).is_some(), "floor {}", number);
        }
    }

    #[test]
    fn upper_floors_follow_the_plan(seed: u32) {
        for number in DEFAULT_FLOORS..MAX_FLOORS {
            let floor = Game::new(seed, number, whole_tower()).floor;
            let rooms: Vec<_> = floor.spaces.iter().filter(|space| space.kind == SpaceKind::Room).collect();
            let doors = |state| floor.doors.iter().filter(|door| door.state == state).count();
            let from = |first: u32| usize::from(number >= first);
            prop_assert_eq!(rooms.len(), 6 + 4 * from(30) + 2 * from(40) + from(50) + 2 * from(60) + from(80) + 3 * from(90));
            prop_assert!((4 + from(60)..=4 + from(45)).contains(&(rooms[0].bounds.half.x as usize * 2).div_ceil(5)));
            prop_assert_eq!([count(&floor, PropKind::Key), doors(DoorState::Locked)], [1 + from(30) + from(90); 2]);
            prop_assert_eq!([count(&floor, PropKind::Box), doors(DoorState::Boxed)], [1 + from(60); 2]);
            prop_assert_eq!(floor.doors.iter().filter(|door| door.opens_from.is_some()).count(), from(40));
            for (kind, first) in [(PropKind::Turret, 30), (PropKind::Patroller, 45), (PropKind::Chaser, 90)] {
                prop_assert!(number >= first || count(&floor, kind) == 0);
            }
        }
    }

    #[test]
    fn floors_follow_the_plan(seed: u32) {
        for number in 0..DEFAULT_FLOORS {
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
