//! A log that was copied from a terminal, which has broken its long lines anywhere.

use std::collections::HashSet;

const NARROWEST: usize = 60;
/// This many sorts of line end at the very edge, within a word or a number.
const SORTS: usize = 3;

/// The terminal's width, if `text` shows that it was wrapped. A program that pads its lines to one
/// width does so for one or two sorts of line, or closes them with a border.
pub fn width_of(text: &str) -> Option<usize> {
    let width =
        text.lines().map(|line| line.chars().count()).max().filter(|&it| it >= NARROWEST)?;
    let full = text.lines().filter(|line| line.chars().count() == width);
    let start =
        |line: &str| -> String { line.chars().filter(|c| c.is_alphabetic()).take(3).collect() };
    let sorts: HashSet<_> =
        full.filter(|line| line.ends_with(char::is_alphanumeric)).map(start).collect();
    (sorts.len() >= SORTS && !text.contains("%|")).then_some(width)
}
