//! The home's socket, however deep the home lies.

use std::{
    fs::{self, File, Permissions},
    io,
    os::{
        fd::{AsFd, AsRawFd},
        unix::{
            fs::{MetadataExt, PermissionsExt},
            net::{UnixListener, UnixStream},
        },
    },
    path::Path,
    time::{Duration, Instant},
};

use towerctl_run::Home;

const NAME: &str = "supervisor.sock";
const EXIT_TIME: Duration = Duration::from_secs(2);

/// A socket's path holds 107 bytes, so it is named through a descriptor of its folder.
fn with_short_path<T>(home: &Home, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(home.path())?;
    open(Path::new(&format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd())))
}

pub fn connect(home: &Home) -> io::Result<UnixStream> {
    let stream = with_short_path(home, |path| UnixStream::connect(path))?;
    check_peer(&stream)?;
    Ok(stream)
}

pub fn is_hard_linked(home: &Home) -> bool {
    home.path().join(NAME).metadata().is_ok_and(|socket| socket.nlink() > 1)
}

/// Replaces any socket that is there, so only the holder of the home's lock may call this.
pub fn listen(home: &Home) -> io::Result<UnixListener> {
    with_short_path(home, |path| {
        // The last supervisor may still be exiting. Until then its socket keeps an inode, which on
        // a full disk is the only one to be had.
        let started = Instant::now();
        while started.elapsed() < EXIT_TIME && UnixStream::connect(path).is_ok() {
            std::thread::sleep(Duration::from_millis(5));
        }
        fs::remove_file(path).ok();
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(listener)
    })
}

/// Requests carry commands and environments, so both ends insist on one user.
pub fn check_peer(stream: impl AsFd) -> io::Result<()> {
    if rustix::net::sockopt::socket_peercred(stream)?.uid == rustix::process::geteuid() {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"))
    }
}
