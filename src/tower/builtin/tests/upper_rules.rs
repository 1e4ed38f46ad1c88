//! Fixed play-throughs that pin the rules of the upper floors, in rooms as they are generated.

use glam::Vec2;

use super::{JUMP, RUN, RUN_AND_JUMP, WAIT, edit, repeat};
use crate::builtin::floor::{DoorState, Prop, PropKind};
use crate::builtin::geometry::{Heading, Side};
use crate::builtin::motion::{Halt, Motion};
use crate::{End, Label, MAX_FLOORS, Tower, TowerOptions};

fn towers(number: u32) -> impl Iterator<Item = Tower> {
    let options = TowerOptions { total_floors: MAX_FLOORS, ..TowerOptions::default() };
    (0..).map(move |seed| Tower::new(seed, number, options))
}

/// A tower with such a prop, and without orbs.
fn with_prop(number: u32, is_wanted: impl Fn(&Prop) -> bool) -> (Tower, Prop) {
    let find = |mut tower: Tower| {
        let prop = *tower.game.floor.props.iter().find(|prop| is_wanted(prop))?;
        edit(&mut tower).floor.props.retain(|prop| prop.kind != PropKind::Orb);
        Some((tower, prop))
    };
    towers(number).find_map(find).unwrap()
}

fn stand(tower: &mut Tower, space: usize, position: Vec2, facing: Side) {
    let body = &mut edit(tower).body;
    body.space = space;
    body.position = position;
    body.heading = Heading::toward(facing);
    body.velocity = Vec2::ZERO;
}

fn now(tower: &Tower, prop: &Prop) -> Prop {
    *tower.game.floor.props_in(prop.room).find(|it| it.id == prop.id).unwrap()
}

/// A unit from the western edge of a chasm that runs north, as its platform arrives at `end`.
fn at_chasm(is_lift: bool, end: usize) -> (Tower, Prop) {
    let (mut tower, platform) = with_prop(35, |prop| match prop.motion {
        Some(Motion::Shuttle { ends: [first, second], .. }) if prop.kind == PropKind::Platform => {
            if is_lift {
                second.z < 0.0 && prop.bounds.half.x > prop.bounds.half.y
            } else {
                second.x > first.x
            }
        }
        _ => false,
    });
    let pit = tower.game.floor.find(platform.room, PropKind::Pit).unwrap();
    stand(&mut tower, platform.room, pit.middle_of(Side::West) - Vec2::X, Side::East);
    let halt = |tower: &Tower| platform.motion.unwrap().halt(tower.game.floor.ticks);
    while halt(&tower).is_some_and(|halt| halt.end == end) {
        repeat(&mut tower, WAIT, 1);
    }
    while !matches!(halt(&tower), Some(Halt { end: reached, .. }) if reached == end) {
        repeat(&mut tower, WAIT, 1);
    }
    (tower, platform)
}

fn is_across(tower: &Tower, platform: &Prop) -> bool {
    let pit = tower.game.floor.find(platform.room, PropKind::Pit).unwrap();
    tower.end().is_none() && tower.game.body.position.x > pit.middle_of(Side::East).x
}

#[test]
fn a_lift_is_a_bridge_while_it_is_up_and_takes_a_loiterer_down() {
    let (mut tower, lift) = at_chasm(true, 0);
    let mut loiterer = tower.clone();
    repeat(&mut tower, RUN, 15);
    assert!(is_across(&tower, &lift));

    repeat(&mut loiterer, RUN, 6);
    repeat(&mut loiterer, WAIT, 28);
    let body = loiterer.game.body;
    assert!(body.height < -1.0 && body.flight.is_none() && loiterer.end().is_none(), "{body:?}");
    repeat(&mut loiterer, WAIT, 6);
    assert_eq!(loiterer.end(), Some(End::Fell));
}

#[test]
fn neither_chasm_can_be_jumped() {
    for is_lift in [true, false] {
        let (mut tower, platform) = at_chasm(is_lift, 1);
        edit(&mut tower).floor.remove_prop(platform.room, PropKind::Platform);
        repeat(&mut tower, RUN, 2);
        repeat(&mut tower, RUN_AND_JUMP, 1);
        repeat(&mut tower, RUN, 15);
        assert_eq!(tower.end(), Some(End::Fell));
    }
}

#[test]
fn a_ferry_carries_whoever_stands_on_it_and_drops_whoever_runs_on() {
    let (mut tower, ferry) = at_chasm(false, 0);
    let mut hasty = tower.clone();
    repeat(&mut tower, RUN, 5);
    repeat(&mut tower, WAIT, 5);
    let offset = |tower: &Tower| tower.game.body.position - now(tower, &ferry).bounds.centre;
    let before = offset(&tower);
    repeat(&mut tower, WAIT, 28);
    assert!(offset(&tower).abs_diff_eq(before, 0.01));
    repeat(&mut tower, RUN, 7);
    assert!(is_across(&tower, &ferry));

    repeat(&mut hasty, RUN, 20);
    assert_eq!(hasty.end(), Some(End::Fell));
}

