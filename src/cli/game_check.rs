//! The check of the game in `towerctl doctor`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use towerctl_kinds::{Kind, Layers};
use towerctl_run::Home;
use towerctl_tower::{Action, Frame, SingleGame, Start};

/// The trial ends at whichever comes first.
const TRIAL_STEPS: usize = 500;
const TRIAL_TIME: Duration = Duration::from_secs(3);

/// Launches the game once and plays it for a moment.
pub fn run(home: &Home) -> Result<String> {
    let env = Layers::load(home, None)?
        .job(Kind::Finetune)?
        .task
        .needs()
        .env
        .context("a fine-tune plays the tower")?
        .clone();
    let mut game = SingleGame::launch(&env, Default::default())?;
    let start = Start { seed: *env.seeds.start(), floor: *env.start_floors.start() };
    let mut has_drawn = shows_a_scene(&game.reset(start)?.frame);
    let mut steps = 0;
    let mut stepping = Duration::ZERO;
    while steps < TRIAL_STEPS && stepping < TRIAL_TIME {
        let began = Instant::now();
        let step = game.step(Action::from_policy(steps % Action::POLICY_COUNT))?;
        stepping += began.elapsed();
        steps += 1;
        has_drawn |= shows_a_scene(&step.observation.frame);
        if step.end.is_some() {
            game.reset(start)?;
        }
    }

    let name = (game.unity_version())
        .map_or("the built-in tower".to_owned(), |version| format!("Obstacle Tower v{version}"));
    ensure!(
        has_drawn,
        "{name} runs, but its frames are one flat colour: check the display's OpenGL"
    );
    let speed = format!("{name}, {:.0} steps/s", steps as f64 / stepping.as_secs_f64());
    Ok([vec![speed], game.caveats()].concat().join("; "))
}

fn shows_a_scene(frame: &Frame) -> bool {
    let scene = &frame.bytes().as_chunks::<3>().0[Frame::BAR_ROWS * Frame::SIDE..];
    scene.iter().any(|pixel| *pixel != scene[0])
}
