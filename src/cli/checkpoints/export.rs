//! `towerctl checkpoints export`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use towerctl_run::{
    Role,
    files::{self, Durability},
};
use towerctl_supervisor::Client;

use super::CheckpointArg;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    one: CheckpointArg,
    /// The safetensors file to write
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long, short)]
    force: bool,
}

impl Arguments {
    pub fn run(self, client: &mut Client) -> Result<()> {
        let file = self.file.display();
        let extension = self.file.extension().and_then(|extension| extension.to_str());
        let names_a_format = |text: &&str| text.starts_with(char::is_alphabetic);
        ensure!(
            extension
                .filter(names_a_format)
                .is_none_or(|text| text.eq_ignore_ascii_case("safetensors")),
            "an export is in the safetensors format, so call it {}",
            self.file.with_extension("safetensors").display()
        );
        if let Ok(existing) = self.file.metadata() {
            ensure!(existing.is_file(), "{file} is not a plain file");
            ensure!(self.force || existing.len() == 0, "{file} exists: pass --force to replace it");
        }
        let checkpoint = client.find(&self.one.checkpoint)?.open(client.home())?;
        files::replace(
            &self.file,
            &towerctl_kinds::export(&checkpoint, client.home())?,
            Durability::Synced,
        )?;
        say!("wrote {} to {file}", checkpoint.reference())?;
        match checkpoint.manifest.parents.get(&Role::Classifier) {
            Some(classifier) => say!("it needs the classifier {classifier}, so export that too"),
            None => Ok(()),
        }
    }
}
