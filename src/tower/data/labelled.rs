//! Labelled frames: a PNG beside a JSON list of 11 booleans.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use towerctl_run::files::{Durability, create_private_dir, replace};

use super::files::{list, name_of, open_regular, read_frame, read_json};
use super::{Skipped, Split};
use crate::{Frame, Label, Labels};

/// The PNG text that marks a computed label. Neither the name nor the JSON has room for it.
const SOURCE_KEYWORD: &str = "Source";
const COMPUTED_SOURCE: &str = "towerctl: scripted play, computed labels";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelledFrame {
    /// Of the PNG.
    pub path: PathBuf,
    pub seed: u32,
    pub uid: u32,
    pub frame_index: usize,
    pub labels: Labels,
    scripted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct LabelSet {
    /// Sorted by file name.
    pub frames: Vec<LabelledFrame>,
    pub skipped: Vec<Skipped>,
}

pub(super) struct LabelName {
    seed: u32,
    uid: u32,
    frame_index: usize,
}

impl LabelledFrame {
    /// `path` is that of the PNG.
    pub fn read(path: &Path) -> Result<Self> {
        let LabelName { seed, uid, frame_index } = LabelName::of(path)?;
        let values: Vec<Value> = read_json(&path.with_extension("json"))?;
        let flags = values.iter().map(flag).collect::<Result<Vec<_>>>()?;
        let Ok(flags) = flags.try_into() else {
            bail!("its JSON has {} entries, and there are {} labels", values.len(), Label::COUNT);
        };
        let scripted = is_computed(path).context("not a PNG image")?;
        Ok(Self { path: path.to_owned(), seed, uid, frame_index, labels: Labels(flags), scripted })
    }

    pub fn split(&self) -> Split {
        Split::of(self.uid)
    }

    pub fn frame(&self) -> Result<Frame> {
        read_frame(&self.path)
    }

    /// Replaces its labels. The name, which decides the split, and the image stay as they are.
    ///
    /// The old labels are first kept as `NAME.json.~1~`, or under the next free number. That new
    /// name in the folder also tells the pipeline that the set has changed.
    pub fn correct(&self, labels: Labels) -> Result<()> {
        let path = self.path.with_extension("json");
        ensure!(!self.scripted, "{} is computed, and cannot be corrected", path.display());
        let backup = |number: u32| self.path.with_extension(format!("json.~{number}~"));
        let free = (1..=u32::MAX).map(backup).find(|backup| !backup.exists());
        let free = free.context("there is no name left for its old labels")?;
        replace(&free, &serde_json::to_vec(&self.labels)?, Durability::Synced)?;
        replace(&path, &serde_json::to_vec(&labels)?, Durability::Synced)
    }

    /// Whether the built-in tower computed the labels.
    pub fn is_scripted(&self) -> bool {
        self.scripted
    }
}

impl LabelSet {
    /// Decodes no pixels. Fails only if `folder` cannot be listed.
    pub fn open(folder: &Path) -> Result<Self> {
        let paths: BTreeSet<_> = list(folder)?.into_iter().collect();
        let mut set = Self::default();
        for path in &paths {
            let frame = match path.extension().and_then(|extension| extension.to_str()) {
                Some("png") => LabelledFrame::read(path),
                Some("json") if paths.contains(&path.with_extension("png")) => continue,
                Some("json") => Err(anyhow::anyhow!("no PNG of the same name lies beside it")),
                _ if is_backup(path) => continue,
                _ => Err(anyhow::anyhow!("a stray file, where each label is a PNG and a JSON")),
            };
            match frame {
                Ok(frame) => set.frames.push(frame),
                Err(cause) => set.skipped.push(Skipped::new(path, &cause)),
            }
        }
        Ok(set)
    }
}

impl LabelName {
    pub fn of(path: &Path) -> Result<Self> {
        let parse = |stem: &str| {
            let mut parts = stem.splitn(3, '_');
            Some(Self {
                seed: parts.next()?.parse().ok()?,
                uid: parts.next()?.parse().ok()?,
                frame_index: parts.next()?.parse().ok()?,
            })
        };
        parse(&name_of(&path.with_extension(""))).context("its name is not <seed>_<uid>_<frame>")
    }

    fn png_in(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}_{}_{}.png", self.seed, self.uid, self.frame_index))
    }
}

/// Saves labels that the built-in tower computed, marked as such. It never replaces a person's.
pub fn write_label(
    folder: &Path,
    seed: u32,
    uid: u32,
    frame_index: usize,
    frame: &Frame,
    labels: Labels,
) -> Result<()> {
    let path = LabelName { seed, uid, frame_index }.png_in(folder);
    ensure!(
        !path.exists() || is_computed(&path).unwrap_or(false),
        "{} is not scripted, so a computed label cannot replace it",
        path.display()
    );
    create_private_dir(folder)?;
    write_pair(&path, &marked_png(frame)?, labels, Durability::Cached)
}

/// Saves labels that a person gave. [`LabelledFrame::correct`] changes those that are saved.
pub fn write_own_label(
    folder: &Path,
    seed: u32,
    uid: u32,
    frame_index: usize,
    frame: &Frame,
    labels: Labels,
) -> Result<()> {
    let path = LabelName { seed, uid, frame_index }.png_in(folder);
    create_private_dir(folder)?;
    write_pair(&path, &frame.to_png(), labels, Durability::Synced)
}

/// Readers look for PNGs, so the pair appears whole.
fn write_pair(path: &Path, png: &[u8], labels: Labels, durability: Durability) -> Result<()> {
    replace(&path.with_extension("json"), &serde_json::to_vec(&labels)?, durability)?;
    replace(path, png, durability)
}

fn marked_png(frame: &Frame) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, Frame::SIDE as u32, Frame::SIDE as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    encoder.add_text_chunk(SOURCE_KEYWORD.to_owned(), COMPUTED_SOURCE.to_owned())?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(frame.bytes())?;
    writer.finish()?;
    Ok(bytes)
}

/// Reads the PNG's header alone.
pub(super) fn is_computed(path: &Path) -> Result<bool> {
    let reader = png::Decoder::new(BufReader::new(open_regular(path)?)).read_info()?;
    let texts = &reader.info().uncompressed_latin1_text;
    Ok(texts.iter().any(|chunk| chunk.keyword == SOURCE_KEYWORD && chunk.text == COMPUTED_SOURCE))
}

/// Whether it holds labels that a correction has replaced.
fn is_backup(path: &Path) -> bool {
    let name = name_of(path);
    let number = name.split_once(".json.~").and_then(|(_, rest)| rest.strip_suffix('~'));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

fn flag(value: &Value) -> Result<bool> {
    match (value.as_bool(), value.as_f64()) {
        (Some(flag), _) => Ok(flag),
        (_, Some(0.0)) => Ok(false),
        (_, Some(1.0)) => Ok(true),
        _ => bail!("its JSON holds something other than true, false, 1 and 0"),
    }
}
