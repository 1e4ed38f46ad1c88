//! Telling processes apart, and finding all that belong to one launch of a job.

use std::{
    collections::HashMap, ffi::OsStr, os::unix::process::ExitStatusExt, process::ExitStatus,
};

use procfs::process::{Process, Stat, all_processes};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};
use towerctl_run::Exit;

/// Every process of a job inherits this variable, whose value names the launch.
pub const LAUNCH_VARIABLE: &str = "TOWERCTL_LAUNCH";

/// Pids are reused, but within one boot never with the same start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    /// Clock ticks after boot.
    pub started: u64,
}

impl Identity {
    pub fn of(pid: u32) -> Option<Self> {
        Some(Self::from(&Process::new(pid.try_into().ok()?).ok()?.stat().ok()?))
    }

    pub fn is_alive(self) -> bool {
        self.stat().is_some_and(|stat| is_alive(&stat))
    }

    /// How it ended, if it has and its parent has yet to collect it.
    pub fn uncollected_exit(self) -> Option<ExitStatus> {
        self.stat().filter(|stat| !is_alive(stat))?.exit_code.map(ExitStatus::from_raw)
    }

    fn stat(self) -> Option<Stat> {
        Process::new(self.pid).ok()?.stat().ok().filter(|stat| Self::from(stat) == self)
    }

    /// Does nothing if the process has ended, even if another has its pid by now.
    pub fn signal(self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        // Opened first, so that the process that is checked is the one that is signalled.
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if self.stat().is_some() {
            match handle {
                Ok(handle) => pidfd_send_signal(handle, signal).ok(),
                // Linux before 5.3.
                Err(_) => rustix::process::kill_process(pid, signal).ok(),
            };
        }
    }
}

impl From<&Stat> for Identity {
    fn from(stat: &Stat) -> Self {
        Self { pid: stat.pid, started: stat.starttime }
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn boot_id() -> String {
    procfs::sys::kernel::random::boot_id().unwrap_or_default().trim().to_owned()
}

pub fn signal_name(number: i32) -> &'static str {
    signal_hook::low_level::signal_name(number).unwrap_or("a signal")
}

pub fn describe_exit(exit: &Exit) -> String {
    match (exit.code, exit.signal.unwrap_or(0)) {
        (Some(code), _) => format!("it exited with status {code}"),
        (_, signal_hook::consts::SIGKILL) => {
            "it was killed by SIGKILL, which the kernel also sends when memory runs out".to_owned()
        }
        (_, signal) => format!("it was killed by {}", signal_name(signal)),
    }
}

/// Signals each process. A frozen one is thawed, or it would never act on the signal.
pub fn signal_all(processes: &[&Stat], signal: Signal) {
    for &stat in processes {
        Identity::from(stat).signal(signal);
        if signal == Signal::TERM {
            Identity::from(stat).signal(Signal::CONT);
        }
    }
}

/// The machine's living processes at one moment.
pub struct ProcessTable(Vec<Stat>);

impl ProcessTable {
    pub fn read() -> Self {
        let stats =
            all_processes().into_iter().flatten().filter_map(|found| found.ok()?.stat().ok());
        Self(stats.filter(is_alive).collect())
    }

    /// Everything under `root`, without `root` itself.
    pub fn descendants(&self, root: Identity, launch: &str) -> Vec<&Stat> {
        let mut tree = self.trees(|stat| Identity::from(stat) == root, launch);
        tree.retain(|stat| stat.pid != root.pid);
        tree
    }

    /// What is left of a launch whose keeper is gone, and with it the common ancestor.
    pub fn orphans(&self, child: Option<Identity>, launch: &str) -> Vec<&Stat> {
        let is_ours = |stat: &Stat| {
            child == Some(stat.into()) || launch_of(stat).is_some_and(|found| found == launch)
        };
        self.trees(is_ours, launch)
    }

    /// Parents come before their children.
    fn trees(&self, is_root: impl Fn(&Stat) -> bool, launch: &str) -> Vec<&Stat> {
        let mut found = Vec::new();
        let mut children = HashMap::<_, Vec<_>>::new();
        for stat in &self.0 {
            if is_root(stat) { &mut found } else { children.entry(stat.ppid).or_default() }
                .push(stat);
        }
        // A job that runs towerctl may have started the supervisor, which must outlive it.
        let is_foreign = |stat: &Stat| {
            stat.session == stat.pid && launch_of(stat).is_some_and(|found| found != launch)
        };
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let below = children.remove(&parent.pid).unwrap_or_default();
            found.extend(below.into_iter().filter(|stat| !is_foreign(stat)));
            next += 1;
        }
        found
    }
}

/// A zombie with threads is a process whose first thread has ended before the others.
fn is_alive(stat: &Stat) -> bool {
    stat.state != 'Z' || stat.num_threads > 1
}

fn launch_of(stat: &Stat) -> Option<String> {
    let mut variables = Process::new(stat.pid).ok()?.environ().ok()?;
    variables.remove(OsStr::new(LAUNCH_VARIABLE))?.into_string().ok()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_reused_pid_is_never_signalled() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let present = Identity::of(child.id()).unwrap();
        let earlier_holder = Identity { started: present.started - 1, ..present };

        earlier_holder.signal(Signal::KILL);
        present.signal(Signal::TERM);

        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
