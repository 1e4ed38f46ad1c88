//! `towerctl predict`, which hands over to the trainer.

use std::{os::unix::process::CommandExt, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use towerctl_run::Home;
use towerctl_supervisor::{Client, trainer_command};

#[derive(Args)]
pub struct Arguments {
    #[arg(value_name = "CKPT")]
    checkpoint: String,
    /// A recording's folder
    recording: PathBuf,
    /// Print an array of steps as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let checkpoint = Client::new(home.clone()).find(&self.checkpoint)?;
        let reference = &checkpoint.reference;
        ensure!(checkpoint.model.is_some(), "checkpoint {reference} holds no classifier or policy");
        let error = trainer_command()?
            .args(["predict", "--home"])
            .arg(home.path())
            .args(["--job", reference.job.as_str(), "--step", &reference.step.to_string()])
            .args(["--id", reference.id.as_str()])
            .arg(std::path::absolute(self.recording)?)
            .args(self.json.then_some("--json"))
            .exec();
        Err(error).context("cannot start towerctl-train")
    }
}
