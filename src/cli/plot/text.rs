//! The font, and fitting a user's words into a picture.

use anyhow::{Result, anyhow};
use plotters::prelude::*;

use crate::output::printable;

pub const FONT: &str = "sans-serif";

/// Before any text is measured or drawn.
pub fn register_font() -> Result<()> {
    plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
        .map_err(|_| anyhow!("the built-in font is damaged"))
}

/// Without the control characters that an SVG file cannot hold, or line breaks.
pub fn one_line(text: &str) -> String {
    printable(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// In pixels, as is the font's `size`.
pub fn width(text: &str, size: u32) -> u32 {
    (FONT, size).into_font().box_size(text).map_or(0, |(width, _)| width)
}

/// Lines of at most `room` pixels, but for a single word that is longer.
pub fn wrap(text: &str, size: u32, room: u32) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split_whitespace() {
        match lines.last_mut().filter(|line| width(&format!("{line} {word}"), size) <= room) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}
