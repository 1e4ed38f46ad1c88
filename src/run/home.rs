//! The folder that holds one user's jobs, checkpoints and data.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{JobName, RunDir};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home(PathBuf);

impl Home {
    /// The `chosen` folder, else `TOWERCTL_HOME`, else the XDG data directory. Creates nothing.
    pub fn locate(chosen: Option<PathBuf>) -> Result<Self> {
        let named = std::env::var_os("TOWERCTL_HOME").filter(|path| !path.is_empty());
        let path = chosen
            .or(named.map(PathBuf::from))
            .or_else(|| Some(dirs::data_dir()?.join("towerctl")))
            .context("this user has no home folder: pass --home or set TOWERCTL_HOME")?;
        Ok(Self(std::path::absolute(path)?))
    }

    /// `path` must be absolute, since jobs run in other working directories.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config_path(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn recordings_dir(&self) -> PathBuf {
        self.0.join("recordings")
    }

    pub fn labels_dir(&self) -> PathBuf {
        self.0.join("labels")
    }

    /// Where `record` saves once [`Home::recordings_dir`] holds scripted demonstrations.
    pub fn own_recordings_dir(&self) -> PathBuf {
        self.0.join("my-recordings")
    }

    /// Where `label` saves once [`Home::labels_dir`] holds computed labels.
    pub fn own_labels_dir(&self) -> PathBuf {
        self.0.join("my-labels")
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn secrets_dir(&self) -> PathBuf {
        self.0.join("secrets")
    }

    pub fn run(&self, job: &JobName) -> RunDir {
        RunDir::new(self.clone(), job.clone())
    }
}
