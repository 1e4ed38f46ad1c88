//! `replays.jsonl`: what it takes to show an episode again as it was played.

use std::{
    fs::{self, File},
    io,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Episode, RunDir,
    episode::length_up_to,
    files::{self, Durability},
    jsonl::{Appender, Follower},
};

/// At this size a training job begins a new file, and deletes the one before the last.
const FILE_BYTES: u64 = 16_000_000;
/// A training job keeps the last frames of this many episodes.
const ENDINGS_KEPT: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    pub episode: Episode,
    pub actions: Vec<u8>,
    /// CRC-32C of all its frames, for a game that plays the same again.
    pub checksum: Option<u32>,
    /// For a game that may not.
    pub ending: Option<Ending>,
}

/// The last frames of an episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// For each frame, the reward that came with it.
    pub rewards: Vec<f32>,
    pub floors: Vec<u32>,
    /// One below the other. It is stored as a file in `endings`.
    #[serde(skip)]
    pub png: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    All,
    Recent,
}

pub struct ReplayWriter {
    run: RunDir,
    keep: Keep,
    /// Opened by the first replay, since many jobs have none.
    log: Option<Appender>,
}

/// An episode whose replay is kept.
pub struct ReplayEntry {
    pub episode: Episode,
    line: Vec<u8>,
}

impl ReplayWriter {
    /// Drops the replays of updates after `step`, which the job is about to play again.
    pub fn resume(run: &RunDir, step: u64, keep: Keep) -> Result<Self> {
        for path in run.replay_paths().iter().filter(|path| path.exists()) {
            let length = length_up_to(path, step, |line: Listed| line.episode.step)?;
            File::options().write(true).open(path)?.set_len(length)?;
        }
        Ok(Self { run: run.clone(), keep, log: None })
    }

    pub fn append(&mut self, replay: &Replay) -> Result<()> {
        if let Some(ending) = &replay.ending {
            self.save_ending(&replay.episode, ending)?;
        }
        let [older, newer] = self.run.replay_paths();
        if self.keep == Keep::Recent && newer.metadata().is_ok_and(|it| it.len() >= FILE_BYTES) {
            fs::rename(&newer, older)?;
            self.log = None;
        }
        match &mut self.log {
            Some(log) => log,
            closed => closed.insert(Appender::open(&newer)?),
        }
        .append(replay)
    }

    pub fn sync(&self) -> Result<()> {
        self.log.iter().try_for_each(Appender::sync)
    }

    fn save_ending(&self, episode: &Episode, ending: &Ending) -> Result<()> {
        let folder = self.run.endings_dir();
        files::create_private_dir(&folder)?;
        files::replace(&self.run.ending_path(episode), &ending.png, Durability::Cached)?;
        if self.keep == Keep::Recent {
            let mut paths = Vec::from_iter(folder.read_dir()?.flatten().map(|file| file.path()));
            paths.sort();
            paths.iter().rev().skip(ENDINGS_KEPT).try_for_each(fs::remove_file)?;
        }
        Ok(())
    }
}

/// A line without its actions, which are most of the work of reading it.
#[derive(Deserialize)]
struct Listed {
    episode: Episode,
}

impl ReplayEntry {
    /// The frames of its ending are empty once they are no longer kept.
    pub fn load(&self, run: &RunDir) -> Result<Replay> {
        let mut replay: Replay = serde_json::from_slice(&self.line)?;
        if let Some(ending) = &mut replay.ending {
            let path = run.ending_path(&self.episode);
            ending.png = files::read_if_present(&path)?.unwrap_or_default();
        }
        Ok(replay)
    }
}

impl RunDir {
    /// The kept episodes that `is_wanted` accepts, oldest first.
    pub fn replays(&self, is_wanted: impl Fn(&Episode) -> bool) -> Result<Vec<ReplayEntry>> {
        let mut entries = Vec::new();
        let mut read = |path: &Path| -> io::Result<()> {
            Follower::new(path.to_owned()).read_lines(|line| {
                if let Ok(Listed { episode }) = serde_json::from_slice(line)
                    && is_wanted(&episode)
                {
                    entries.push(ReplayEntry { episode, line: line.to_vec() });
                }
                ControlFlow::Continue(())
            })
        };
        for path in self.replay_paths() {
            read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(entries)
    }

    /// The older first.
    fn replay_paths(&self) -> [PathBuf; 2] {
        ["replays.jsonl.1", "replays.jsonl"].map(|name| self.path().join(name))
    }

    fn endings_dir(&self) -> PathBuf {
        self.path().join("endings")
    }

    fn ending_path(&self, episode: &Episode) -> PathBuf {
        let name = format!("{}-{}.png", episode.time.timestamp_micros(), episode.worker);
        self.endings_dir().join(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Home;

    fn run_in(folder: &Path) -> RunDir {
        let run = Home::at(folder.to_owned()).run(&"job".parse().unwrap());
        files::create_private_dir(run.path()).unwrap();
        run
    }

    fn replay(step: u64, actions: usize) -> Replay {
        let episode = Episode { step, ..Episode::beginning(step as usize, 0, 0) };
        Replay { episode, actions: vec![18; actions], checksum: None, ending: None }
    }

    fn kept_steps(run: &RunDir) -> Vec<u64> {
        run.replays(|_| true).unwrap().iter().map(|entry| entry.episode.step).collect()
    }

    #[test]
    fn training_keeps_a_bounded_stretch_of_the_latest_and_an_evaluation_keeps_all() {
        for (keep, first_kept) in [(Keep::Recent, 19), (Keep::All, 1)] {
            let folder = tempfile::tempdir().unwrap();
            let run = run_in(folder.path());
            let mut writer = ReplayWriter::resume(&run, 0, keep).unwrap();
            // 18 of them fill a file.
            (1..=40).for_each(|step| writer.append(&replay(step, 300_000)).unwrap());
            assert_eq!(kept_steps(&run), Vec::from_iter(first_kept..=40));

            ReplayWriter::resume(&run, 20, keep).unwrap().append(&replay(21, 1)).unwrap();
            assert_eq!(kept_steps(&run), Vec::from_iter(first_kept..=21));
        }
    }

    #[test]
    fn only_the_latest_endings_keep_their_frames() {
        let folder = tempfile::tempdir().unwrap();
        let run = run_in(folder.path());
        let mut writer = ReplayWriter::resume(&run, 0, Keep::Recent).unwrap();
        let ending = Some(Ending { rewards: vec![0.0], floors: vec![0], png: vec![7] });
        for step in 0..=ENDINGS_KEPT as u64 {
            writer.append(&Replay { ending: ending.clone(), ..replay(step, 1) }).unwrap();
        }
        let entries = run.replays(|episode| episode.step < 2).unwrap();
        let frames = |entry: &ReplayEntry| entry.load(&run).unwrap().ending.unwrap().png;
        assert_eq!(Vec::from_iter(entries.iter().map(frames)), [vec![], vec![7]]);
    }
}
