//! `towerctl checkpoints`.

mod derive;
mod diff;
mod export;
mod import;
mod list;
mod prune;
mod show;
mod verify;

use anyhow::Result;
use clap::{Args, Subcommand};
use towerctl_run::Home;
use towerctl_supervisor::Client;

#[derive(Subcommand)]
pub enum Command {
    /// List the checkpoints of one job or of all
    List(list::Arguments),
    /// Describe one, with its lineage, tensors and settings
    Show(show::Arguments),
    /// Compare the settings and the weights of two
    Diff(diff::Arguments),
    /// Check files against their hashes
    Verify(verify::Arguments),
    /// Give one a name, such as classifier or prior. The tag leaves its last holder
    Tag {
        #[command(flatten)]
        one: CheckpointArg,
        tag: String,
    },
    /// Remove a tag
    Untag { tag: String },
    /// Keep one from ever being removed
    Pin(CheckpointArg),
    /// Let retention decide about one again
    Unpin(CheckpointArg),
    /// Delete one that nothing needs
    Remove(CheckpointArg),
    /// Delete all but the newest, the best, and those tagged, pinned or needed
    Prune(prune::Arguments),
    /// Start a job like the one that made it, from its weights
    Fork(derive::Arguments),
    /// Score a policy on seeds that training never saw
    Evaluate(derive::Arguments),
    /// Bring in weights from PyTorch, without running any of the file's code
    Import(import::Arguments),
    /// Write one's weights as safetensors, under the published recipe's names
    Export(export::Arguments),
}

#[derive(Args)]
pub struct CheckpointArg {
    /// An id prefix, a tag, JOB:latest, JOB:best or JOB:STEP
    #[arg(value_name = "CKPT")]
    checkpoint: String,
}

impl Command {
    pub fn run(self, home: Home) -> Result<()> {
        let client = &mut Client::new(home);
        match self {
            Self::List(command) => command.run(client),
            Self::Show(command) => command.run(client),
            Self::Diff(command) => command.run(client),
            Self::Verify(command) => command.run(client),
            Self::Tag { one, tag } => {
                say!("{tag} is now {}", client.tag(&one.checkpoint, &tag)?.reference)
            }
            Self::Untag { tag } => say!("{} is no longer {tag}", client.untag(&tag)?.reference),
            Self::Pin(one) => say!("pinned {}", client.pin(&one.checkpoint)?.reference),
            Self::Unpin(one) => say!("unpinned {}", client.unpin(&one.checkpoint)?.reference),
            Self::Remove(one) => say!("removed {}", client.remove(&one.checkpoint)?.reference),
            Self::Prune(command) => command.run(client),
            Self::Fork(command) => command.run(client, Client::fork),
            Self::Evaluate(command) => command.run(client, Client::evaluate),
            Self::Import(command) => command.run(client),
            Self::Export(command) => command.run(client),
        }
    }
}
