//! `towerctl start`.

use std::num::NonZero;

use anyhow::Result;
use clap::Args;
use towerctl_kinds::Kind;
use towerctl_run::{Home, Sweep, settings::Assignment};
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
    /// Queue a group with a job for each value, as in rate=0.1,0.2 or seed=1..10. Repeat it for a grid
    #[arg(long, value_name = "KEY=A,B,C")]
    sweep: Vec<Sweep>,
    /// How many of the group's jobs run at once [default: one for each core, or all under Slurm]
    #[arg(long, value_name = "N", requires = "sweep")]
    parallel: Option<NonZero<usize>>,
    #[command(flatten)]
    job: NewJob,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let from = self.from.map(|reference| Assignment::new("from", reference));
        let layers = self.preset.layers(&home)?.with(from.as_slice());
        let mut client = Client::new(home);
        let name = self.job.name.clone();
        let started = match &self.sweep[..] {
            [] => client.start(name, layers.job(self.kind)?)?,
            sweeps => {
                client.sweep(name, self.kind, &layers, sweeps, self.parallel.map(NonZero::get))?
            }
        };
        self.job.announce(&mut client, &started)
    }
}
