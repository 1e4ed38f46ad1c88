//! Writes a sheet of enlarged frames from a scripted game, such as docs/images/tower.png.
//!
//! Usage: `contact_sheet FILE [SEED [START_FLOOR [STEPS_BETWEEN_FRAMES]]]`

mod sheet;

use anyhow::Context;
use towerctl_tower::{MAX_FLOORS, ScriptedPlayer, Tower, TowerOptions};

const FRAMES: u32 = 24;

fn main() -> anyhow::Result<()> {
    let file = std::env::args().nth(1).context("name the PNG file to write")?;
    let seed = number(2, 0)?;
    let start_floor = number(3, 0)?;
    let interval = number(4, 187)?;
    let options = TowerOptions { total_floors: MAX_FLOORS, ..TowerOptions::default() };
    let mut tower = Tower::new(seed, start_floor, options);
    let mut player = ScriptedPlayer::new(seed.into());
    let mut frames = Vec::new();
    for cell in 0..FRAMES {
        frames.push(tower.observe().frame);
        let labels: Vec<_> = tower.labels().present().map(|label| label.name()).collect();
        println!("{:2}: floor {:2}  {}", cell + 1, tower.floor(), labels.join(" "));
        for _ in 0..interval {
            tower.advance(player.act(&tower));
        }
    }
    sheet::write(&frames, &file)
}

fn number(position: usize, default: u32) -> anyhow::Result<u32> {
    let Some(text) = std::env::args().nth(position) else { return Ok(default) };
    text.parse().with_context(|| format!("{text} is not a whole number"))
}
