//! `towerctl exec`.

use std::num::NonZero;

use anyhow::Result;
use clap::Args;
use towerctl_kinds::{Kind, Layers};
use towerctl_run::Home;
use towerctl_supervisor::{Client, GroupOrder};

use crate::options::{Changes, NewJob, Sweeps};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    job: NewJob,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    sweeps: Sweeps,
    /// The program and its arguments. No shell reads them. {KEY} stands for a swept value
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let Self { job, changes, sweeps, command } = self;
        let mut client = Client::new(home);
        job.schedule(&mut client);
        let name = job.name.clone();
        let started = match &sweeps.sweep[..] {
            [] => client.exec(name, command, &changes.set)?,
            swept => client.sweep(GroupOrder {
                name,
                kind: Kind::Exec,
                layers: &Layers::load(client.home(), None)?,
                changes: &changes.set,
                command: &command,
                sweeps: swept,
                parallel: sweeps.parallel.map(NonZero::get),
            })?,
        };
        job.announce(&mut client, &started)
    }
}
