//! Where, and with which variables, a client ran. The jobs that it asks for run the same way.

use std::{
    ffi::{OsStr, OsString},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use rustix::fs::Mode;
use serde::{Deserialize, Serialize};
use towerctl_kinds::RunFile;
use towerctl_run::{
    RunDir,
    files::{self, Durability},
    secrets::Secrets,
};

/// Kept as `caller.json`, but for the variables, which are among the job's [`Secrets`]. Neither
/// paths nor variables need be UTF-8.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Caller {
    directory: OsString,
    umask: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<(OsString, OsString)>,
}

impl Caller {
    pub fn this_process() -> Result<Self> {
        let directory = std::env::current_dir().context("cannot read the working directory")?;
        Ok(Self {
            directory: directory.into(),
            // From /proc, since the system call tells it only by changing it.
            umask: procfs::process::Process::myself()?.status()?.umask,
            variables: std::env::vars_os().collect(),
        })
    }

    pub fn read(run: &RunDir) -> Result<Self> {
        let mut caller = Self::read_as_stored(run)?.unwrap_or_default();
        let file = run.read_run_file().ok();
        if let Some(secrets) = file.and_then(|file| Secrets::read(run.home(), &file)) {
            caller.variables = secrets.variables;
        }
        Ok(caller)
    }

    pub fn read_as_stored(run: &RunDir) -> Result<Option<Self>> {
        files::read_json(&run.path().join("caller.json"))
    }

    /// Also keeps the other secrets of `file`.
    pub fn write(mut self, run: &RunDir, file: &RunFile) -> Result<()> {
        Secrets::new(file, std::mem::take(&mut self.variables)).write(run.home(), file)?;
        files::write_json(&run.path().join("caller.json"), &self, Durability::Synced)
    }

    #[must_use]
    pub fn in_directory(self, directory: &Path) -> Self {
        Self { directory: directory.into(), ..self }
    }

    pub fn directory(&self) -> PathBuf {
        self.directory.clone().into()
    }

    pub fn lend_umask_to(&self, command: &mut Command) {
        let Some(umask) = self.umask.map(Mode::from_raw_mode) else { return };
        #[expect(unsafe_code)]
        // SAFETY: umask is async-signal-safe, and the closure does nothing else.
        unsafe {
            command.pre_exec(move || {
                rustix::process::umask(umask);
                Ok(())
            });
        }
    }

    /// Gives `command` these variables alone, the umask, and the directory if it is still there.
    pub fn lend_to(self, command: &mut Command) {
        self.lend_umask_to(command);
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
