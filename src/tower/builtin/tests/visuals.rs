//! The sun, the themes and the camera change the frames and nothing else.

use std::collections::HashSet;

use strum::VariantArray;

use crate::{Perspective, ScriptedPlayer, Sun, Theme, ThemeChoice, Tower, TowerOptions, Visuals};

#[test]
fn themes_follow_the_floors_as_in_unity() {
    use Theme::*;
    let expected: [&[Theme]; 10] = [
        &[Ancient],
        &[Ancient, Moorish],
        &[Moorish],
        &[Moorish, Industrial],
        &[Industrial],
        &[Industrial, Modern],
        &[Modern],
        &[Modern, Future],
        &[Future],
        &[Future],
    ];
    for number in 0..100 {
        assert_eq!(ThemeChoice::ByFloor.on_floor(number), expected[number as usize / 10]);
    }
}

#[test]
fn reset_parameters_choose_them() {
    let read = |given: &[(&str, f32)]| {
        assert!(given.iter().all(|(name, _)| Visuals::reads(name)));
        Visuals::from_parameters(|name| given.iter().find(|it| it.0 == name).map(|it| it.1))
    };
    assert_eq!(read(&[("default-theme", 3.0), ("lighting-type", 7.0)]), Visuals::default());
    let fixed = read(&[("visual-theme", 0.0), ("default-theme", 3.0), ("agent-perspective", 0.0)]);
    assert_eq!(fixed.describe(), ["in modern", "in first person"]);
    let drawn = read(&[
        ("visual-theme", 2.0),
        ("use-ancient", 0.0),
        ("use-future", 0.0),
        ("lighting-type", 2.0),
    ]);
    assert_eq!(drawn.describe(), ["in moorish/industrial/modern", "under extreme sun"]);
}

#[test]
fn each_gives_other_frames_of_the_same_game() {
    let usual = Visuals::default();
    let themed = Theme::VARIANTS[1..]
        .iter()
        .map(|&theme| Visuals { themes: ThemeChoice::only(theme), ..usual });
    let all = themed.chain([
        usual,
        Visuals { sun: Sun::Fixed, ..usual },
        Visuals { sun: Sun::Extreme, ..usual },
        Visuals { perspective: Perspective::FirstPerson, ..usual },
    ]);
    let mut towers = Vec::from_iter(
        all.map(|visuals| Tower::new(4, 5, TowerOptions { visuals, ..TowerOptions::default() })),
    );
    let mut player = ScriptedPlayer::new(0);
    while towers[0].floor() < 7 {
        let action = player.act(&towers[0]);
        let steps = Vec::from_iter(towers.iter_mut().map(|tower| tower.step(action)));
        assert!(steps.iter().all(|step| (step.reward, step.end) == (steps[0].reward, None)));
        assert!(towers.iter().all(|tower| tower.game.body == towers[0].game.body));
        if towers[0].game.floor.ticks == 0 {
            assert_eq!(
                HashSet::<_>::from_iter(steps.iter().map(|step| &step.observation.frame)).len(),
                8
            );
        }
    }
}
