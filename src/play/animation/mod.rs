//! Exporting frames as a GIF of bounded size that plays at the game's speed.
//!
//! A short episode is enlarged. A longer one keeps the frames' own size, and one that is longer
//! still shows only every second step, or every fourth, up to its ending.

mod palette;

use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gif::{Encoder, Repeat};
use tempfile::NamedTempFile;
use towerctl_tower::Frame;

use self::palette::Indexed;
use crate::GAME_RATE;

const MAX_BYTES: usize = 6_000_000;
/// Viewers blur a small picture when they enlarge it.
const MAX_SCALE: usize = 3;
/// The last steps tell why an episode ended, so none of them is left out.
const ENDING_STEPS: usize = 100;

/// The file appears only on [`Animation::finish`].
pub struct Animation {
    path: PathBuf,
    file: NamedTempFile,
    reel: Reel,
}

impl Animation {
    pub fn create(path: &Path) -> Result<Self> {
        let is_gif =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif"));
        ensure!(is_gif, "{} does not end in .gif", path.display());
        let path = std::path::absolute(path)?;
        let file = NamedTempFile::new_in(path.parent().unwrap_or(&path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, file, reel: Reel::new(MAX_BYTES) })
    }

    pub fn push(&mut self, frame: &Frame) -> Result<()> {
        self.reel.push(frame)
    }

    pub fn finish(mut self) -> Result<PathBuf> {
        let gif = self.reel.to_gif()?;
        let written = self.file.write_all(&gif).and_then(|()| Ok(self.file.persist(&self.path)?));
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(self.path)
    }
}

/// The frames that are shown. At their own size they fit in `max_bytes`.
struct Reel {
    max_bytes: usize,
    /// One for each `stride` steps before the ending.
    earlier: Vec<Still>,
    stride: usize,
    ending: VecDeque<Still>,
}

struct Still {
    picture: Indexed,
    /// How long it is shown.
    steps: usize,
    /// Of a GIF that holds it alone, which is a little more than its share of a longer one.
    bytes: usize,
}

impl Reel {
    fn new(max_bytes: usize) -> Self {
        Self { max_bytes, earlier: Vec::new(), stride: 1, ending: VecDeque::new() }
    }

    fn push(&mut self, frame: &Frame) -> Result<()> {
        self.ending.push_back(Still::new(frame)?);
        if self.ending.len() > ENDING_STEPS
            && let Some(oldest) = self.ending.pop_front()
        {
            self.add_earlier(oldest);
        }
        while self.earlier.len() > 1 && self.bytes() > self.max_bytes {
            self.stride *= 2;
            for still in std::mem::take(&mut self.earlier) {
                self.add_earlier(still);
            }
        }
        Ok(())
    }

    /// Within a stride, the still before it is shown for longer instead.
    fn add_earlier(&mut self, still: Still) {
        match self.earlier.last_mut().filter(|last| last.steps < self.stride) {
            Some(last) => last.steps += still.steps,
            None => self.earlier.push(still),
        }
    }

    fn stills(&self) -> impl Iterator<Item = &Still> {
        self.earlier.iter().chain(&self.ending)
    }

    fn bytes(&self) -> usize {
        self.stills().map(|still| still.bytes).sum()
    }

    /// At the largest scale that fits.
    fn to_gif(&self) -> Result<Vec<u8>> {
        // Compression makes the size grow about as the scale does, and not as its square.
        let largest = (self.max_bytes / self.bytes().max(1)).min(MAX_SCALE);
        for scale in (2..=largest).rev() {
            let gif = encode(self.stills(), scale)?;
            if gif.len() <= self.max_bytes {
                return Ok(gif);
            }
        }
        encode(self.stills(), 1)
    }
}

impl Still {
    fn new(frame: &Frame) -> Result<Self> {
        let still = Self { picture: Indexed::of(frame), steps: 1, bytes: 0 };
        Ok(Self { bytes: encode([&still], 1)?.len(), ..still })
    }
}

fn encode<'a>(stills: impl IntoIterator<Item = &'a Still>, scale: usize) -> Result<Vec<u8>> {
    let side = scale * Frame::SIDE;
    let mut encoder = Encoder::new(Vec::new(), side as u16, side as u16, &[])?;
    encoder.set_repeat(Repeat::Infinite)?;
    for Still { picture, steps, .. } in stills {
        let enlarged = (0..side * side).map(|pixel| {
            picture.indices[pixel / side / scale * Frame::SIDE + pixel % side / scale]
        });
        encoder.write_frame(&gif::Frame {
            width: side as u16,
            height: side as u16,
            // In hundredths of a second.
            delay: (*steps as f64 * 100.0 / GAME_RATE) as u16,
            palette: Some(picture.palette.concat()),
            buffer: enlarged.collect(),
            ..gif::Frame::default()
        })?;
    }
    Ok(encoder.into_inner()?)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const BUDGET: usize = 300_000;

    /// Black and white noise below a first pixel whose colour is the step's number.
    fn frame_at(step: u16) -> Frame {
        let mut random = ChaCha8Rng::seed_from_u64(step.into());
        let mut frame = Frame::black();
        for pixel in frame.bytes_mut().chunks_mut(3) {
            pixel.fill(if random.random() { 255 } else { 0 });
        }
        let [high, low] = step.to_be_bytes();
        frame.bytes_mut()[..3].copy_from_slice(&[high, low, 128]);
        frame
    }

    /// The GIF's side, and the step and the delay of each of its frames.
    fn export(steps: u16) -> (usize, Vec<(u16, u16)>) {
        let mut reel = Reel::new(BUDGET);
        (0..steps).for_each(|step| reel.push(&frame_at(step)).unwrap());
        let gif = reel.to_gif().unwrap();
        assert!(gif.len() <= BUDGET, "{} bytes for {steps} steps", gif.len());
        let mut options = gif::DecodeOptions::new();
        options.set_color_output(gif::ColorOutput::RGBA);
        let decoder = options.read_info(gif.as_slice()).unwrap();
        let side = decoder.width().into();
        let shown = |frame: gif::Frame| {
            (u16::from_be_bytes([frame.buffer[0], frame.buffer[1]]), frame.delay)
        };
        (side, decoder.into_iter().map(Result::unwrap).map(shown).collect())
    }

    #[test]
    fn an_episode_loses_its_enlargement_before_any_step() {
        for (steps, scale) in [(20, 3), (80, 2), (200, 1)] {
            let every_step = Vec::from_iter((0..steps).map(|step| (step, 10)));
            assert_eq!(export(steps), (scale * Frame::SIDE, every_step));
        }
    }

    #[test]
    fn a_long_episode_keeps_its_pace_and_its_whole_ending() {
        let (_, shown) = export(502);

        let earlier = (0..400).step_by(4).map(|step| (step, 40)).chain([(400, 20)]);
        let ending = (402..502).map(|step| (step, 10));
        assert_eq!(shown, Vec::from_iter(earlier.chain(ending)));
    }
}
