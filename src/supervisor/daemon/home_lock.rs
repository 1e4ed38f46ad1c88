//! What gives a home one supervisor: a lock, and a lease that names its machine.
//!
//! On a shared file system a lock may hold on one machine only, and sled must never be open twice.

use std::{
    fs::{self, File, Permissions, TryLockError},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use towerctl_run::{
    Home,
    files::{self, Durability},
};

use crate::process::host_name;

const LEASE_FILE: &str = "supervisor.host";
const RENEWAL: Duration = Duration::from_secs(10);
/// Twice as long as NFS may show another machine an old copy of the file.
const LEASE: Duration = Duration::from_secs(120);

pub struct HomeLock {
    /// Locked too, since a copy of a home whose `runs` is a link leads to the same jobs.
    _runs: File,
    lock: File,
    lock_path: PathBuf,
    lease_path: PathBuf,
    host: String,
    renewed: Instant,
}

impl HomeLock {
    /// Refuses a home that a supervisor on another machine holds.
    pub fn check_host(home: &Home) -> Result<()> {
        let path = home.path().join(LEASE_FILE);
        let Some(holder) = holder(&path).filter(|holder| *holder != host_name()) else {
            return Ok(());
        };
        // Both times are the file server's, whatever the machines' clocks say.
        let now = tempfile::tempfile_in(home.path())?.metadata()?.modified()?;
        ensure!(
            now.duration_since(path.metadata()?.modified()?).is_ok_and(|age| age > LEASE),
            "{} is supervised from the machine {holder}. Use it there, or run `towerctl supervisor \
             stop` there. If that machine is down, try again in {} s",
            home.path().display(),
            LEASE.as_secs()
        );
        Ok(())
    }

    /// Creates the home if need be. `None` if another supervisor has it.
    pub fn take(home: &Home) -> Result<Option<Self>> {
        files::create_private_dir(home.path())?;
        let owner = home.path().metadata()?.uid();
        ensure!(owner == rustix::process::geteuid().as_raw(), "it belongs to another user");
        // Made by the user for the purpose. A folder with other things in it is theirs to close.
        if fs::read_dir(home.path())?.flatten().all(|entry| entry.path() == home.config_path()) {
            fs::set_permissions(home.path(), Permissions::from_mode(0o700))?;
        }
        let (lock_path, lease_path) =
            (home.path().join("supervisor.lock"), home.path().join(LEASE_FILE));
        let lock = files::open_append(&lock_path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        files::create_private_dir(&home.runs_dir())?;
        let runs = File::open(home.runs_dir())?;
        // A supervisor that was killed lets go of its two locks in any order.
        let is_held = |_| {
            let is_held = matches!(runs.try_lock(), Err(TryLockError::WouldBlock));
            if is_held {
                std::thread::sleep(Duration::from_millis(50));
            }
            is_held
        };
        ensure!(
            !(0..40).all(is_held),
            "its runs folder is a link that another home's supervisor uses. `cp -aL` makes a copy with runs of its own"
        );
        let mut home_lock = Self {
            lock,
            _runs: runs,
            lock_path,
            lease_path,
            host: host_name(),
            renewed: Instant::now(),
        };
        home_lock.write_lease();
        Ok(Some(home_lock))
    }

    /// `false` once the home has been deleted or moved, or another machine has taken it over.
    pub fn renew(&mut self) -> bool {
        let has_lock = match (self.lock_path.metadata(), self.lock.metadata()) {
            (Ok(named), Ok(held)) => named.ino() == held.ino(),
            (Err(error), _) | (_, Err(error)) => error.kind() != std::io::ErrorKind::NotFound,
        };
        let is_held = has_lock && !self.is_taken_over();
        if is_held && self.renewed.elapsed() >= RENEWAL {
            self.write_lease();
        }
        is_held
    }

    fn is_taken_over(&self) -> bool {
        holder(&self.lease_path).is_some_and(|holder| holder != self.host)
    }

    /// On a full disk the lease lapses, and the lock is all that is left.
    fn write_lease(&mut self) {
        files::replace(&self.lease_path, self.host.as_bytes(), Durability::Cached).ok();
        self.renewed = Instant::now();
    }
}

/// A power cut can leave the lease empty or full of zeros, which names nobody.
fn holder(lease: &Path) -> Option<String> {
    let name = fs::read_to_string(lease).ok()?.trim().to_owned();
    (!name.is_empty() && !name.contains(char::is_control)).then_some(name)
}

impl Drop for HomeLock {
    fn drop(&mut self) {
        if !self.is_taken_over() {
            fs::remove_file(&self.lease_path).ok();
        }
    }
}
