//! Exporting frames as a GIF that plays at the game's speed.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gif::{Encoder, Repeat};
use tempfile::NamedTempFile;
use towerctl_tower::Frame;

use crate::GAME_RATE;

/// Viewers blur a small picture when they enlarge it.
const SCALE: usize = 3;
const SIDE: usize = SCALE * Frame::SIDE;
/// From 1 to 30. A frame has few pixels, so the palette is learnt from most of them.
const PALETTE_SPEED: i32 = 2;

/// The file appears only on [`Animation::finish`].
pub struct Animation {
    path: PathBuf,
    encoder: Encoder<BufWriter<NamedTempFile>>,
}

impl Animation {
    pub fn create(path: &Path) -> Result<Self> {
        let is_gif =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif"));
        ensure!(is_gif, "{} does not end in .gif", path.display());
        let path = std::path::absolute(path)?;
        let file = NamedTempFile::new_in(path.parent().unwrap_or(&path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        let mut encoder = Encoder::new(BufWriter::new(file), SIDE as u16, SIDE as u16, &[])?;
        encoder.set_repeat(Repeat::Infinite)?;
        Ok(Self { path, encoder })
    }

    pub fn push(&mut self, frame: &Frame) -> Result<()> {
        let side = Frame::SIDE as u16;
        let small = gif::Frame::from_rgb_speed(side, side, frame.bytes(), PALETTE_SPEED);
        let enlarged = (0..SIDE * SIDE)
            .map(|pixel| small.buffer[pixel / SIDE / SCALE * Frame::SIDE + pixel % SIDE / SCALE]);
        let frame = gif::Frame {
            width: SIDE as u16,
            height: SIDE as u16,
            delay: (100.0 / GAME_RATE) as u16,
            buffer: enlarged.collect(),
            ..small
        };
        self.encoder
            .write_frame(&frame)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn finish(self) -> Result<PathBuf> {
        let persist =
            || -> Result<_> { Ok(self.encoder.into_inner()?.into_inner()?.persist(&self.path)?) };
        persist().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(self.path)
    }
}
