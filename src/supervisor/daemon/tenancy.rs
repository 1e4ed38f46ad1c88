//! The lock that gives a home one supervisor.

use std::{
    fs::{self, File, Permissions, TryLockError},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use towerctl_run::{Home, files};

pub struct Tenancy {
    file: File,
    path: PathBuf,
}

impl Tenancy {
    /// Creates the home if need be. `None` if another supervisor has it.
    pub fn take(home: &Home) -> Result<Option<Self>> {
        files::create_private_dir(home.path())?;
        let owner = home.path().metadata()?.uid();
        ensure!(owner == rustix::process::geteuid().as_raw(), "it belongs to another user");
        // Made by the user for the purpose. A folder with other things in it is theirs to close.
        if fs::read_dir(home.path())?.flatten().all(|entry| entry.path() == home.config_path()) {
            fs::set_permissions(home.path(), Permissions::from_mode(0o700))?;
        }
        let path = home.path().join("supervisor.lock");
        let file = files::open_append(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file, path })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// `false` once the home has been deleted or moved, when the lock keeps nobody out any more.
    pub fn is_held(&self) -> bool {
        match (self.path.metadata(), self.file.metadata()) {
            (Ok(named), Ok(held)) => named.ino() == held.ino(),
            (Err(error), _) | (_, Err(error)) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }
}
