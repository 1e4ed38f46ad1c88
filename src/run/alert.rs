//! Raising an alert: an event, and the user's command if there is one.

use std::{
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::{Event, EventKind, RunDir, settings::Guards};

/// A guard's finding: the rule's name, and a sentence that gives the measured number.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct Alert {
    pub rule: &'static str,
    pub text: String,
}

/// How long the user's command may run.
const COMMAND_LIMIT: Duration = Duration::from_secs(30);

impl Alert {
    /// Records the alert and waits for the user's command, so call it off any hot path. The
    /// command runs even if the event cannot be written, since a full disk is worth hearing of.
    pub fn raise(&self, run: &RunDir, guards: &Guards, step: u64) -> Result<()> {
        let event = Event::new(EventKind::Alert, step, &self.text).with("rule", self.rule);
        let recorded = run.record(&event);
        self.deliver(run, guards, step, |_| ()).and(recorded)
    }

    /// Only runs the user's command, which `prepare` may give another folder and other variables.
    pub fn deliver(
        &self,
        run: &RunDir,
        guards: &Guards,
        step: u64,
        prepare: impl FnOnce(&mut Command),
    ) -> Result<()> {
        let Some(command) = &guards.command else { return Ok(()) };
        let mut shell = Command::new("/bin/sh");
        prepare(&mut shell);
        self.run_command(shell, command, run).or_else(|error| {
            run.record(&Event::new(EventKind::Warning, step, format!("guard.command: {error:#}")))
        })
    }

    /// The text travels in variables, so that no shell ever reads it as code.
    fn run_command(&self, mut shell: Command, command: &str, run: &RunDir) -> Result<()> {
        let mut child = shell
            .args(["-c", command])
            .env("TOWERCTL_JOB", run.job().as_str())
            .env("TOWERCTL_RULE", self.rule)
            .env("TOWERCTL_TEXT", &self.text)
            .stdin(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot start it")?;
        let started = Instant::now();
        while started.elapsed() < COMMAND_LIMIT {
            if let Some(status) = child.try_wait()? {
                anyhow::ensure!(status.success(), "{status}");
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        kill_process_group(Pid::from_child(&child), Signal::KILL)?;
        child.wait()?;
        anyhow::bail!("still running after {} s, so it was ended", COMMAND_LIMIT.as_secs())
    }
}
