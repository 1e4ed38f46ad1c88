//! The 84×84 picture that an agent sees, with its key and time bars.

use std::fmt;
use std::io::Cursor;

use anyhow::{Context, bail};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder, ImageFormat, ImageReader, Limits};
use serde::{Deserialize, Serialize};

const ROW_BYTES: usize = Frame::SIDE * 3;
const KEY_COLUMNS: [usize; 5] = [4, 20, 37, 54, 71];
const KEY_WIDTH: usize = 10;
/// The time left at which the time bar spans the frame.
const FULL_TIME: i32 = 10_000;
/// Games before v4 render at twice the size.
const DOUBLE_SIDE: usize = 2 * Frame::SIDE;

/// 84×84 pixels, row-major RGB, top row first.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<u8>")]
pub struct Frame(Vec<u8>);

impl Frame {
    pub const SIDE: usize = 84;
    pub const BYTES: usize = Self::SIDE * ROW_BYTES;
    /// The top rows, which hold the bars and none of the scene.
    pub const BAR_ROWS: usize = 10;
    /// A row of the bars that is black unless a key is held.
    pub const KEY_ROW: usize = 3;
    pub const MAX_PNG_BYTES: usize = 1 << 20;

    /// `None` unless there are exactly [`Frame::BYTES`] bytes.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        (bytes.len() == Self::BYTES).then_some(Self(bytes))
    }

    pub fn black() -> Self {
        Self(vec![0; Self::BYTES])
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }

    /// Replaces the top rows with a yellow mark per key and a green bar for the time left.
    pub fn draw_bars(&mut self, keys: u8, time_left: i32) {
        let time_width = time_left.clamp(0, FULL_TIME) as usize * Self::SIDE / FULL_TIME as usize;
        let bars = &mut self.0[..Self::BAR_ROWS * ROW_BYTES];
        bars.fill(0);
        let (rows, _) = bars.as_chunks_mut::<3>().0.as_chunks_mut::<{ Self::SIDE }>();
        for row in &mut rows[1..5] {
            for &start in KEY_COLUMNS.iter().take(keys.into()) {
                row[start..start + KEY_WIDTH].fill([255, 255, 0]);
            }
        }
        for row in &mut rows[6..] {
            row[..time_width].fill([0, 255, 0]);
        }
    }

    /// Whether the bars show that a key is held.
    pub fn shows_key(&self) -> bool {
        self.key_row().iter().any(|&byte| byte != 0)
    }

    fn key_row(&self) -> &[u8] {
        &self.0[Self::KEY_ROW * ROW_BYTES..][..ROW_BYTES]
    }

    /// How many keys the bars show.
    pub fn keys_shown(&self) -> usize {
        let row = self.key_row().as_chunks::<3>().0;
        KEY_COLUMNS.iter().filter(|&&start| row[start + KEY_WIDTH / 2] != [0; 3]).count()
    }

    /// Decodes an 84×84 PNG, or a 168×168 one by keeping its odd rows and columns.
    pub fn from_png(png: &[u8]) -> anyhow::Result<Self> {
        if png.len() > Self::MAX_PNG_BYTES {
            bail!(
                "the image takes {} bytes, and a frame at most {}",
                png.len(),
                Self::MAX_PNG_BYTES
            );
        }
        let mut limits = Limits::default();
        limits.max_image_width = Some(DOUBLE_SIDE as u32);
        limits.max_image_height = Some(DOUBLE_SIDE as u32);
        limits.max_alloc = Some(4 * Self::MAX_PNG_BYTES as u64);
        let mut reader = ImageReader::with_format(Cursor::new(png), ImageFormat::Png);
        reader.limits(limits);
        let image =
            reader.decode().context("not a PNG image of 84×84 or 168×168 pixels")?.into_rgb8();
        match (image.width() as usize, image.height() as usize) {
            (Self::SIDE, Self::SIDE) => Ok(Self(image.into_raw())),
            (DOUBLE_SIDE, DOUBLE_SIDE) => {
                let odd_pixels =
                    image.rows().skip(1).step_by(2).flat_map(|row| row.skip(1).step_by(2));
                Ok(Self(odd_pixels.flat_map(|pixel| pixel.0).collect()))
            }
            (width, height) => {
                bail!("the image is {width}×{height} pixels, and a frame is 84×84 or 168×168")
            }
        }
    }

    /// Encodes for speed rather than size.
    pub fn to_png(&self) -> Vec<u8> {
        Self::strip_to_png([self])
    }

    /// One picture of at least one frame, each below the one before.
    pub fn strip_to_png<'a>(frames: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        let pixels = Vec::from_iter(frames.into_iter().map(Self::bytes)).concat();
        let height = (pixels.len() / ROW_BYTES) as u32;
        let mut png = Vec::new();
        PngEncoder::new_with_quality(&mut png, CompressionType::Fast, FilterType::Adaptive)
            .write_image(&pixels, Self::SIDE as u32, height, ExtendedColorType::Rgb8)
            .expect("a frame has the stated size, and writing to memory cannot fail");
        png
    }

    pub fn strip_from_png(png: &[u8]) -> anyhow::Result<Vec<Self>> {
        let strip = image::load_from_memory_with_format(png, ImageFormat::Png)?.into_rgb8();
        strip.chunks(Self::BYTES).map(|pixels| pixels.to_vec().try_into()).collect()
    }

    /// The CRC-32C of some frames and then this one, given theirs. That of no frames is 0.
    pub fn checksum_after(&self, earlier: u32) -> u32 {
        crc32c::crc32c_append(earlier, &self.0)
    }
}

