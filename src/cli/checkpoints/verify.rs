//! `towerctl checkpoints verify`.

use anyhow::{Result, ensure};
use clap::Args;
use towerctl_kinds::Checkpoint;
use towerctl_run::CheckpointRef;
use towerctl_supervisor::Client;

#[derive(Args)]
pub struct Arguments {
    /// The checkpoints to check [default: all]
    #[arg(value_name = "CKPT")]
    checkpoints: Vec<String>,
}

impl Arguments {
    pub fn run(self, client: &mut Client) -> Result<()> {
        let references = self.references(client)?;
        let home = client.home();
        let mut damaged = 0;
        for reference in &references {
            match Checkpoint::open(home, reference).and_then(|opened| opened.verify(home)) {
                Ok(()) => say!("ok       {reference}")?,
                // Retention has taken it since it was listed.
                Err(_) if !reference.path(home).exists() => say!("removed  {reference}")?,
                Err(error) => {
                    damaged += 1;
                    say!("DAMAGED  {error:#}")?;
                }
            }
        }
        ensure!(damaged == 0, "{damaged} of {} checkpoints are damaged", references.len());
        Ok(())
    }

    fn references(&self, client: &mut Client) -> Result<Vec<CheckpointRef>> {
        let mut references = Vec::new();
        for name in &self.checkpoints {
            references.push(client.find(name)?.reference);
        }
        if self.checkpoints.is_empty() {
            // From the folders, since the catalog leaves out those whose manifest is damaged.
            for job in client.overview()?.jobs {
                references.extend(Checkpoint::list(&client.home().run(&job.name))?);
            }
        }
        Ok(references)
    }
}
