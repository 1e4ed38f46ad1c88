//! The commands that show frames, and what they share.

mod episodes;
mod label;
mod record;
mod replay;
mod watch;

use std::path::Path;

use anyhow::{Result, ensure};
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
    value_parser,
};
use strum::VariantNames;
use towerctl_kinds::Env;
use towerctl_play::Graphics;
use towerctl_run::{Home, Inputs};
use towerctl_supervisor::{CheckpointView, Client, trainer_command};
use towerctl_tower::{
    data::{Recording, RecordingSet, Skipped, summarize},
    model_link::ModelLink,
};

use crate::{options::Preset, output};

#[derive(Subcommand)]
pub enum Command {
    /// Play in the terminal, and save the takes as recordings
    Record(record::Arguments),
    /// Label frames of the recordings, in a browser or in the terminal
    Label(label::Arguments),
    /// Watch an agent play a new episode, or save that as a GIF
    Watch(watch::Arguments),
    /// Step through a recording or an episode of a job, save it as a GIF, or check that it plays the same again
    Replay(replay::Arguments),
}

impl Command {
    pub fn run(self, home: Home) -> Result<()> {
        match self {
            Self::Record(command) => command.run(home),
            Self::Label(command) => command.run(home),
            Self::Watch(command) => command.run(home),
            Self::Replay(command) => command.run(home),
        }
    }
}

#[derive(Args)]
struct CommonOptions {
    /// How to draw frames. auto asks the terminal, and inside tmux takes blocks
    #[arg(long, default_value = "auto")]
    #[arg(value_parser = PossibleValuesParser::new(Graphics::VARIANTS).try_map(|name| name.parse::<Graphics>()))]
    graphics: Graphics,
    #[command(flatten)]
    preset: Preset,
}

fn seeds() -> impl TypedValueParser<Value = u32> {
    value_parser!(u32).range(..=i64::from(Env::MAX_SEED))
}

/// Exits as for any bad argument, since the game would quietly start on another floor.
fn checked_floor(floor: u32, env: &Env) -> u32 {
    if floor >= env.total_floors {
        let message = format!("--floor {floor} is above the top floor, {}\n", env.total_floors - 1);
        clap::Error::raw(clap::error::ErrorKind::InvalidValue, message).exit();
    }
    floor
}

fn warn_of_skipped(skipped: &[Skipped]) {
    if !skipped.is_empty() {
        output::warn(&[summarize(skipped)]);
    }
}

/// At least one.
fn recordings_in(folder: &Path) -> Result<Vec<Recording>> {
    let set = if folder.exists() { RecordingSet::open(folder)? } else { RecordingSet::default() };
    warn_of_skipped(&set.skipped);
    ensure!(
        !set.recordings.is_empty(),
        "there are no recordings in {}. Make some with `towerctl record` or `towerctl start demos`",
        folder.display()
    );
    Ok(set.recordings)
}

fn start_model(home: &Home, inputs: &Inputs) -> Result<ModelLink> {
    let mut command = trainer_command()?;
    command.args(["serve", "--home"]).arg(home.path()).arg(serde_json::to_string(inputs)?);
    ModelLink::start(command)
}

/// A home that has run nothing has no tags, and needs no supervisor started to say so.
fn tagged(client: &mut Client, tag: &str) -> Result<Option<CheckpointView>> {
    let checkpoints =
        if client.home().runs_dir().exists() { client.checkpoints(None)? } else { Vec::new() };
    Ok(checkpoints.into_iter().find(|checkpoint| checkpoint.tags.iter().any(|held| held == tag)))
}
