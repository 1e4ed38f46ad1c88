//! The console's styles, and the last pass that fits a drawn screen to a plainer terminal.
//!
//! Styles use the terminal's own named colours on its own background, so they follow light and
//! dark themes alike.

use anstyle_lossy::{color_to_ansi, color_to_xterm, palette};
use ratatui::{
    buffer::{Buffer, Cell},
    style::{Color, Style},
};

use crate::log::ANSI_COLOURS;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dim();
/// The terminal's own colour, which no job's curve has.
pub const HELD_OUT: Style = STRONG;
pub const STRONG: Style = Style::new().bold();
pub const ACCENT: Style = Style::new().cyan();
pub const KEY: Style = ACCENT.bold();
pub const GOOD: Style = Style::new().green();
pub const WARNING: Style = Style::new().yellow();
pub const BAD: Style = Style::new().red().bold();
pub const SELECTED: Style = ACCENT.reversed();
/// One for each job that can be overlaid.
pub const CURVES: [Style; 6] =
    [ACCENT, Style::new().magenta(), GOOD, WARNING, Style::new().blue(), Style::new().red()];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colours {
    None,
    Sixteen,
    Indexed,
    True,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glyphs {
    Unicode,
    Ascii,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Theme {
    pub colours: Colours,
    pub glyphs: Glyphs,
}

impl Theme {
    /// From `NO_COLOR`, `COLORTERM`, `TERM` and `TOWERCTL_ASCII`.
    pub fn detect() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let colours = if !variable("NO_COLOR").is_empty() {
            Colours::None
        } else if matches!(&*variable("COLORTERM"), "truecolor" | "24bit") {
            Colours::True
        } else if variable("TERM").contains("256") || variable("TERM").starts_with("xterm-") {
            Colours::Indexed
        } else {
            Colours::Sixteen
        };
        // The kernel's console has no braille.
        let ascii = !variable("TOWERCTL_ASCII").is_empty() || variable("TERM") == "linux";
        Self { colours, glyphs: if ascii { Glyphs::Ascii } else { Glyphs::Unicode } }
    }

    pub fn adapt(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if self.colours == Colours::None || self.glyphs == Glyphs::Ascii {
                shade_pixels(cell);
            }
            if self.glyphs == Glyphs::Ascii
                && let Some(glyph) = cell.symbol().chars().next().and_then(ascii_for)
            {
                cell.set_char(glyph);
            }
            (cell.fg, cell.bg) = (self.nearest(cell.fg), self.nearest(cell.bg));
        }
    }

    fn nearest(self, colour: Color) -> Color {
        let exact: anstyle::Color = match colour {
            _ if self.colours == Colours::None => return Color::Reset,
            Color::Rgb(red, green, blue) => (red, green, blue).into(),
            Color::Indexed(index) => index.into(),
            named => return named,
        };
        match self.colours {
            Colours::Indexed => Color::Indexed(color_to_xterm(exact).0),
            Colours::Sixteen => ANSI_COLOURS[color_to_ansi(exact, palette::VGA) as usize],
            Colours::None | Colours::True => colour,
        }
    }
}

/// A picture's two pixels as one character that is as dense as they are bright.
fn shade_pixels(cell: &mut Cell) {
    const SHADES: &[u8] = b" .:-=+*#%@";
    if let ("▀", Color::Rgb(red, green, blue)) = (cell.symbol(), cell.fg) {
        let brightness = (3 * usize::from(red) + 6 * usize::from(green) + usize::from(blue)) / 10;
        cell.set_char(SHADES[brightness * SHADES.len() / 256].into()).set_bg(Color::Reset);
    }
}

/// A stand-in for each character that the console draws with. Users' text is left alone.
fn ascii_for(glyph: char) -> Option<char> {
    Some(match glyph {
        '─' | '▃' | '▄' => '-',
        '│' | '┊' => '|',
        '━' | '▅' | '▆' => '=',
        '\u{2500}'..='\u{257f}' => '+',
        '▁' | '▂' => '_',
        '·' | '░' => '.',
        '\u{2580}'..='\u{259f}' => '#',
        '\u{2800}'..='\u{28ff}' => {
            let dots = u32::from(glyph) & 0xff;
            match (dots & 0x1b != 0, dots & 0xe4 != 0) {
                (true, true) => '*',
                (true, false) => '\'',
                (false, _) => '.',
            }
        }
        '→' | '›' => '>',
        '‹' => '<',
        '…' => '~',
        '×' => 'x',
        _ => return None,
    })
}
