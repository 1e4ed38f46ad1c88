//! Labels follow what the frame shows, not what the room holds.

use glam::{Vec2, vec2};

use super::{add, edit, place, two_rooms};
use crate::builtin::floor::{DoorState, PropKind};
use crate::builtin::geometry::Side;
use crate::{Label, Tower};

fn shown(tower: &Tower) -> Vec<Label> {
    tower.labels().present().collect()
}

#[test]
fn a_door_is_labelled_by_its_state() {
    let mut tower = two_rooms();
    for (state, labels) in [
        (DoorState::Closed, &[Label::ClosedDoor][..]),
        (DoorState::Released, &[Label::ClosedDoor]),
        (DoorState::Locked, &[Label::LockedDoor]),
        (DoorState::Boxed, &[Label::BoxedDoor]),
        (DoorState::Open, &[Label::ClosedDoor, Label::OpenDoor]),
    ] {
        edit(&mut tower).floor.doors[0].state = state;
        assert_eq!(shown(&tower), labels, "{state:?}");
    }
}

#[test]
fn a_prop_is_labelled_only_while_it_is_in_view() {
    for (kind, label) in [
        (PropKind::Key, Label::Key),
        (PropKind::Orb, Label::Orb),
        (PropKind::Hurdle, Label::Hurdle),
        (PropKind::Box, Label::Box),
        (PropKind::Target, Label::BoxTarget),
        (PropKind::Undo, Label::BoxUndo),
    ] {
        let mut tower = two_rooms();
        add(&mut tower, kind, 4.0, Vec2::splat(1.4));
        assert_eq!(shown(&tower), [Label::ClosedDoor, label]);
        place(&mut tower, vec2(-2.0, 0.0), Side::West);
        assert!(!tower.labels()[label], "{label} is behind the camera");
    }
}

#[test]
fn a_key_behind_a_closed_door_leaves_no_trace() {
    let mut tower = two_rooms();
    let without_key = tower.observe().frame;
    add(&mut tower, PropKind::Key, 14.0, Vec2::ONE);
    edit(&mut tower).floor.props[0].room = 1;
    assert_eq!((tower.observe().frame, tower.labels()[Label::Key]), (without_key, false));

    for door in &mut edit(&mut tower).floor.doors {
        door.state = DoorState::Open;
    }
    assert!(tower.labels()[Label::Key]);
}
