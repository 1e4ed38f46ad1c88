//! `towerctl record`.

use std::{num::NonZero, sync::Arc};

use anyhow::Result;
use clap::{Args, value_parser};
use towerctl_kinds::Play;
use towerctl_play::{GAME_RATE, PlayTerminal, Recorder, TakeSchedule, stop_flag};
use towerctl_run::Home;
use towerctl_tower::{
    SingleGame,
    data::{Destination, RecordingSet, recover_interrupted},
};

use super::{CommonOptions, checked_floor, seeds};
use crate::output;

#[derive(Args)]
pub struct Arguments {
    /// Tower seed [default: for each take, the least recorded from this floor]
    #[arg(long, value_parser = seeds())]
    seed: Option<u32>,
    /// Floor that each take starts on
    #[arg(long, default_value_t = 0)]
    floor: u32,
    /// End each take after this many steps, to record many short ones from one floor
    #[arg(long)]
    steps: Option<NonZero<usize>>,
    /// Steps per second. Lower it on a slow link
    #[arg(long, default_value_t = GAME_RATE as u8, value_parser = value_parser!(u8).range(1..=30))]
    rate: u8,
    #[command(flatten)]
    common: CommonOptions,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let settings: Play = self.common.preset.layers(&home)?.read()?;
        let floor = checked_floor(self.floor, &settings.env);
        let destination = Destination::for_recordings(&settings.data, &home)?;
        PlayTerminal::require_terminal()?;
        let mut existing = Vec::new();
        if destination.folder.exists() {
            for path in recover_interrupted(&destination.folder)? {
                say!("Recovered the interrupted take {}", path.display())?;
            }
            existing = RecordingSet::open(&destination.folder)?.recordings;
        }
        let stop = stop_flag()?;
        let game = SingleGame::launch(&settings.env, Arc::clone(&stop))?;
        output::warn(&game.caveats());
        let seeds = self.seed.map_or(settings.env.seeds, |seed| seed..=seed);
        let mut recorder = Recorder {
            game,
            folder: destination.folder.clone(),
            takes: TakeSchedule::new(&existing, seeds, floor),
            max_steps: self.steps.map(NonZero::get),
            rate: self.rate.into(),
            notice: (destination.replaces.is_some())
                .then_some("New jobs will train on your takes, not the scripted ones."),
            saved: Vec::new(),
        };
        let played = recorder.run(&mut PlayTerminal::open(self.common.graphics, stop)?);
        for path in &recorder.saved {
            say!("Saved {}", path.display())?;
        }
        match destination.notice() {
            _ if recorder.saved.is_empty() => say!("Nothing was recorded")?,
            Some(notice) => say!("{notice}")?,
            None => {}
        }
        played
    }
}
