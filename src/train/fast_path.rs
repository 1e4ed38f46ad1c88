//! Whether a GPU can be trusted with CUDA graphs and fused kernels.
//!
//! The check runs in a process of its own, since a fault in those can abort a process, or leave its
//! card unusable.

use std::{
    io::{Read, Seek},
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use towerctl_learn::{
    Compute,
    training::{Interrupted, Session, Setup},
};
use towerctl_run::EventKind;

const TIME_LIMIT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Warns if the job wants the fast path and cannot have it.
pub fn is_usable(setup: &Setup, session: &Session) -> Result<bool> {
    let is_wanted =
        setup.settings.values().contains_key("gpu.fast") && setup.settings.shared.gpu_fast;
    if !is_wanted || !setup.compute.device.is_cuda() {
        return Ok(false);
    }
    match check(setup.compute, &session.abandon_flag()) {
        Ok(()) => Ok(true),
        Err(error) if error.is::<Interrupted>() => Err(error),
        Err(error) => session.log_event(EventKind::Warning, refusal(&error)).map(|()| false),
    }
}

/// For `doctor`.
pub fn describe(compute: Compute) -> String {
    match check(compute, &AtomicBool::new(false)) {
        Ok(()) => "the fast path passed its check".to_owned(),
        Err(error) => refusal(&error),
    }
}

fn refusal(error: &anyhow::Error) -> String {
    format!("the fast path failed its check, so the slower plain one is used: {error:#}")
}

fn check(compute: Compute, abandon: &AtomicBool) -> Result<()> {
    // This very program, even if an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg("check-fast-path").arg(format!("device={}", compute.device_name()));
    command.arg(format!("precision={}", compute.precision)).env("RUST_BACKTRACE", "0");
    succeeds(command, TIME_LIMIT, abandon)
}

/// The error has the last line that the command wrote to standard error.
fn succeeds(mut command: Command, limit: Duration, abandon: &AtomicBool) -> Result<()> {
    let mut errors = tempfile::tempfile()?;
    let mut child = command.stderr(errors.try_clone()?).spawn().context("it cannot be started")?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let is_abandoned = abandon.load(Ordering::Relaxed);
        if is_abandoned || started.elapsed() > limit {
            child.kill()?;
            child.wait()?;
            ensure!(!is_abandoned, Interrupted);
            bail!("it did not finish in {} s", limit.as_secs());
        }
        thread::sleep(POLL_INTERVAL);
    };
    let mut text = Vec::new();
    errors.rewind()?;
    errors.read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    ensure!(status.success(), "{} ({status})", text.lines().last().unwrap_or("it said nothing"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(script: &str, limit: Duration, abandon: bool) -> Result<()> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        succeeds(command, limit, &AtomicBool::new(abandon))
    }

    #[test]
    fn a_check_that_aborts_hangs_or_is_abandoned_is_survived() {
        outcome("echo a note >&2", TIME_LIMIT, false).unwrap();
        let aborted = outcome("ulimit -c 0; echo bad kernel >&2; kill -ABRT $$", TIME_LIMIT, false);
        let text = aborted.unwrap_err().to_string();
        assert!(text.starts_with("bad kernel (") && text.contains("SIGABRT"), "{text}");
        let hung = outcome("exec sleep 600", Duration::ZERO, false).unwrap_err();
        assert_eq!(hung.to_string(), "it did not finish in 0 s");
        assert!(outcome("exec sleep 600", TIME_LIMIT, true).unwrap_err().is::<Interrupted>());
    }
}
