//! `towerctl completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

#[derive(Args)]
pub struct Arguments {
    shell: Shell,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        // The generator panics when a write fails, as it does on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "towerctl", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
