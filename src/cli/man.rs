//! `towerctl man`.

use std::{io, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory};

const NOTES: &str = "\
Jobs go on when the console ends or the connection drops. In the console, ? lists the keys. \
`towerctl settings KIND` lists every setting of a kind of job, and config.toml in the home changes \
their defaults.

TOWERCTL_HOME names the home. LIBTORCH names a folder with libtorch 2.11, in place of the one that \
towerctl was installed with. OBS_TOWER_PATH, OBS_TOWER_RECORDINGS and OBS_TOWER_IMAGE_LABELS name \
Unity's game and your data.

The exit status is 0 for success, 1 for failure, and 2 for bad usage or settings.";

#[derive(Args)]
pub struct Arguments {
    /// The folder to write the pages to, such as ~/.local/share/man/man1
    folder: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let command = crate::Cli::command().after_long_help(NOTES);
        let Some(folder) = self.folder else {
            return Ok(clap_mangen::Man::new(command).render(&mut io::stdout())?);
        };
        let written = std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, &folder));
        written.with_context(|| format!("cannot write to {}", folder.display()))
    }
}
