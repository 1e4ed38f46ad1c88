//! Telling a job's program from what runs around it.

use std::path::Path;

use procfs::process::{FDTarget, Process, Stat};

use crate::process::Identity;

const WRAPPERS: [&str; 14] = [
    "sh", "dash", "bash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh", "time", "timeout", "flock",
    "make", "xargs",
];
const LAUNCHERS: [&str; 7] = [
    "torchrun",
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate",
    "deepspeed",
    "conda",
    "uv",
];

/// The outermost processes of a tree. What lies below a program or a reader is its own.
#[derive(Default)]
pub struct Roles<'a> {
    /// They only run another, and may go on to the next.
    pub wrappers: Vec<&'a Stat>,
    /// They run others too, but must not be frozen: torchrun serves its ranks' rendezvous.
    pub launchers: Vec<&'a Stat>,
    pub programs: Vec<&'a Stat>,
    /// Behind a pipe, they carry a program's last words.
    pub readers: Vec<&'a Stat>,
}

impl<'a> Roles<'a> {
    /// `processes` come parents first. The `known_readers` stay that when their writer has ended.
    pub fn of(processes: &[&'a Stat], known_readers: &[Identity]) -> Self {
        let mut roles = Self::default();
        for &stat in processes {
            let is_parent = |other: &&Stat| other.pid == stat.ppid;
            let is_outermost = !processes.iter().any(is_parent)
                || roles.wrappers.iter().chain(&roles.launchers).any(is_parent);
            if !is_outermost {
                continue;
            }
            let writes_to = |pipe| processes.iter().any(|other| pipe_at(other, 1) == Some(pipe));
            let role = if known_readers.contains(&stat.into())
                || pipe_at(stat, 0).is_some_and(writes_to)
            {
                &mut roles.readers
            } else if is_wrapper(stat) {
                &mut roles.wrappers
            } else if is_launcher(stat) {
                &mut roles.launchers
            } else {
                &mut roles.programs
            };
            role.push(stat);
        }
        roles
    }
}

/// By its file too, since a script's process is named for the script.
fn is_wrapper(stat: &Stat) -> bool {
    let file = Process::new(stat.pid).and_then(|process| process.exe()).unwrap_or_default();
    WRAPPERS.iter().any(|name| file.ends_with(name) || stat.comm == *name)
}

/// As in `torchrun`, `python .../torchrun` or `python -m torch.distributed.run`.
fn is_launcher(stat: &Stat) -> bool {
    let words = Process::new(stat.pid).and_then(|process| process.cmdline()).unwrap_or_default();
    let mut names = words.iter().filter(|word| !word.starts_with('-')).take(2);
    names.any(|word| LAUNCHERS.iter().any(|name| Path::new(word).ends_with(name)))
}

/// The inode of the pipe that the descriptor is, if it is one.
fn pipe_at(stat: &Stat, descriptor: i32) -> Option<u64> {
    match Process::new(stat.pid).ok()?.fd_from_fd(descriptor).ok()?.target {
        FDTarget::Pipe(inode) => Some(inode),
        _ => None,
    }
}
