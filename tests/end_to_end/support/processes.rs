//! Finding and signalling the processes that a test started.

use std::ffi::OsStr;

use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal, kill_process};

/// Everything that a sandbox starts inherits this variable, set to the sandbox's folder.
pub const MARKER: &str = "TOWERCTL_TEST_SANDBOX";

/// The living processes that carry `MARKER=value`.
pub fn marked(value: &OsStr) -> Vec<u32> {
    let carries = |process: &Process| {
        let variables = process.environ().unwrap_or_default();
        variables.get(OsStr::new(MARKER)).is_some_and(|found| found == value)
    };
    all_processes().unwrap().flatten().filter(carries).map(|process| process.pid as u32).collect()
}

/// A zombie is not alive.
pub fn is_alive(pid: u32) -> bool {
    Process::new(pid as i32).and_then(|process| process.stat()).is_ok_and(|stat| stat.state != 'Z')
}

/// Says whether the process was still there.
pub fn signal(pid: u32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).is_ok()
}

/// Returns once the process is dead.
pub fn kill(pid: u32) {
    signal(pid, Signal::KILL);
    super::wait_until("the process to die", || !is_alive(pid));
}

pub fn parent_of(pid: u32) -> Option<u32> {
    Some(Process::new(pid as i32).ok()?.stat().ok()?.ppid as u32)
}

/// The `pid` of a job or a worker in `status --json`.
#[track_caller]
pub fn pid_of(entry: &serde_json::Value) -> u32 {
    entry["pid"].as_u64().unwrap() as u32
}
