//! Fixed play-throughs that pin the rules.

use glam::{Vec2, vec2};

use super::{JUMP, LEFT, RUN, RUN_AND_JUMP, add, edit, place, repeat, two_rooms};
use crate::builtin::floor::{DoorState, PropKind, ROOM_HALF, Wall};
use crate::builtin::geometry::Side;
use crate::{Action, End, Tower, TowerOptions};

fn position(tower: &Tower) -> Vec2 {
    tower.game.body.position
}

/// Empty floor 0, with the body in its middle facing the exit.
fn before_the_exit(options: TowerOptions) -> Tower {
    let mut tower = Tower::new(7, 0, options);
    let exit = tower.game.floor.spaces[0].side_with(Wall::Exit).unwrap();
    place(&mut tower, Vec2::ZERO, exit);
    tower
}

fn puzzle() -> Tower {
    let mut tower = two_rooms();
    let game = edit(&mut tower);
    game.floor.doors[0].state = DoorState::Boxed;
    game.floor.box_start = vec2(2.0, 0.0);
    add(&mut tower, PropKind::Undo, -5.0, Vec2::splat(1.4));
    add(&mut tower, PropKind::Box, 2.0, Vec2::splat(0.9));
    add(&mut tower, PropKind::Target, 6.0, Vec2::splat(1.5));
    tower
}

#[test]
fn time_runs_out_after_600_steps_and_the_game_then_stands_still() {
    let mut tower = two_rooms();
    assert_eq!(tower.observe().time_left, 3000);
    repeat(&mut tower, 0, 599);
    assert_eq!((tower.observe().time_left, tower.end()), (5, None));
    let last = tower.step(Action::WAIT);
    assert_eq!((last.observation.time_left, last.reward, last.end), (0, 0.0, Some(End::TimeOut)));
    assert_eq!(tower.step(Action::FORWARD), last);
}

#[test]
fn a_step_covers_three_fifths_of_a_unit_in_any_direction() {
    let (back, strafe_right, strafe_left) = (36, 1, 2);
    for (action, way) in
        [(RUN, Vec2::X), (back, Vec2::NEG_X), (strafe_right, Vec2::NEG_Y), (strafe_left, Vec2::Y)]
    {
        let mut tower = two_rooms();
        repeat(&mut tower, action, 6);
        let before = position(&tower);
        repeat(&mut tower, action, 1);
        assert!((position(&tower) - before).abs_diff_eq(0.6 * way, 0.01), "action {action}");
    }
}

#[test]
fn five_turns_make_a_right_angle() {
    let mut tower = two_rooms();
    repeat(&mut tower, LEFT, 5);
    assert_eq!((tower.game.body.heading.direction(), position(&tower)), (Vec2::Y, Vec2::ZERO));
}

#[test]
fn a_jump_peaks_near_3_2_units_and_cannot_be_renewed_in_the_air() {
    let mut tower = two_rooms();
    let mut jump = || {
        repeat(&mut tower, JUMP, 1);
        tower.game.body.height
    };
    let heights: [f32; 9] = std::array::from_fn(|_| jump());
    assert!(
        (heights[3] - 3.2).abs() < 0.05 && heights[7] > 0.0 && heights[8] == 0.0,
        "{heights:?}"
    );
}

#[test]
fn the_exit_pays_1_adds_time_and_takes_away_keys() {
    let mut tower = before_the_exit(TowerOptions::default());
    edit(&mut tower).keys = 1;
    assert_eq!(repeat(&mut tower, RUN, 14), [1.0]);
    let observation = tower.observe();
    assert_eq!(
        (observation.floor, observation.keys, observation.time_left),
        (1, 0, 3000 - 70 + 1000)
    );
}

#[test]
fn the_last_exit_still_pays_and_finishes_the_game() {
    let mut tower = before_the_exit(TowerOptions {
        total_floors: 1,
        dense_reward: false,
        ..TowerOptions::default()
    });
    assert_eq!(repeat(&mut tower, RUN, 30), [1.0]);
    assert_eq!((tower.floor(), tower.end()), (1, Some(End::Finished)));
}

#[test]
fn the_entrance_is_inert() {
    let mut tower = Tower::new(7, 3, TowerOptions::default());
    repeat(&mut tower, LEFT, 10);
    assert_eq!(repeat(&mut tower, RUN, 20), [0.0; 0]);
    assert_eq!((tower.floor(), tower.game.body.space), (3, 0));
}

