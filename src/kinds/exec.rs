//! The kinds that the trainer has no part in: a user's own program, and an import.

use std::{path::Path, time::Duration};

use anyhow::Result;
use rustix::process::Signal;
use towerctl_run::{
    Home,
    settings::{KeyGroup, parsers::*},
};

use crate::{
    DataUse, Footprint, Needs, Task,
    inputs::Reads,
    kind::{Spec, Workload},
};

const SIGNALS: [(&str, Signal); 6] = [
    ("TERM", Signal::TERM),
    ("INT", Signal::INT),
    ("HUP", Signal::HUP),
    ("QUIT", Signal::QUIT),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
];

pub(crate) const EXEC: Spec = Spec {
    summary: "supervise any command",
    fields: ExecTask::fields,
    omitted: &[],
    shared: &[&["device", "gpu.memory"]],
    adjustable: &[],
    subject: None,
    trains: None,
    read: |reader| ExecTask::read(reader).map(Task::Exec),
};

pub(crate) const IMPORT: Spec = Spec {
    summary: "weights or a log brought from elsewhere",
    fields: Vec::new,
    shared: &[],
    read: |_| Ok(Task::Import),
    ..EXEC
};

towerctl_run::settings! {
    #[derive(Copy)]
    pub struct ExecTask {
        /// The signal that asks the program to save and end: TERM, INT (as Ctrl-C does), HUP,
        /// QUIT, USR1 or USR2.
        pub stop_signal as "stop.signal": Signal = "TERM", signal;
        /// How long the program then has before it is killed.
        pub stop_grace as "stop.grace": Duration = "30s", duration;
    };
}

/// towerctl knows nothing of what such a job needs.
pub(crate) struct External;

impl Workload for External {
    fn needs(&self) -> Needs<'_> {
        Needs {
            gpu: false,
            rate: None,
            checkpoints: Reads::Nothing,
            game: None,
            env: None,
            data: DataUse::None,
            problem_file: None,
        }
    }

    fn check(&self, _: &Home) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        Ok(None)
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
