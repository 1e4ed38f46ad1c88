//! `towerctl exec`.

use anyhow::Result;
use clap::Args;
use towerctl_run::Home;
use towerctl_supervisor::Client;

use crate::options::{Changes, NewJob};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    job: NewJob,
    #[command(flatten)]
    changes: Changes,
    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut client = Client::new(home);
        let started = client.exec(self.job.name.clone(), self.command, &self.changes.set)?;
        self.job.announce(&mut client, &started)
    }
}
