//! Drawing a frame with the best graphics that the terminal has.

use image::imageops::{FilterType, resize};
use image::{DynamicImage, RgbImage};
use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::widgets::Widget;
use ratatui_image::picker::cap_parser::QueryStdioOptions;
use ratatui_image::picker::{Capability, Picker, ProtocolType};
use ratatui_image::protocol::{Protocol, halfblocks::Halfblocks, kitty::Kitty, sixel::Sixel};
use ratatui_image::{FontSize, Image};
use strum::{EnumString, VariantNames};
use towerctl_tower::Frame;

const SIDE: u32 = Frame::SIDE as u32;
/// Each frame replaces the one before it in the terminal's memory.
const KITTY_IMAGE_ID: u32 = 0x74_6f77;
/// Sixels are sent at full size, ten times a second, perhaps over a slow link.
const MAX_SIXEL_SCALE: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Graphics {
    Auto,
    Kitty,
    Sixel,
    Blocks,
}

pub(crate) struct Painter {
    protocol: ProtocolType,
    /// In pixels.
    cell: FontSize,
    through_tmux: bool,
    compresses: bool,
}

impl Painter {
    /// May ask the terminal, so nothing else must be reading from it.
    pub fn new(graphics: Graphics) -> Self {
        // Asking through tmux switches on the pane's passthrough, which is the user's to decide.
        // Beyond SSH that switch is out of reach, and the question would wait for its time limit.
        let asks = match graphics {
            Graphics::Auto => !is_inside_tmux(),
            other => other != Graphics::Blocks,
        };
        let query = QueryStdioOptions { kitty_compression: true, ..QueryStdioOptions::default() };
        let Some(Ok(picker)) = asks.then(|| Picker::from_query_stdio_with_options(query)) else {
            return Self::half_blocks();
        };
        let protocol = match (graphics, picker.protocol_type()) {
            (Graphics::Kitty, _) | (Graphics::Auto, ProtocolType::Kitty) => ProtocolType::Kitty,
            (Graphics::Sixel, _) | (Graphics::Auto, ProtocolType::Sixel) => ProtocolType::Sixel,
            _ => return Self::half_blocks(),
        };
        Self {
            protocol,
            cell: picker.font_size(),
            through_tmux: picker.tmux_detected(),
            compresses: picker.capabilities().contains(&Capability::KittyCompression),
        }
    }

    pub fn half_blocks() -> Self {
        let cell = FontSize::new(1, 2);
        Self { protocol: ProtocolType::Halfblocks, cell, through_tmux: false, compresses: false }
    }

    /// The cells of the largest square picture that fits in `room`.
    pub fn fit(&self, room: Size) -> Size {
        let side = self.side_in(room);
        let cells = |pixels: u16| side.div_ceil(pixels.max(1).into()) as u16;
        Size::new(cells(self.cell.width), cells(self.cell.height))
    }

    /// `area` has a size that [`Painter::fit`] gave.
    pub fn paint(&self, frame: &Frame, area: Rect, buffer: &mut Buffer) {
        let Some(image) = RgbImage::from_raw(SIDE, SIDE, frame.bytes().to_vec()) else { return };
        let size = area.as_size();
        let sharp = |side| DynamicImage::from(resize(&image, side, side, FilterType::Nearest));
        let protocol = match self.protocol {
            _ if area.is_empty() => return,
            // The terminal does the enlarging, so little crosses the link.
            ProtocolType::Kitty => {
                let image = sharp(if self.compresses { 3 * SIDE } else { SIDE });
                Kitty::new(image, size, KITTY_IMAGE_ID, self.through_tmux, self.compresses, false)
                    .map(Protocol::Kitty)
            }
            ProtocolType::Sixel => {
                Sixel::new(sharp(self.side_in(size)), size, self.through_tmux).map(Protocol::Sixel)
            }
            _ => Halfblocks::new(image.into(), size).map(Protocol::Halfblocks),
        };
        match protocol {
            Ok(protocol) => Image::new(&protocol).render(area, buffer),
            Err(cause) => cause.to_string().render(area, buffer),
        }
    }

    /// In pixels.
    fn side_in(&self, room: Size) -> u32 {
        let pixels = |cells: u16, cell: u16| u32::from(cells) * u32::from(cell);
        let side = pixels(room.width, self.cell.width).min(pixels(room.height, self.cell.height));
        match self.protocol {
            ProtocolType::Kitty => side,
            ProtocolType::Sixel if side >= SIDE => (side / SIDE).min(MAX_SIXEL_SCALE) * SIDE,
            _ => side.min(SIDE) / 2 * 2,
        }
    }
}

/// By `TMUX`, and by ratatui-image's rule, whose own check switches on passthrough as it goes.
/// Of these variables, SSH carries only `TERM` from a tmux on the user's computer.
fn is_inside_tmux() -> bool {
    let variable = |name| std::env::var(name).unwrap_or_default();
    variable("TERM").starts_with("tmux")
        || variable("TERM_PROGRAM") == "tmux"
        || std::env::var_os("TMUX").is_some()
}
