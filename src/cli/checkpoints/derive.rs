//! `towerctl checkpoints fork` and `evaluate`, which start a job from a checkpoint.

use anyhow::Result;
use clap::Args;
use towerctl_run::{JobName, settings::Assignment};
use towerctl_supervisor::{Client, Error, Started};

use super::CheckpointArg;
use crate::options::{Changes, NewJob};

type Derive = fn(&mut Client, &str, Option<JobName>, &[Assignment]) -> Result<Started, Error>;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    one: CheckpointArg,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    job: NewJob,
}

impl Arguments {
    pub fn run(self, client: &mut Client, derive: Derive) -> Result<()> {
        let name = self.job.name.clone();
        self.job.schedule(client);
        let started = derive(client, &self.one.checkpoint, name, &self.changes.set)?;
        self.job.announce(client, &started)
    }
}
