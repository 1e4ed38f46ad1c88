//! `towerctl supervisor`.

use anyhow::{Result, bail};
use clap::Subcommand;
use serde_json::json;
use towerctl_run::Home;
use towerctl_supervisor::{Client, Mode, supervise};

use crate::output;

#[derive(Subcommand)]
pub enum Command {
    /// Say whether it is running, and fail if it is not. This starts none
    Status {
        /// Print its pid, version and start time as JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop it. Jobs go on, and the next command starts another
    Stop,
    /// Be the supervisor, for a service manager. Other commands start one by themselves
    Run {
        /// Leave the terminal, and log to supervisor.log in the home
        #[arg(long, hide = true)]
        detach: bool,
    },
}

impl Command {
    pub fn run(self, home: Home) -> Result<()> {
        match self {
            Self::Status { json } => status(home, json),
            Self::Stop => match Client::new(home).stop_supervisor()? {
                true => say!("stopped the supervisor; jobs go on"),
                false => say!("no supervisor is running"),
            },
            Self::Run { detach } => {
                supervise(&home, if detach { Mode::Detached } else { Mode::Foreground })
            }
        }
    }
}

fn status(home: Home, json: bool) -> Result<()> {
    match Client::new(home).running_supervisor()? {
        Some(running) if json => output::json(&running),
        Some(running) => {
            let since = output::local_time(running.started);
            say!("pid {}, version {}, running since {since}", running.pid, running.version)
        }
        None => {
            if json {
                output::json(&json!({"pid": null}))?;
            }
            bail!("no supervisor is running; `towerctl status` starts one")
        }
    }
}
