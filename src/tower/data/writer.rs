//! Writing a recording so that it appears whole or not at all, and survives an interruption.
//!
//! Frames and a journal of steps gather in a hidden folder, which is renamed at the end.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use towerctl_run::files::{Durability, create_private_dir, open_append, replace};

use super::SCRIPTED_VERSION;
use super::files::{list, name_of};
use super::recording::{ACTIONS_FILE, REWARDS_FILE, RecordingName, frame_path};
use crate::{Action, Frame};

const UNFINISHED_PREFIX: &str = ".unfinished-";
/// One `[action, reward]` a line, each added after its frame is written.
const JOURNAL_FILE: &str = "steps.jsonl";

pub struct RecordingWriter {
    name: RecordingName,
    unfinished: PathBuf,
    /// Locked for as long as the writer lives.
    journal: File,
    steps: Vec<(Action, f32)>,
}

impl RecordingWriter {
    /// A scripted recording replaces one of the same name. Any other is never replaced.
    pub fn create(
        folder: &Path,
        seed: u32,
        uid: u32,
        start_floor: u32,
        version: &str,
        first: &Frame,
    ) -> Result<Self> {
        // The version is the game's own text, and becomes part of a file name.
        let version = version.replace(|letter: char| letter == '/' || letter.is_control(), "-");
        let name = RecordingName { seed, uid, start_floor, version };
        let finished = folder.join(name.to_string());
        let unfinished = folder.join(format!("{UNFINISHED_PREFIX}{name}"));
        if name.version == SCRIPTED_VERSION {
            remove_if_present(&unfinished)?;
            if finished.exists() {
                // By way of a rename, so that no reader finds it half removed.
                fs::rename(&finished, &unfinished)?;
                remove_if_present(&unfinished)?;
            }
        }
        ensure!(!finished.exists() && !unfinished.exists(), "{} exists", finished.display());
        create_private_dir(&unfinished)?;
        let journal = open_append(&unfinished.join(JOURNAL_FILE))?;
        journal.lock()?;
        let writer = Self { name, unfinished, journal, steps: Vec::new() };
        writer.write_frame(0, first)?;
        Ok(writer)
    }

    /// Adds an action, with the reward and the frame that it led to.
    pub fn push(&mut self, action: Action, reward: f32, frame: &Frame) -> Result<()> {
        self.write_frame(self.steps.len() + 1, frame)?;
        let line = serde_json::to_string(&(action, reward))? + "\n";
        self.journal
            .write_all(line.as_bytes())
            .with_context(|| format!("cannot write in {}", self.unfinished.display()))?;
        self.steps.push((action, reward));
        Ok(())
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// Makes the recording visible, and returns its folder.
    pub fn finish(self) -> Result<PathBuf> {
        let scripted = self.name.version == SCRIPTED_VERSION;
        let durability = if scripted { Durability::Cached } else { Durability::Synced };
        let (actions, rewards): (Vec<_>, Vec<_>) = self.steps.iter().copied().unzip();
        replace(&self.unfinished.join(REWARDS_FILE), &serde_json::to_vec(&rewards)?, durability)?;
        replace(&self.unfinished.join(ACTIONS_FILE), &serde_json::to_vec(&actions)?, durability)?;
        // An interruption can leave a frame whose step never reached the journal.
        let extra_frame = frame_path(&self.unfinished, actions.len() + 1);
        if extra_frame.exists() {
            fs::remove_file(extra_frame)?;
        }
        let finished = self.unfinished.with_file_name(self.name.to_string());
        fs::rename(&self.unfinished, &finished)
            .and_then(|()| fs::remove_file(finished.join(JOURNAL_FILE)))
            .with_context(|| format!("cannot write {}", finished.display()))?;
        Ok(finished)
    }

    pub fn discard(self) -> Result<()> {
        remove_if_present(&self.unfinished)
    }

    fn write_frame(&self, index: usize, frame: &Frame) -> Result<()> {
        let path = frame_path(&self.unfinished, index);
        (OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path))
            .and_then(|mut file| file.write_all(&frame.to_png()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Takes over a person's unfinished recording, if its writer is dead.
    fn adopt(unfinished: PathBuf) -> Option<Self> {
        let name = RecordingName::parse(name_of(&unfinished).strip_prefix(UNFINISHED_PREFIX)?)
            .filter(|name| name.version != SCRIPTED_VERSION)?;
        let journal_path = unfinished.join(JOURNAL_FILE);
        let journal = OpenOptions::new().append(true).open(&journal_path).ok()?;
        journal.try_lock().ok()?;
        let lines = fs::read(journal_path).ok()?;
        let steps = serde_json::Deserializer::from_slice(&lines).into_iter().map_while(Result::ok);
        Some(Self { name, unfinished, journal, steps: steps.collect() })
    }
}

/// Finishes the takes in `folder` whose recorder was killed, and returns their folders.
pub fn recover_interrupted(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut recovered = Vec::new();
    for writer in list(folder)?.into_iter().filter_map(RecordingWriter::adopt) {
        match writer.steps() {
            0 => writer.discard()?,
            _ => recovered.push(writer.finish()?),
        }
    }
    Ok(recovered)
}

fn remove_if_present(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)
            .with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}