#[test]
fn shots_and_patrollers_end_whoever_stands_in_their_lane_and_nobody_beside_it() {
    for kind in [PropKind::Shot, PropKind::Patroller] {
        let (tower, robot) = with_prop(70, |prop| prop.kind == kind);
        let places = (0..400).filter_map(|ticks| robot.motion?.place(ticks));
        let middle = places.map(|place| place.truncate()).sum::<Vec2>() / 400.0;
        let centre = tower.game.floor.spaces[robot.room].bounds.centre;
        let inward = Side::nearest(centre - middle);
        for (aside, end) in [(0.0, Some(End::Robot)), (1.1, None)] {
            let mut tower = tower.clone();
            stand(&mut tower, robot.room, middle + inward.outward() * aside, inward);
            repeat(&mut tower, WAIT, 60);
            assert_eq!(tower.end(), end, "{kind:?}");
        }
    }
}

#[test]
fn a_shot_passes_under_a_jump() {
    let (mut tower, shot) = with_prop(35, |prop| prop.kind == PropKind::Shot);
    let flies_on = |tower: &Tower| {
        let place = |later| shot.motion.unwrap().place(tower.game.floor.ticks + later).unwrap();
        Some(place(22).truncate()).filter(|_| place(0).distance(place(45)) < 4.0)
    };
    while flies_on(&tower).is_none() {
        repeat(&mut tower, WAIT, 1);
    }
    let in_its_way = flies_on(&tower).unwrap();
    stand(&mut tower, shot.room, in_its_way, Side::East);
    for (action, end) in [(JUMP, None), (WAIT, Some(End::Robot))] {
        let mut tower = tower.clone();
        repeat(&mut tower, action, 1);
        repeat(&mut tower, WAIT, 9);
        assert_eq!(tower.end(), end);
    }
}

#[test]
fn a_chaser_follows_at_half_the_speed_and_only_in_its_room() {
    let (mut tower, chaser) = with_prop(95, |prop| prop.kind == PropKind::Chaser);
    let home = chaser.bounds.centre;
    repeat(&mut tower, WAIT, 10);
    assert_eq!(now(&tower, &chaser).bounds.centre, home);

    stand(&mut tower, chaser.room, home + 7.0 * Vec2::X, Side::East);
    repeat(&mut tower, WAIT, 10);
    assert!(now(&tower, &chaser).bounds.centre.abs_diff_eq(home + 3.0 * Vec2::X, 0.01));
    let mut fled = tower.clone();
    repeat(&mut tower, WAIT, 11);
    assert_eq!(tower.end(), Some(End::Robot));

    stand(&mut fled, 0, Vec2::ZERO, Side::East);
    repeat(&mut fled, WAIT, 11);
    assert_eq!(now(&fled, &chaser).bounds.centre, home);
}

#[test]
fn a_one_way_door_shuts_behind_the_body_takes_its_reward_back_and_stays_shut() {
    let mut tower = towers(45).next().unwrap();
    edit(&mut tower).floor.props.clear();
    let floor = &tower.game.floor;
    let (index, door) =
        floor.doors.iter().copied().enumerate().find(|(_, it)| it.opens_from.is_some()).unwrap();
    let passage = door.opens_from.unwrap();
    let (side, _, room) = floor.spaces[passage].doors().find(|&(_, it, _)| it == index).unwrap();
    let start = door.centre - 2.3 * side.outward();
    stand(&mut tower, passage, start, side);
    assert!(tower.labels()[Label::ClosedDoor]);

    assert_eq!(repeat(&mut tower, RUN, 13), [0.1, -0.1]);
    assert_eq!(
        (tower.game.body.space, tower.game.floor.doors[index].state),
        (room, DoorState::Closed)
    );

    edit(&mut tower).body.heading = Heading::toward(side.opposite());
    assert!(!tower.labels()[Label::ClosedDoor]);
    assert_eq!(repeat(&mut tower, RUN, 30), [0.0; 0]);
    assert_eq!(tower.game.body.space, room);
}

#[test]
fn a_box_on_rails_needs_a_push_along_each_axis_and_opens_only_its_own_door() {
    let (mut tower, pushed) = with_prop(60, |prop| prop.kind == PropKind::Box);
    let room = pushed.room;
    let start = pushed.bounds.centre;
    let target = tower.game.floor.find(room, PropKind::Target).unwrap().centre;
    let place = |tower: &Tower| tower.game.floor.find(room, PropKind::Box).map(|it| it.centre);
    let push = |tower: &mut Tower, leg: Vec2| {
        let side = Side::nearest(leg);
        stand(tower, room, place(tower).unwrap() - 1.35 * side.outward(), side);
        repeat(tower, RUN, (leg.length() / 0.36).round() as usize)
    };

    let mut askew = tower.clone();
    stand(&mut askew, room, start - 1.35 * Vec2::X, Side::East);
    edit(&mut askew).body.heading = Heading::new(1);
    repeat(&mut askew, RUN, 5);
    assert!(place(&askew).is_some_and(|place| place.x > start.x + 1.0 && place.y == start.y));
    let undo = askew.game.floor.find(room, PropKind::Undo).unwrap().centre;
    stand(&mut askew, room, undo, Side::East);
    repeat(&mut askew, WAIT, 1);
    assert_eq!(place(&askew), Some(start));

    assert_eq!(push(&mut tower, (target - start).with_y(0.0)), [0.0; 0]);
    assert_eq!(push(&mut tower, (target - start).with_x(0.0)), [0.1]);
    let doors = |state| tower.game.floor.doors.iter().filter(|door| door.state == state).count();
    assert_eq!([doors(DoorState::Released), doors(DoorState::Boxed)], [1, 1]);
}
