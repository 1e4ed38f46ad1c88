//! When the scripted player jumps, and when it waits.

use glam::Vec2;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::aim::PlayerMemory;
use super::{Rotation, Stride};
use crate::builtin::body::{self, SPEED, TICK_SECONDS};
use crate::builtin::floor::{HAZARD_ORBIT_RADIUS, PropKind};
use crate::builtin::geometry::Ray;
use crate::builtin::rules::{Game, TICKS_PER_STEP};

/// It jumps a hurdle anywhere within this distance, so that the demonstrations show late jumps too.
const HURDLE_RUN_UP: f32 = 2.0;
/// The last moment to jump a pit.
const PIT_RUN_UP: f32 = 0.9;
/// It may jump sooner, if the far edge is within this distance. A jump carries 4.2. With only one
/// step at which to jump, a clone that misjudges the distance by that step falls in.
const SAFE_LEAP: f32 = 4.1;
/// It jumps if the hazard would come this close within the next few steps.
const HAZARD_MARGIN: f32 = 1.3;
const HAZARD_FORESIGHT_STEPS: u32 = 2;
/// It waits while the hazard is within this distance ahead, and this far to either side.
const HAZARD_LANE: Vec2 = Vec2::new(6.0, 2.0);
/// A body that stands this far from the hazard's orbit is not hit.
const ORBIT_CLEARANCE: f32 = 1.0;
/// A body that stops running slides on as far as it would run in this time.
const BRAKING_SECONDS: f32 = 0.08;
/// How far one more step would take it.
const STEP_LENGTH: f32 = 0.7;
/// While it waits it edges closer, so that the demonstrations show stops at every distance.
const EDGING_CHANCE: f64 = 0.25;

/// Whether a swerve in this room could end the episode.
pub fn is_deadly(game: &Game) -> bool {
    use PropKind::{Chaser, Hazard, Patroller, Pit, Turret};
    let mut props = game.floor.props_in(game.body.space);
    props.any(|prop| matches!(prop.kind, Pit | Hazard | Turret | Patroller | Chaser))
}

/// Whether to stand until the hazard has left the way ahead. A jump over it would be quicker, but
/// is a single step of a recording, and clones do not learn it.
pub fn should_wait(game: &Game, memory: &PlayerMemory, random: &mut ChaCha8Rng) -> bool {
    let Some(hazard) = memory.known(game, PropKind::Hazard) else { return false };
    let body = &game.body;
    let forward = body.heading.direction();
    let toward = hazard.centre - body.position;
    let is_in_lane = (0.0..HAZARD_LANE.x).contains(&forward.dot(toward))
        && forward.perp_dot(toward).abs() < HAZARD_LANE.y;

    let centre = game.floor.spaces[body.space].bounds.centre;
    let is_clear =
        |place: Vec2| (place.distance(centre) - HAZARD_ORBIT_RADIUS).abs() > ORBIT_CLEARANCE;
    let halt = body.position + body.velocity * BRAKING_SECONDS;
    let mut edges = || is_clear(halt + forward * STEP_LENGTH) && random.random_bool(EDGING_CHANCE);
    is_in_lane && is_clear(halt) && !edges()
}

pub fn should_jump(
    game: &Game,
    memory: &PlayerMemory,
    stride: Stride,
    random: &mut ChaCha8Rng,
) -> bool {
    let body = &game.body;
    if body.flight.is_some() || game.floor.prop(body.space, PropKind::Platform).is_some() {
        return false;
    }
    let heading = match stride.turn {
        Some(Rotation::Left) => body.heading.left(),
        Some(Rotation::Right) => body.heading.right(),
        None => body.heading,
    };
    let path = Ray::new(body.position, heading.direction());
    let is_ahead = |kind: PropKind, margin: f32, run_up: f32| {
        let within = memory.known(game, kind).map(|bounds| path.within(bounds.grown(margin)));
        stride.runs
            && within
                .is_some_and(|within| within.start < run_up && within.end > within.start.max(0.2))
    };
    let pace = if stride.runs { SPEED * TICK_SECONDS } else { 0.0 };
    let meets_hazard = |steps: u32| {
        let ticks = steps * TICKS_PER_STEP;
        let hazard = game.floor.hazard_centre(body.space, game.floor.ticks + ticks);
        hazard.distance(path.at(pace * ticks as f32)) < HAZARD_MARGIN
    };
    let is_at_hurdle =
        |run_up| body.height == 0.0 && is_ahead(PropKind::Hurdle, body::RADIUS / 2.0, run_up);

    let can_leap_pit = || {
        let within = memory.known(game, PropKind::Pit).map(|bounds| path.within(bounds));
        is_ahead(PropKind::Pit, 0.0, SAFE_LEAP)
            && within.is_some_and(|within| within.end < SAFE_LEAP)
    };

    is_at_hurdle(body::RADIUS)
        || (is_at_hurdle(HURDLE_RUN_UP) && random.random_bool(0.6))
        || is_ahead(PropKind::Pit, 0.0, PIT_RUN_UP)
        || (can_leap_pit() && random.random_bool(0.5))
        || (memory.known(game, PropKind::Hazard).is_some()
            && (1..=HAZARD_FORESIGHT_STEPS).any(meets_hazard))
}
