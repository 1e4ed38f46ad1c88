//! Enlarged frames side by side, six to a row.

use anyhow::Context;
use image::RgbImage;
use image::codecs::png::{self, CompressionType, PngEncoder};
use image::imageops::{self, FilterType};
use towerctl_tower::Frame;

const COLUMNS: u32 = 6;
const CELL: u32 = 2 * Frame::SIDE as u32;
const GAP: u32 = 4;

pub fn write(frames: &[Frame], file: &str) -> anyhow::Result<()> {
    let rows = (frames.len() as u32).div_ceil(COLUMNS);
    let mut sheet = RgbImage::new(COLUMNS * (CELL + GAP) - GAP, rows * (CELL + GAP) - GAP);
    for (cell, frame) in (0..).zip(frames) {
        let frame = image::load_from_memory(&frame.to_png())?.into_rgb8();
        let [left, top] =
            [cell % COLUMNS, cell / COLUMNS].map(|index| i64::from(index * (CELL + GAP)));
        let enlarged = imageops::resize(&frame, CELL, CELL, FilterType::Nearest);
        imageops::replace(&mut sheet, &enlarged, left, top);
    }
    let mut png = Vec::new();
    let encoder =
        PngEncoder::new_with_quality(&mut png, CompressionType::Best, png::FilterType::NoFilter);
    sheet.write_with_encoder(encoder)?;
    std::fs::write(file, png).with_context(|| format!("cannot write {file}"))
}
