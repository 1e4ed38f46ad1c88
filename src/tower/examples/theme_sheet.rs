//! Writes docs/images/themes.png: a row for each theme, and then one of other suns and cameras.
//!
//! Usage: `theme_sheet FILE`

mod sheet;

use anyhow::Context;
use towerctl_tower::{
    Frame, Landmark, MAX_FLOORS, Perspective, ScriptedPlayer, Sun, Tower, TowerOptions, Visuals,
};

use self::Landmark::{Box, Exit, Hazard, Key, Lock, Platform, Robot};

/// A floor, and what to show of it.
const THEME_ROWS: [(u32, [Landmark; 6]); 5] = [
    (7, [Key, Lock, Exit, Key, Lock, Exit]),
    (27, [Key, Box, Platform, Hazard, Platform, Exit]),
    (47, [Platform, Hazard, Box, Platform, Lock, Robot]),
    (67, [Robot, Platform, Key, Hazard, Box, Platform]),
    (97, [Robot, Platform, Robot, Box, Robot, Exit]),
];

fn main() -> anyhow::Result<()> {
    let file = std::env::args().nth(1).context("name the PNG file to write")?;
    let usual = Visuals::default();
    let mut frames = Vec::new();
    for (floor, landmarks) in THEME_ROWS {
        frames.extend((0..).zip(landmarks).map(|(column, it)| frame_of(it, floor, usual, column)));
    }
    let extreme = Visuals { sun: Sun::Extreme, ..usual };
    let first_person = Visuals { perspective: Perspective::FirstPerson, ..usual };
    for (column, (floor, landmarks)) in (0..3).zip(THEME_ROWS) {
        frames.extend([extreme, first_person].map(|it| frame_of(landmarks[0], floor, it, column)));
    }
    sheet::write(&frames, &file)
}

/// The first moment of some scripted game at which `landmark` is a few strides ahead.
fn frame_of(landmark: Landmark, floor: u32, visuals: Visuals, column: u32) -> Frame {
    let options = TowerOptions { total_floors: MAX_FLOORS, visuals, ..TowerOptions::default() };
    let is_ahead = |tower: &Tower| {
        let [from, facing] = [tower.position(), tower.facing()].map(glam::Vec2::from);
        let aim = from + if landmark == Platform { 2.5 } else { 4.5 } * facing;
        let mut landmarks = tower.floor_plan().landmarks.into_iter();
        landmarks.any(|(kind, place)| kind == landmark && aim.distance(place.into()) < 1.5)
    };
    let play = |seed| {
        let mut tower = Tower::new(seed, floor, options);
        let mut player = ScriptedPlayer::new(0);
        while tower.end().is_none() && tower.floor() == floor && !is_ahead(&tower) {
            tower.advance(player.act(&tower));
        }
        (tower.floor() == floor && is_ahead(&tower)).then(|| tower.observe().frame)
    };
    (100 * column..).find_map(play).expect("some tower has it")
}
