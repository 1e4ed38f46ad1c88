//! `towerctl replay`.

use std::{
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use towerctl_kinds::{Env, Game, Play};
use towerctl_play::{Animation, EpisodeList, PlayTerminal, replay_episodes, stop_flag};
use towerctl_run::{Home, JobName};
use towerctl_tower::{DEFAULT_FLOORS, Frame, MAX_FLOORS, SingleGame, data::Recording};

use super::{CommonOptions, episodes::Choice, recordings_in};
use crate::output;

#[derive(Args)]
pub struct Arguments {
    /// A recording's folder, or its name in the data set [default: the newest, with the rest a key away]
    recording: Option<PathBuf>,
    #[command(flatten)]
    episodes: Choice,
    /// Show nothing, and save it as a GIF
    #[arg(long, value_name = "FILE")]
    gif: Option<PathBuf>,
    /// Show nothing, play its actions again, and fail at the first difference
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    common: CommonOptions,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        if let Some(job) = &self.episodes.job {
            return self.replay_episode(&home, job);
        }
        let settings: Play = self.common.preset.layers(&home)?.read()?;
        let folder = settings.data.recordings_dir(&home);
        let mut recordings = match self.recording {
            Some(path) if !path.exists() && folder.join(&path).exists() => {
                vec![Recording::open(&folder.join(path))?]
            }
            Some(path) => vec![Recording::open(&path)?],
            None => recordings_in(&folder)?,
        };
        recordings.sort_by_cached_key(|recording| {
            recording.path.metadata().and_then(|file| file.modified()).ok()
        });
        let newest = recordings.len() - 1;
        if let Some(path) = &self.gif {
            let recording = &recordings[newest];
            export((0..recording.frame_count()).map(|index| recording.frame(index)), path)?;
        }
        if self.verify {
            verify(&recordings[newest], settings.env)?;
        } else if self.gif.is_none() {
            PlayTerminal::require_terminal()?;
            let mut screen = PlayTerminal::open(self.common.graphics, stop_flag()?)?;
            towerctl_play::replay(&mut screen, &recordings, newest);
        }
        Ok(())
    }

    fn replay_episode(&self, home: &Home, job: &JobName) -> Result<()> {
        let (episodes, index) = self.episodes.find(home, job)?;
        if self.gif.is_none() && !self.verify {
            PlayTerminal::require_terminal()?;
            let mut screen = PlayTerminal::open(self.common.graphics, stop_flag()?)?;
            return replay_episodes(&mut screen, episodes, index);
        }
        let playback = episodes.load(index)?;
        say!("{}", playback.episode)?;
        if let Some(path) = &self.gif {
            ensure!(playback.has_frames(), "its frames are no longer kept");
            ensure!(playback.is_faithful(), "its frames would differ from those that were played");
            export(playback.frames().map(Ok), path)?;
        }
        if self.verify {
            let mut game = SingleGame::launch(&episodes.env, stop_flag()?)?;
            if let Some(difference) = playback.verify(&mut game)? {
                bail!("the episode does not play the same again: {difference}");
            }
            say!("It plays the same again, for all {} steps", playback.last_step())?;
        }
        Ok(())
    }
}

fn export(frames: impl Iterator<Item = Result<Frame>>, path: &Path) -> Result<()> {
    let stop = stop_flag()?;
    let mut animation = Animation::create(path)?;
    for frame in frames {
        ensure!(!stop.load(Ordering::Relaxed), "interrupted, so no GIF is saved");
        animation.push(&frame?)?;
    }
    say!("Saved {}", animation.finish()?.display())
}

fn verify(recording: &Recording, mut env: Env) -> Result<()> {
    let name = recording.path.display();
    let game = recording.game();
    ensure!(
        game == Game::Builtin || env.path.is_some(),
        "{name} is of the Unity game: set env.path or OBS_TOWER_PATH to its binary"
    );
    // It was not made in a tower of the usual height if it goes on above that.
    let last_but_one = recording.actions.len().saturating_sub(1);
    if env.total_floors == DEFAULT_FLOORS && recording.floor_at(last_but_one) >= DEFAULT_FLOORS {
        env.total_floors = MAX_FLOORS;
    }
    // Either game would quietly start on another floor.
    ensure!(
        recording.start_floor < env.total_floors,
        "{name} starts on floor {}, and env.total_floors is {}",
        recording.start_floor,
        env.total_floors
    );
    let mut game = SingleGame::launch(&Env { game, ..env }, stop_flag()?)?;
    output::warn(&game.caveats());
    match towerctl_play::verify(recording, &mut game)? {
        Some(difference) => bail!("{name} does not play the same again: {difference}"),
        None => say!("{name} plays the same again, for all {} steps", recording.actions.len()),
    }
}
