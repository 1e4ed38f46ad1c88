//! `towerctl start`.

use anyhow::Result;
use clap::Args;
use towerctl_run::{Home, Kind, settings::Assignment};
use towerctl_supervisor::Client;

use crate::options::{self, NewJob, Preset};

#[derive(Args)]
pub struct Arguments {
    #[arg(value_parser = options::kinds(Kind::startable()))]
    kind: Kind,
    /// Checkpoint whose weights it starts from (eval: the policy to score)
    #[arg(long, value_name = "CKPT")]
    from: Option<String>,
    #[command(flatten)]
    preset: Preset,
    #[command(flatten)]
    job: NewJob,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let from = self.from.map(|reference| Assignment::new("from", reference));
        let settings = self.preset.layers(&home)?.with(from.as_slice()).job(self.kind)?;
        let mut client = Client::new(home);
        let started = client.start(self.job.name.clone(), settings)?;
        self.job.announce(&mut client, &started)
    }
}
