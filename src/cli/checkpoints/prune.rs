//! `towerctl checkpoints prune`.

use anyhow::Result;
use clap::Args;
use towerctl_run::JobName;
use towerctl_supervisor::{Client, Pruning};

use super::list;
use crate::output;

#[derive(Args)]
pub struct Arguments {
    /// Only this job's
    job: Option<JobName>,
    /// List what would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

impl Arguments {
    pub fn run(self, client: &mut Client) -> Result<()> {
        let (pruning, verb) = if self.dry_run {
            (Pruning::Preview, "would remove")
        } else {
            (Pruning::Remove, "removed")
        };
        let views = client.prune(self.job.as_ref(), pruning)?;
        if !views.is_empty() {
            list::table(&views)?;
        }
        let bytes = output::size(views.iter().map(|view| view.bytes).sum());
        say!("{verb} {} checkpoints, {bytes}", views.len())
    }
}
