//! `towerctl start`.

use std::num::NonZero;

use anyhow::Result;
use clap::Args;
use towerctl_kinds::{Kind, Layers};
use towerctl_run::{Home, settings::Assignment};
use towerctl_supervisor::{Client, GroupOrder};

use crate::options::{self, NewJob, Preset, Sweeps};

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
    sweeps: Sweeps,
    #[command(flatten)]
    job: NewJob,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let Self { kind, from, preset, sweeps, job } = self;
        let layers = Layers::load(&home, preset.preset.as_deref())?;
        let mut changes = preset.changes.set;
        changes.extend(from.map(|reference| Assignment::new("from", reference)));
        let mut client = Client::new(home);
        job.schedule(&mut client);
        let name = job.name.clone();
        let started = match &sweeps.sweep[..] {
            [] => client.start(name, layers.with(&changes).job(kind)?)?,
            swept => client.sweep(GroupOrder {
                name,
                kind,
                layers: &layers,
                changes: &changes,
                command: &[],
                sweeps: swept,
                parallel: sweeps.parallel.map(NonZero::get),
            })?,
        };
        job.announce(&mut client, &started)
    }
}
