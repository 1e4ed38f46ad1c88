//! Draws the game in software, a column at a time, and notes what ended up in the picture.
//!
//! The camera looks down by shifting the horizon rather than by tilting. Upright surfaces then stay
//! upright on screen, and one ray on the ground plane serves a whole column of pixels.

mod appearance;
mod art;
mod camera;
mod canvas;
mod machines;
mod props;
mod spaces;
mod texture;
mod themes;
mod visuals;

pub use self::appearance::Appearance;
use self::camera::Camera;
use self::canvas::Canvas;
pub use self::visuals::{Perspective, Sun, Theme, ThemeChoice, Visuals};
use super::floor::{DoorState, Floor, Prop, PropKind};
use super::rules::Game;
use crate::{Frame, Label};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct View {
    pub frame: Frame,
    pub visible: Vec<Object>,
}

/// Something whose pixels are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Object {
    Exit,
    Door(usize),
    Prop {
        room: usize,
        kind: PropKind,
        #[serde(default)]
        id: u8,
    },
}

impl From<&Prop> for Object {
    fn from(&Prop { room, kind, id, .. }: &Prop) -> Self {
        Self::Prop { room, kind, id }
    }
}

impl Object {
    pub fn label(self, floor: &Floor) -> Option<Label> {
        Some(match self {
            Self::Exit => Label::Goal,
            Self::Door(door) => match floor.doors[door].state {
                DoorState::Closed | DoorState::Released => Label::ClosedDoor,
                DoorState::Locked => Label::LockedDoor,
                DoorState::Boxed => Label::BoxedDoor,
                DoorState::Open => Label::OpenDoor,
            },
            Self::Prop { kind, .. } => match kind {
                PropKind::Key => Label::Key,
                PropKind::Orb => Label::Orb,
                PropKind::Hurdle => Label::Hurdle,
                PropKind::Box => Label::Box,
                PropKind::Target => Label::BoxTarget,
                PropKind::Undo => Label::BoxUndo,
                PropKind::Block | PropKind::Pit | PropKind::Hazard | PropKind::Platform => {
                    return None;
                }
                PropKind::Turret | PropKind::Shot | PropKind::Patroller | PropKind::Chaser => {
                    return None;
                }
            },
        })
    }

    /// With fewer pixels it counts as unseen. A sliver of a door's frame does not say which door it is.
    fn least_pixels(self) -> u32 {
        match self {
            Self::Prop { kind: PropKind::Key | PropKind::Orb | PropKind::Shot, .. } => 8,
            Self::Prop { .. } => 20,
            Self::Exit | Self::Door(_) => 30,
        }
    }
}

pub fn draw(game: &Game) -> View {
    let camera = match game.options.visuals.perspective {
        Perspective::ThirdPerson => Camera::behind(&game.body, &game.floor),
        Perspective::FirstPerson => Camera::eyes_of(&game.body),
    };
    let lighting = game.look.lighting();
    let mut canvas = Canvas::new(&camera, &lighting.sky);
    let spaces_in_view = spaces::draw(&mut canvas, &game.floor, &lighting);
    props::draw(&mut canvas, game, &lighting, &spaces_in_view);
    let mut view = canvas.finish();
    view.frame.draw_bars(game.keys, game.time_left);
    view
}
