//! Keeping clear of what moves on the upper floors, by imagining the next second.

use glam::Vec2;

use super::aim::PlayerMemory;
use super::{Rotation, Stride, steer};
use crate::builtin::floor::PropKind;
use crate::builtin::rules::Game;
use crate::{Action, End};

/// Long enough to cross a lane from where it is still safe to stand.
const FORESIGHT_STEPS: usize = 9;

/// An action instead of `wanted`, if going on toward `aim` would meet something that it has seen.
/// It would rather wait than swerve, and rather swerve than jump.
pub fn dodge(
    game: &Game,
    memory: &PlayerMemory,
    aim: Option<Vec2>,
    wanted: Stride,
) -> Option<Action> {
    use PropKind::{Chaser, Hazard, Patroller, Shot, Turret};
    let is_threat = |kind| matches!(kind, Hazard | Turret | Shot | Patroller | Chaser);
    game.floor
        .props_in(game.body.space)
        .find(|prop| is_threat(prop.kind) && memory.has_seen(prop))?;
    let mut imagined = game.clone();
    imagined.floor.props.retain(|prop| prop.room == game.body.space && memory.has_seen(prop));

    let go_on = |game: &Game| aim.map_or(wanted, |aim| steer(&game.body, aim)).action(false);
    if survives(&imagined, |game, _| go_on(game)) {
        return None;
    }
    let stand = Stride { runs: false, ..wanted };
    let run = |turn| Stride { runs: true, turn };
    let strides = [stand, run(None), run(Some(Rotation::Left)), run(Some(Rotation::Right))];
    let mut evasions =
        [false, true].into_iter().flat_map(|jumps| strides.map(|stride| (stride, jumps)));
    let (stride, jumps) = evasions.find(|&(stride, jumps)| {
        // A swerve lasts for three steps, and then it runs straight.
        let at = |step| Stride { turn: stride.turn.filter(|_| step < 3), ..stride };
        survives(&imagined, |_, step| at(step).action(jumps && step == 0))
    })?;
    Some(stride.action(jumps))
}

fn survives(game: &Game, act: impl Fn(&Game, usize) -> Action) -> bool {
    let mut game = game.clone();
    for step in 0..FORESIGHT_STEPS {
        game.advance(act(&game, step));
    }
    !matches!(game.end, Some(End::Hazard | End::Robot | End::Fell))
}