#[test]
fn a_doorway_pays_for_each_of_its_two_doors_once() {
    let mut tower = two_rooms();
    assert_eq!(repeat(&mut tower, RUN, 25), [0.1, 0.1]);
    assert_eq!(tower.game.body.space, 1);
    repeat(&mut tower, LEFT, 10);
    assert_eq!(repeat(&mut tower, RUN, 25), [0.0; 0]);
    assert_eq!(tower.game.body.space, 0);
}

#[test]
fn a_near_miss_slides_into_the_doorway_and_a_wide_one_does_not() {
    for (north, room) in [(2.0, 1), (-2.0, 1), (2.4, 0)] {
        let mut tower = two_rooms();
        place(&mut tower, vec2(0.0, north), Side::East);
        repeat(&mut tower, RUN, 28);
        assert_eq!(tower.game.body.space, room, "from {north} to the north");
    }
}

#[test]
fn a_locked_door_needs_a_key_and_uses_it_up() {
    let mut tower = two_rooms();
    edit(&mut tower).floor.doors[0].state = DoorState::Locked;
    assert_eq!(repeat(&mut tower, RUN_AND_JUMP, 30), [0.0; 0]);
    assert!(position(&tower).x < ROOM_HALF);

    place(&mut tower, Vec2::ZERO, Side::East);
    add(&mut tower, PropKind::Key, 3.0, Vec2::ONE);
    assert_eq!(repeat(&mut tower, RUN, 5), [0.1]);
    assert!(tower.observe().keys == 1 && tower.observe().frame.shows_key());
    assert_eq!(repeat(&mut tower, RUN, 20), [0.1, 0.1]);
    assert_eq!((tower.observe().keys, tower.game.body.space), (0, 1));
}

#[test]
fn an_orb_adds_time_once_and_pays_nothing() {
    let mut tower = two_rooms();
    add(&mut tower, PropKind::Orb, 2.0, Vec2::ONE);
    assert_eq!(repeat(&mut tower, RUN, 6), [0.0; 0]);
    assert_eq!(tower.observe().time_left, 3000 - 30 + 500);
}

#[test]
fn a_hurdle_stops_a_runner_who_can_then_jump_it() {
    let mut tower = two_rooms();
    add(&mut tower, PropKind::Hurdle, 2.5, vec2(0.2, ROOM_HALF));
    repeat(&mut tower, RUN, 20);
    assert!(position(&tower).x < 2.0);
    repeat(&mut tower, RUN_AND_JUMP, 9);
    assert!(position(&tower).x > 5.0);
}

#[test]
fn pits_and_hazards_end_the_game_unless_they_are_jumped() {
    let dangers = [
        (PropKind::Pit, vec2(1.0, ROOM_HALF), End::Fell),
        (PropKind::Hazard, Vec2::ONE, End::Hazard),
    ];
    for (kind, half, end) in dangers {
        let mut runner = two_rooms();
        add(&mut runner, kind, 2.6, half);
        // The hazard comes round to the same spot as the body gets there.
        edit(&mut runner).floor.ticks = 275;
        let mut jumper = runner.clone();
        assert_eq!(repeat(&mut runner, RUN, 20), [0.0; 0]);
        assert_eq!(runner.end(), Some(end));

        repeat(&mut jumper, RUN, 2);
        repeat(&mut jumper, RUN_AND_JUMP, 1);
        repeat(&mut jumper, RUN, 24);
        assert_eq!((jumper.end(), jumper.game.body.space), (None, 1));
    }
}

#[test]
fn a_boxed_door_yields_only_to_the_box_on_its_target() {
    let mut tower = puzzle();
    edit(&mut tower).keys = 1;
    place(&mut tower, vec2(4.0, 0.0), Side::East);
    assert_eq!(repeat(&mut tower, RUN, 20), [0.0; 0]);
    assert_eq!(tower.game.body.space, 0);

    place(&mut tower, Vec2::ZERO, Side::East);
    assert_eq!(repeat(&mut tower, RUN, 10), [0.1]);
    assert_eq!(tower.game.floor.find(0, PropKind::Box), None);
    assert_eq!(repeat(&mut tower, RUN, 18), [0.1], "the boxed door has paid already");
    assert_eq!(tower.game.body.space, 1);
}

#[test]
fn the_undo_tile_returns_the_box() {
    let mut tower = puzzle();
    let box_centre = |tower: &Tower| tower.game.floor.find(0, PropKind::Box).unwrap().centre;
    repeat(&mut tower, RUN, 5);
    repeat(&mut tower, LEFT, 10);
    assert!(box_centre(&tower).x > 3.0);
    repeat(&mut tower, RUN, 14);
    assert_eq!(box_centre(&tower), vec2(2.0, 0.0));
}
