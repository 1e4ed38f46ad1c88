//! `towerctl checkpoints export`, for a file that holds a whole agent.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use towerctl_learn::{Compute, dqn::scoring::SavedNetwork};
use towerctl_run::{
    Home, Inputs, Role,
    files::{self, Durability},
};

#[derive(Args)]
pub struct Arguments {
    #[arg(long)]
    home: PathBuf,
    /// The floor from which the tail policy acts.
    #[arg(long)]
    tail_floor: Option<u32>,
    /// The checkpoints by role, as JSON.
    inputs: String,
    file: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let home = Home::locate(Some(self.home))?;
        let inputs: Inputs = serde_json::from_str(&self.inputs)?;
        let open = |checkpoint| SavedNetwork::open(&home, checkpoint, Compute::CPU);
        let agent = match inputs.get(&Role::From).map(open).transpose()?.flatten() {
            Some(q_network) => q_network.export()?,
            None => towerctl_recipe::export(&home, &inputs, self.tail_floor)?,
        };
        files::replace(&self.file, &agent, Durability::Synced)
    }
}
