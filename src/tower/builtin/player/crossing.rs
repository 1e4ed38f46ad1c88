//! Getting over a pit that runs from wall to wall: square on, and by its platform if it has one.

use glam::Vec2;

use super::aim::PlayerMemory;
use crate::builtin::body::{SPEED, TICK_SECONDS};
use crate::builtin::floor::{Prop, PropKind};
use crate::builtin::geometry::{Rect, Side};
use crate::builtin::rules::Game;

/// From this near to the edge, it heads straight across.
const SQUARE_ON: f32 = 3.5;
/// It stops this near to the edge, and then slides on by up to a unit.
const STOP_LINE: f32 = 1.8;
/// How far off a platform's middle line it may board.
const OFF_LINE: f32 = 1.2;
/// Ticks to spare on boarding from a standstill, and at a run.
const SPARE_TICKS: [f32; 2] = [14.0, 4.0];

pub enum Crossing {
    HeadFor(Vec2),
    /// Stand, and face this point.
    Wait(Vec2),
}

/// What to do instead of heading for `aim`, while a pit lies in between.
pub fn cross(game: &Game, memory: &PlayerMemory, aim: Vec2) -> Option<Crossing> {
    let body = &game.body;
    let pit = memory.known(game, PropKind::Pit)?;
    let narrow_axis = if pit.half.x < pit.half.y { Vec2::X } else { Vec2::Y };
    let onward = Side::nearest(narrow_axis * (aim - pit.centre)).outward();
    let half_length = pit.half.min_element();
    // From the pit's middle: x toward the far bank, and y to the left.
    let local = |point: Vec2| {
        Vec2::new((point - pit.centre).dot(onward), (point - pit.centre).dot(onward.perp()))
    };
    let at = |x: f32, y: f32| pit.centre + onward.rotate(Vec2::new(x, y));
    let Vec2 { x, y } = local(body.position);
    let to_edge = -half_length - x;
    if x > half_length {
        return None;
    }
    let Some(platform) = game.floor.prop(body.space, PropKind::Platform) else {
        return (to_edge < SQUARE_ON).then(|| Crossing::HeadFor(at(x + SQUARE_ON, y)));
    };

    let ahead = at(x + SQUARE_ON, 0.0);
    if to_edge > 0.0 && y.abs() > OFF_LINE {
        return Some(Crossing::HeadFor(at(-half_length - STOP_LINE - 0.5, 0.0)));
    } else if to_edge > STOP_LINE {
        return Some(Crossing::HeadFor(ahead));
    }
    let Rect { centre, half } = platform.bounds;
    let middle = local(centre).x;
    let reach = half.dot(onward.abs());
    let is_at = |bank: f32| (middle + bank * (reach - half_length)).abs() < 0.01;
    let can_run_to = |goal: f32| memory.has_seen(platform) && stays_for(platform, game, goal - x);
    let goes = if is_at(1.0) && (is_at(-1.0) || to_edge < 0.0) {
        // Halfway over a lift, there is no way but on.
        can_run_to(half_length) || (is_at(-1.0) && to_edge < 0.0) || x > half_length - 0.5
    } else if to_edge > 0.0 {
        is_at(-1.0) && can_run_to(-half_length + 1.0)
    } else {
        x < middle - 1.0
    };
    Some(if goes { Crossing::HeadFor(ahead) } else { Crossing::Wait(ahead) })
}

/// Whether the platform is level with the ground, and stays put while the body runs this far.
fn stays_for(platform: &Prop, game: &Game, distance: f32) -> bool {
    let is_running = game.body.velocity.length() > 0.4 * SPEED;
    let needed = distance / (SPEED * TICK_SECONDS) + SPARE_TICKS[usize::from(is_running)];
    let halt = platform.motion.and_then(|motion| motion.halt(game.floor.ticks));
    platform.elevation == 0.0 && halt.is_some_and(|halt| halt.ticks_left as f32 >= needed)
}
