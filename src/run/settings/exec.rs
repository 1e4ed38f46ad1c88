//! The settings of a user's own program. config/full.toml says what each one means.

use std::time::Duration;

use rustix::process::Signal;

use super::reader::{Read, Reader, duration};

const SIGNALS: [(&str, Signal); 6] = [
    ("TERM", Signal::TERM),
    ("INT", Signal::INT),
    ("HUP", Signal::HUP),
    ("QUIT", Signal::QUIT),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExecTask {
    pub stop_signal: Signal,
    pub stop_grace: Duration,
}

impl ExecTask {
    pub(super) fn read(reader: &Reader) -> Read<Self> {
        Ok(Self {
            stop_signal: reader.get("stop.signal", signal)?,
            stop_grace: reader.get("stop.grace", duration)?,
        })
    }
}

/// As `kill` takes it: `INT`, `SIGINT`, `int` or `2`.
fn signal(text: &str) -> Result<Signal, String> {
    let name = text.to_ascii_uppercase();
    let name = name.trim_start_matches("SIG");
    let found = SIGNALS
        .iter()
        .find(|(known, signal)| *known == name || signal.as_raw().to_string() == name);
    found
        .map(|&(_, signal)| signal)
        .ok_or_else(|| format!("one of {}", SIGNALS.map(|(name, _)| name).join(", ")))
}
