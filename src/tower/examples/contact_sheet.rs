//! Writes a sheet of enlarged frames from a scripted game, such as docs/images/tower.png.
//!
//! Usage: `contact_sheet FILE [SEED [START_FLOOR [STEPS_BETWEEN_FRAMES]]]`

use anyhow::Context;
use image::RgbImage;
use image::codecs::png::{self, CompressionType, PngEncoder};
use image::imageops::{self, FilterType};
use towerctl_tower::{Frame, ScriptedPlayer, Tower, TowerOptions};

const COLUMNS: u32 = 6;
const ROWS: u32 = 4;
const CELL: u32 = 2 * Frame::SIDE as u32;
const GAP: u32 = 4;

fn main() -> anyhow::Result<()> {
    let file = std::env::args().nth(1).context("name the PNG file to write")?;
    let seed = number(2, 0)?;
    let start_floor = number(3, 0)?;
    let interval = number(4, 187)?;
    let mut tower = Tower::new(seed, start_floor, TowerOptions::default());
    let mut player = ScriptedPlayer::new(seed.into());
    let mut sheet = RgbImage::new(COLUMNS * (CELL + GAP) - GAP, ROWS * (CELL + GAP) - GAP);
    for cell in 0..COLUMNS * ROWS {
        let frame = image::load_from_memory(&tower.observe().frame.to_png())?.into_rgb8();
        let [left, top] =
            [cell % COLUMNS, cell / COLUMNS].map(|index| i64::from(index * (CELL + GAP)));
        let enlarged = imageops::resize(&frame, CELL, CELL, FilterType::Nearest);
        imageops::replace(&mut sheet, &enlarged, left, top);
        let labels: Vec<_> = tower.labels().present().map(|label| label.name()).collect();
        println!("{:2}: floor {:2}  {}", cell + 1, tower.floor(), labels.join(" "));
        for _ in 0..interval {
            tower.advance(player.act(&tower));
        }
    }
    let mut png = Vec::new();
    sheet.write_with_encoder(PngEncoder::new_with_quality(
        &mut png,
        CompressionType::Best,
        png::FilterType::NoFilter,
    ))?;
    std::fs::write(&file, png).with_context(|| format!("cannot write {file}"))
}

fn number(position: usize, default: u32) -> anyhow::Result<u32> {
    let Some(text) = std::env::args().nth(position) else { return Ok(default) };
    text.parse().with_context(|| format!("{text} is not a whole number"))
}
