//! Recorded episodes: a folder of frames, with the actions taken and the rewards won.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::settings::Game;
use anyhow::{Context, Result, bail, ensure};

use super::files::{list, name_of, read_frame, read_json};
use super::{BUILTIN_VERSION, SCRIPTED_VERSION, Skipped, Split};
use crate::{Action, Frame};

pub(super) const ACTIONS_FILE: &str = "actions.json";
pub(super) const REWARDS_FILE: &str = "rewards.json";
/// A step that pays more than this clears a floor.
const FLOOR_REWARD: f32 = 0.99;

/// Action `t` is taken on frame `t`, and leads to reward `t` and frame `t + 1`.
#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    pub path: PathBuf,
    pub seed: u32,
    pub uid: u32,
    pub start_floor: u32,
    pub version: String,
    /// At least one. Some may lie outside a policy's 12.
    pub actions: Vec<Action>,
    pub rewards: Vec<f32>,
}

#[derive(Clone, Debug, Default)]
pub struct RecordingSet {
    /// Sorted by folder name.
    pub recordings: Vec<Recording>,
    pub skipped: Vec<Skipped>,
}

pub(super) struct RecordingName {
    pub seed: u32,
    pub uid: u32,
    pub start_floor: u32,
    pub version: String,
}

impl Recording {
    /// Reads the lists and sees that every frame is there, but decodes none.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path).with_context(|| format!("{} is not a usable recording", path.display()))
    }

    fn read(path: &Path) -> Result<Self> {
        ensure!(fs::metadata(path)?.is_dir(), "a stray file, where each recording is a folder");
        ensure!(path.join(ACTIONS_FILE).exists(), "unfinished, as it has no {ACTIONS_FILE}");
        let RecordingName { seed, uid, start_floor, version } =
            RecordingName::of(path).or_else(|_| RecordingName::of(&path.canonicalize()?))?;
        let numbers: Vec<f64> = read_json(&path.join(ACTIONS_FILE))?;
        let actions = numbers.into_iter().map(action).collect::<Result<Vec<_>>>()?;
        let rewards: Vec<f32> = read_json(&path.join(REWARDS_FILE))?;
        let [steps, paid] = [actions.len(), rewards.len()];
        ensure!(steps == paid, "{ACTIONS_FILE} has {steps} entries and {REWARDS_FILE} has {paid}");
        ensure!(!actions.is_empty(), "it has no steps");
        ensure!(rewards.iter().all(|reward| reward.is_finite()), "{REWARDS_FILE} overflows");
        check_frames(path, actions.len() + 1)?;
        Ok(Self { path: path.to_owned(), seed, uid, start_floor, version, actions, rewards })
    }

    pub fn split(&self) -> Split {
        Split::of(self.uid)
    }

    pub fn is_scripted(&self) -> bool {
        self.version == SCRIPTED_VERSION
    }

    pub fn game(&self) -> Game {
        match self.version.as_str() {
            SCRIPTED_VERSION | BUILTIN_VERSION => Game::Builtin,
            _ => Game::Unity,
        }
    }

    /// One more than there are actions.
    pub fn frame_count(&self) -> usize {
        self.actions.len() + 1
    }

    /// How many of the actions lie outside a policy's 12.
    pub fn other_actions(&self) -> usize {
        self.actions.iter().filter(|action| action.policy_index().is_none()).count()
    }

    /// Files in its folder that nothing reads, such as frames past the end of its lists.
    pub(super) fn unused_files(&self) -> Vec<String> {
        let is_used = |name: &String| match frame_index(name) {
            Some(index) => index < self.frame_count(),
            None => name == ACTIONS_FILE || name == REWARDS_FILE,
        };
        let paths = list(&self.path).unwrap_or_default();
        paths.iter().map(|path| name_of(path)).filter(|name| !is_used(name)).collect()
    }

    pub fn frame(&self, index: usize) -> Result<Frame> {
        read_frame(&frame_path(&self.path, index))
    }

    /// The floor that frame `step` shows.
    pub fn floor_at(&self, step: usize) -> u32 {
        self.start_floor + self.floor_starts().take_while(|&start| start <= step).count() as u32
    }

    /// The first frame of each floor after the starting one.
    pub fn floor_starts(&self) -> impl Iterator<Item = usize> {
        (1..).zip(&self.rewards).filter(|&(_, &reward)| reward > FLOOR_REWARD).map(|(step, _)| step)
    }

    pub fn final_floor(&self) -> u32 {
        self.floor_at(self.rewards.len())
    }
}

impl RecordingSet {
    /// Fails only if `folder` cannot be listed.
    pub fn open(folder: &Path) -> Result<Self> {
        let mut set = Self::default();
        for path in list(folder)? {
            match Recording::read(&path) {
                Ok(recording) => set.recordings.push(recording),
                Err(cause) => set.skipped.push(Skipped::new(path, &cause)),
            }
        }
        Ok(set)
    }
}

impl RecordingName {
    pub fn of(folder: &Path) -> Result<Self> {
        Self::parse(&name_of(folder))
            .context("its name is not <seed>_<uid>_<start floor>_<game version>")
    }

    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(4, '_');
        Some(Self {
            seed: parts.next()?.parse().ok()?,
            uid: parts.next()?.parse().ok()?,
            // obs-tower2 allows a negative floor, which it treats as unknown.
            start_floor: parts.next()?.parse::<i32>().ok()?.try_into().unwrap_or(0),
            version: parts.next()?.to_owned(),
        })
    }
}

impl fmt::Display for RecordingName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}_{}_{}_{}", self.seed, self.uid, self.start_floor, self.version)
    }
}

pub(super) fn frame_path(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("{index}.png"))
}

fn frame_index(file_name: &str) -> Option<usize> {
    file_name.strip_suffix(".png")?.parse().ok()
}

fn action(number: f64) -> Result<Action> {
    Action::new(number as u8)
        .filter(|action| f64::from(action.index()) == number)
        .with_context(|| format!("{ACTIONS_FILE} holds {number}, and actions run from 0 to 53"))
}

/// One listing, which is many times quicker than asking for each file.
fn check_frames(folder: &Path, count: usize) -> Result<()> {
    let mut present = vec![false; count];
    for entry in fs::read_dir(folder)? {
        let index = entry?.file_name().to_str().and_then(frame_index);
        if let Some(seen) = index.and_then(|index| present.get_mut(index)) {
            *seen = true;
        }
    }
    match present.iter().position(|&seen| !seen) {
        Some(index) => bail!("{index}.png is missing"),
        None => Ok(()),
    }
}