impl TryFrom<Vec<u8>> for Frame {
    type Error = anyhow::Error;

    fn try_from(bytes: Vec<u8>) -> anyhow::Result<Self> {
        let length = bytes.len();
        Self::from_bytes(bytes)
            .with_context(|| format!("a frame has {} bytes, not {length}", Self::BYTES))
    }
}

/// A checksum, as 21,168 numbers would bury a failed assertion.
impl fmt::Debug for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checksum =
            self.0.iter().fold(0_u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        write!(formatter, "Frame({checksum:08x})")
    }
}

#[cfg(test)]
mod tests {
    use image::{DynamicImage, Rgb, RgbImage};

    use super::*;

    fn pixel(frame: &Frame, row: usize, column: usize) -> [u8; 3] {
        frame.bytes().as_chunks().0[row * Frame::SIDE + column]
    }

    fn gradient(side: u32) -> DynamicImage {
        RgbImage::from_fn(side, side, |column, row| Rgb([row as u8, column as u8, 7])).into()
    }

    fn png(image: DynamicImage) -> Vec<u8> {
        let mut png = Cursor::new(Vec::new());
        image.write_to(&mut png, ImageFormat::Png).unwrap();
        png.into_inner()
    }

    #[test]
    fn bars_show_keys_and_time_and_leave_the_scene_alone() {
        let mut frame = Frame::from_bytes(vec![9; Frame::BYTES]).unwrap();
        frame.draw_bars(2, 3000);
        let columns = |row, colour| {
            (0..84).filter(|&column| pixel(&frame, row, column) == colour).collect::<Vec<_>>()
        };
        assert_eq!(columns(1, [255, 255, 0]), (4..14).chain(20..30).collect::<Vec<_>>());
        assert_eq!(columns(5, [0, 0, 0]).len(), 84);
        assert_eq!(columns(9, [0, 255, 0]), (0..25).collect::<Vec<_>>());
        assert_eq!(columns(10, [9, 9, 9]).len(), 84);
        assert!(frame.shows_key());
        assert_eq!(frame.keys_shown(), 2);

        frame.draw_bars(0, -5);
        assert!(!frame.shows_key());
        assert_eq!(pixel(&frame, 6, 0), [0, 0, 0]);
        frame.draw_bars(200, i32::MAX);
        assert_eq!(pixel(&frame, 6, 83), [0, 255, 0]);
    }

    #[test]
    fn png_round_trips_with_or_without_alpha() {
        let frame = Frame::from_png(&png(gradient(84))).unwrap();
        assert_eq!(pixel(&frame, 5, 80), [5, 80, 7]);
        assert_eq!(Frame::from_png(&frame.to_png()).unwrap(), frame);
        assert_eq!(Frame::from_png(&png(gradient(84).into_rgba8().into())).unwrap(), frame);
    }

    #[test]
    fn a_double_size_png_keeps_its_odd_pixels() {
        let frame = Frame::from_png(&png(gradient(168))).unwrap();
        assert_eq!(pixel(&frame, 5, 83), [11, 167, 7]);
    }

    #[test]
    fn other_input_is_refused() {
        let error = |bytes: &[u8]| Frame::from_png(bytes).unwrap_err().to_string();
        assert!(error(&png(gradient(64))).contains("64×64"));
        assert!(error(&png(gradient(200))).contains("84×84"));
        assert!(error(b"GIF89a").contains("not a PNG"));
        assert!(error(&vec![0; Frame::MAX_PNG_BYTES + 1]).contains("at most"));
        assert!(serde_json::from_str::<Frame>("[1, 2, 3]").is_err());
    }
}
