//! One launch of a job. On this machine: starting its keeper, finding it again, and ending it.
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
    process::{Identity, LAUNCH_VARIABLE, ProcessTable, boot_id, host_name},
    protocol::Caller,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The value of [`LAUNCH_VARIABLE`].
    pub id: String,
    boot: String,
    /// The cards that the queue picked, by NVML's index.
    #[serde(default)]
    pub gpus: Vec<usize>,
    /// The machine of the supervisor that made it.
    host: Option<String>,
    pub batch: Option<Batch>,
}

/// A launch through Slurm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// Slurm's, once it is known to have taken the job.
    pub id: Option<u64>,
    /// The cluster that gave it that id, if Slurm has named one.
    pub cluster: Option<String>,
}

/// `keeper.json`, which the keeper writes once the job's process exists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeeperFile {
    pub launch: String,
    pub keeper: Identity,
    pub child: Identity,
}

impl KeeperFile {
    pub fn path(run: &RunDir) -> PathBuf {
        run.path().join("keeper.json")
    }

    fn read(run: &RunDir) -> Option<Self> {
        files::read_json(&Self::path(run)).ok()?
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

    /// Creates no file, so it suits a folder that may not be ours.
    pub fn is_held(run: &RunDir) -> bool {
        let file = File::open(run.path().join("keeper.lock"));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// For a keeper under Slurm, which inherits nothing. Some cluster file systems have no locks,
    /// and then Slurm alone keeps the job from running twice.
    pub fn wait_for(run: &RunDir) -> Result<Self> {
        let file = files::open_append(&run.path().join("keeper.lock"))?;
        file.lock().ok();
        Ok(Self(file))
    }
}

impl Launch {
    pub fn new(gpus: Vec<usize>, batch: Option<Batch>) -> Self {
        let id = format!("{}-{}", std::process::id(), chrono::Utc::now().timestamp_micros());
        Self { id, boot: boot_id(), gpus, host: Some(host_name()), batch }
    }

    /// The launch whose keeper holds the job's lock, for when the record of it is lost.
    pub fn holding(run: &RunDir) -> Option<Self> {
        if !KeeperLock::is_held(run) {
            return None;
        }
        let mut launch = Self::new(Vec::new(), None);
        if let Some(kept) = KeeperFile::read(run) {
            if !kept.keeper.is_alive() {
                launch.boot.clear();
                launch.host = Some("another machine".to_owned());
            }
            launch.id = kept.launch;
        }
        Some(launch)
    }

    /// Whether its keeper is running on this machine, for whichever copy of the run directory.
    pub fn has_living_keeper(&self, run: &RunDir) -> bool {
        self.kept(run).is_some_and(|kept| kept.keeper.is_alive())
    }

    /// Whether its pids mean anything here and now.
    pub fn is_local(&self) -> bool {
        self.batch.is_none() && self.boot == boot_id()
    }

    /// Whether this machine has restarted under it, or is another one altogether.
    pub fn has_lost_its_machine(&self) -> bool {
        self.batch.is_none() && !self.is_local()
    }

    /// The machine that it runs on, if a supervisor on another one started it there.
    pub fn other_host(&self) -> Option<&str> {
        self.host.as_deref().filter(|&host| self.has_lost_its_machine() && host != host_name())
    }

    pub fn start(
        &self,
        towerctl: &Path,
        run: &RunDir,
        caller: Caller,
        lock: KeeperLock,
    ) -> Result<Child> {
        let cards = Vec::from_iter(self.gpus.iter().map(ToString::to_string)).join(",");
        Command::new(towerctl)
            .args(["keep", "--home"])
            .arg(run.home().path())
            .arg(run.job().as_str())
            .env_clear()
            .envs(caller.variables)
            .env(LAUNCH_VARIABLE, &self.id)
            .env_remove(GPU_VARIABLE)
            .envs((!cards.is_empty()).then_some((GPU_VARIABLE, cards)))
            .current_dir("/")
            .stdin(lock.0)
            .stdout(Stdio::null())
            .stderr(files::open_append(&run.output_path())?)
            .spawn()
            .with_context(|| format!("cannot start {}", towerctl.display()))
    }

    /// Whether its keeper has ever started a child, on whatever machine.
    pub fn has_begun(&self, run: &RunDir) -> bool {
        self.kept_anywhere(run).is_some()
    }

    /// `None` until this launch's keeper has started its child on this machine.
    pub fn kept(&self, run: &RunDir) -> Option<KeeperFile> {
        self.kept_anywhere(run).filter(|_| self.is_local())
    }

    fn kept_anywhere(&self, run: &RunDir) -> Option<KeeperFile> {
        KeeperFile::read(run).filter(|kept| kept.launch == self.id)
    }

    /// The processes that have outlived the keeper.
    pub fn orphans<'a>(&self, run: &RunDir, table: &'a ProcessTable) -> Vec<&'a Stat> {
        table.orphans(self.kept(run).map(|kept| kept.child), &self.id)
    }
}

/// Tells a job which cards the queue picked for it.
pub const GPU_VARIABLE: &str = "TOWERCTL_GPU";
