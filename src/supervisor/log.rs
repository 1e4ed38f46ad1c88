//! The supervisor's own log, which is its standard error.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
};

use anyhow::Result;
use towerctl_run::{Home, files};

/// Whatever goes wrong every second for a month, the log is emptied at this size.
const MAX_BYTES: i64 = 1 << 20;

/// Like `eprintln!` with the time, and harmless on a full disk.
macro_rules! log {
    ($($format:tt)*) => {
        $crate::log::line(format_args!($($format)*))
    };
}

pub fn line(text: std::fmt::Arguments) {
    let mut stderr = io::stderr().lock();
    if rustix::fs::fstat(&stderr).is_ok_and(|file| file.st_size > MAX_BYTES) {
        rustix::fs::ftruncate(&stderr, 0).ok();
    }
    writeln!(stderr, "{} {text}", chrono::Utc::now().format("%FT%TZ")).ok();
}

/// Sends the log to `supervisor.log` from now on, and returns the standard error that was.
pub fn send_to_file(home: &Home) -> Result<File> {
    let earlier = io::stderr().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stderr(files::open_append(&home.path().join("supervisor.log"))?)?;
    Ok(earlier.into())
}
