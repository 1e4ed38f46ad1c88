//! The supervisor's own log, which is its standard error.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::Result;
use towerctl_run::{Home, files};

/// Whatever goes wrong every second for a month, the log is rotated at this size.
const MAX_BYTES: u64 = 1 << 20;

/// Unset while standard error is the user's own file, which is not ours to rotate.
static PATH: OnceLock<PathBuf> = OnceLock::new();

/// Like `eprintln!` with the time, and harmless on a full disk.
macro_rules! log {
    ($($format:tt)*) => {
        $crate::log::line(format_args!($($format)*))
    };
}

pub fn line(text: std::fmt::Arguments) {
    let mut stderr = io::stderr().lock();
    if let Some(path) = PATH.get()
        && path.metadata().is_ok_and(|file| file.len() > MAX_BYTES)
        && fs::rename(path, path.with_extension("log.1")).is_ok()
    {
        write_to(path).ok();
    }
    writeln!(stderr, "{} {text}", chrono::Utc::now().format("%FT%TZ")).ok();
}

/// Sends the log to `supervisor.log` from now on, and returns the standard error that was.
pub fn send_to_file(home: &Home) -> Result<File> {
    let earlier = io::stderr().as_fd().try_clone_to_owned()?;
    write_to(PATH.get_or_init(|| home.path().join("supervisor.log")))?;
    Ok(earlier.into())
}

fn write_to(path: &Path) -> Result<()> {
    Ok(rustix::stdio::dup2_stderr(files::open_append(path)?)?)
}
