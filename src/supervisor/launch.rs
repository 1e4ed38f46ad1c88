//! One launch of a job on this machine: starting its keeper, finding it again, and ending it.
//!
//! This is all that the supervisor knows of processes. The rest of a job is its run directory.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use procfs::process::Stat;
use serde::{Deserialize, Serialize};
use towerctl_run::{RunDir, files};

use crate::{
    process::{Identity, LAUNCH_VARIABLE, ProcessTable, boot_id},
    protocol::Caller,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The value of [`LAUNCH_VARIABLE`].
    pub id: String,
    boot: String,
    /// The card that the queue picked, by NVML's index.
    pub gpu: Option<usize>,
}

/// `keeper.json`, which the keeper writes once the job's process exists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    pub launch: String,
    pub keeper: Identity,
    pub child: Identity,
}

impl Kept {
    pub fn path(run: &RunDir) -> PathBuf {
        run.path().join("keeper.json")
    }
}

/// The lock on `keeper.lock`. The supervisor takes it and the keeper inherits it, so at no instant
/// is a launch invisible, and no job can ever have two keepers.
pub struct KeeperLock(File);

impl KeeperLock {
    /// `None` while a keeper lives.
    pub fn take(run: &RunDir) -> Result<Option<Self>> {
        let file = files::open_append(&run.path().join("keeper.lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock keeper.lock"),
        }
    }
}

impl Launch {
    pub fn new(gpu: Option<usize>) -> Self {
        let id = format!("{}-{}", std::process::id(), chrono::Utc::now().timestamp_micros());
        Self { id, boot: boot_id(), gpu }
    }

    pub fn is_of_this_boot(&self) -> bool {
        self.boot == boot_id()
    }

    pub fn start(
        &self,
        towerctl: &Path,
        run: &RunDir,
        caller: Caller,
        lock: KeeperLock,
    ) -> Result<Child> {
        Command::new(towerctl)
            .args(["keep", "--home"])
            .arg(run.home().path())
            .arg(run.job().as_str())
            .env_clear()
            .envs(caller.variables)
            .env(LAUNCH_VARIABLE, &self.id)
            .envs(self.gpu.map(|index| (GPU_VARIABLE, index.to_string())))
            .current_dir("/")
            .stdin(lock.0)
            .stdout(Stdio::null())
            .stderr(files::open_append(&run.output_path())?)
            .spawn()
            .with_context(|| format!("cannot start {}", towerctl.display()))
    }

    /// `None` until this launch's keeper has started its child.
    pub fn kept(&self, run: &RunDir) -> Option<Kept> {
        let kept: Kept = files::read_json(&Kept::path(run)).ok()??;
        (kept.launch == self.id && self.is_of_this_boot()).then_some(kept)
    }

    /// The processes that have outlived the keeper.
    pub fn orphans<'a>(&self, run: &RunDir, table: &'a ProcessTable) -> Vec<&'a Stat> {
        table.orphans(self.kept(run).map(|kept| kept.child), &self.id)
    }
}

/// Tells a job which card the queue picked for it.
pub const GPU_VARIABLE: &str = "TOWERCTL_GPU";
