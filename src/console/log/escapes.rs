//! A line of a job's output as a terminal would leave it, with colours and no other escape.

use ratatui::{
    style::{Color, Modifier, Style},
    text::{Line, Span},
};
use vte::{Params, Parser, Perform};

const TAB_STOP: usize = 8;
/// The colours of codes 30 to 37, then of 90 to 97.
pub const ANSI_COLOURS: [Color; 16] = {
    use Color::*;
    [
        Black,
        Red,
        Green,
        Yellow,
        Blue,
        Magenta,
        Cyan,
        Gray,
        DarkGray,
        LightRed,
        LightGreen,
        LightYellow,
        LightBlue,
        LightMagenta,
        LightCyan,
        White,
    ]
};

pub fn interpret(bytes: &[u8]) -> Line<'static> {
    let mut row = LineBuilder::default();
    Parser::new().advance(&mut row, bytes);
    let runs = row.cells.chunk_by(|left, right| left.1 == right.1);
    runs.map(|run| Span::styled(run.iter().map(|cell| cell.0).collect::<String>(), run[0].1))
        .collect()
}

#[derive(Default)]
struct LineBuilder {
    cells: Vec<(char, Style)>,
    cursor: usize,
    style: Style,
}

impl Perform for LineBuilder {
    fn print(&mut self, character: char) {
        if character.is_control() {
            return;
        }
        if self.cells.len() <= self.cursor {
            self.cells.resize(self.cursor + 1, (' ', Style::new()));
        }
        self.cells[self.cursor] = (character, self.style);
        self.cursor += 1;
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\r' => self.cursor = 0,
            b'\t' => self.cursor = (self.cursor + 1).next_multiple_of(TAB_STOP),
            b'\x08' => self.cursor = self.cursor.saturating_sub(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, private: &[u8], _overflowed: bool, action: char) {
        let mut codes = params.iter().flatten().copied();
        match (action, private) {
            ('m', []) => {
                while let Some(code) = codes.next() {
                    self.style = restyled(self.style, code, &mut codes);
                }
            }
            ('K', []) if codes.next() == Some(2) => self.cells.clear(),
            ('K', []) => self.cells.truncate(self.cursor),
            ('G', []) if codes.next() <= Some(1) => self.cursor = 0,
            _ => {}
        }
    }
}

fn restyled(style: Style, code: u16, arguments: &mut impl Iterator<Item = u16>) -> Style {
    let colour = |first: u16, bright: usize| ANSI_COLOURS[usize::from(code - first) + bright];
    match code {
        0 => Style::new(),
        1 => style.bold(),
        2 => style.dim(),
        3 => style.italic(),
        4 => style.underlined(),
        22 => style.remove_modifier(Modifier::BOLD | Modifier::DIM),
        23 => style.not_italic(),
        24 => style.not_underlined(),
        30..=37 => style.fg(colour(30, 0)),
        40..=47 => style.bg(colour(40, 0)),
        90..=97 => style.fg(colour(90, 8)),
        100..=107 => style.bg(colour(100, 8)),
        38 => Style { fg: extended_colour(arguments), ..style },
        48 => Style { bg: extended_colour(arguments), ..style },
        39 => Style { fg: None, ..style },
        49 => Style { bg: None, ..style },
        _ => style,
    }
}

fn extended_colour(arguments: &mut impl Iterator<Item = u16>) -> Option<Color> {
    let mut next = || u8::try_from(arguments.next()?).ok();
    match next()? {
        5 => Some(Color::Indexed(next()?)),
        2 => Some(Color::Rgb(next()?, next()?, next()?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use ratatui::style::Stylize;

    use super::*;

    #[test]
    fn colours_are_kept() {
        let line = interpret(b"\x1b[1;31mbad\x1b[m \x1b[38;5;208mwarm");
        assert_eq!(line.spans, ["bad".red().bold(), " ".into(), "warm".fg(Color::Indexed(208))]);
    }

    #[test]
    fn a_carriage_return_overwrites_its_line() {
        for (output, shown) in [
            (" 10% |#   |\r 99% |####|", " 99% |####|"),
            ("abcdef\rxy", "xycdef"),
            ("abcdef\r\x1b[Kxy", "xy"),
            ("windows\r", "windows"),
        ] {
            assert_eq!(interpret(output.as_bytes()).to_string(), shown);
        }
    }

    #[test]
    fn no_other_escape_survives() {
        let output =
            "a\x1b]0;title\x07b\x1b[2J\x1b[?1049lc\x1b]52;c;aGk=\x1b\\d\x07\u{9b}\x7f\x1b[";
        assert_eq!(interpret(output.as_bytes()).to_string(), "abcd");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_bytes_leave_a_control_character(
            bytes in prop_oneof![
                any::<Vec<u8>>(),
                r"(\x1b\[[0-9;]{0,9}[mKG]|[\r\t\x08a]){0,20}".prop_map(String::into_bytes),
            ]
        ) {
            prop_assert!(!interpret(&bytes).to_string().contains(char::is_control));
        }
    }
}
