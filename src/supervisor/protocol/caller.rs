//! Where, and with which variables, a client ran. The jobs that it asks for run the same way.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use towerctl_run::{
    RunDir,
    files::{self, Durability},
};

/// Kept as `caller.json`. Neither paths nor variables need be UTF-8.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Caller {
    directory: OsString,
    pub variables: Vec<(OsString, OsString)>,
}

impl Caller {
    pub fn this_process() -> Result<Self> {
        let directory = std::env::current_dir().context("cannot read the working directory")?;
        Ok(Self { directory: directory.into(), variables: std::env::vars_os().collect() })
    }

    /// A run directory that was copied without the file runs with no variables.
    pub fn read(run: &RunDir) -> Result<Self> {
        Ok(files::read_json(&run.path().join("caller.json"))?.unwrap_or_default())
    }

    pub fn write(&self, run: &RunDir) -> Result<()> {
        files::write_json(&run.path().join("caller.json"), self, Durability::Synced)
    }

    pub fn directory(&self) -> PathBuf {
        self.directory.clone().into()
    }

    /// Gives `command` these variables alone, and the directory if it is still there.
    pub fn lend_to(self, command: &mut Command) {
        let directory = Some(self.directory()).filter(|directory| directory.is_dir());
        command.env_clear().envs(self.variables).current_dir(directory.unwrap_or("/".into()));
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.iter().find(|(known, _)| known == name).map(|(_, value)| &**value)
    }

    /// The cards that `CUDA_VISIBLE_DEVICES` lists by number, if it is set.
    pub fn visible_gpus(&self) -> Option<Vec<usize>> {
        let list = self.variable("CUDA_VISIBLE_DEVICES")?;
        Some(list.to_string_lossy().split(',').map_while(|item| item.trim().parse().ok()).collect())
    }
}
