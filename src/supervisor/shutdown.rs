//! Ending a tree of processes in an order that lets its program save.
//!
//! The program is asked first and alone: its data loaders must live until it has saved. Shells
//! around it are frozen meanwhile, so that none goes on to its next command or cleans up under it.
//! What is left when the program has ended is asked in the same way.

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    time::{Duration, Instant},
};

use procfs::process::{FDTarget, Process, Stat};
use rustix::process::Signal;

use crate::process::{Identity, signal_all, signal_name};

/// Between the SIGTERM that everything gets when the grace is over, and SIGKILL.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// Programs that only run another.
const WRAPPERS: [&str; 12] =
    ["sh", "dash", "bash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh", "time", "timeout", "flock"];
/// Behind a pipe, these carry the program's last words. They end by themselves when it has.
const FILTERS: [&str; 11] =
    ["tee", "cat", "grep", "sed", "awk", "gawk", "mawk", "tr", "cut", "ts", "gzip"];

pub struct Shutdown {
    signal: Signal,
    grace: Duration,
    begun: Instant,
    /// Those that were asked first, whose exit says whether the job left in good order.
    programs: Vec<Identity>,
    /// Those that were asked last. Nothing else is, while one of them lives.
    awaited: Vec<Identity>,
    /// A shell takes a signal that its program has handled for dealt with, and would go on.
    was_handled: bool,
    is_overdue: bool,
    trouble: Option<String>,
}

impl Shutdown {
    pub fn new(signal: Signal, grace: Duration) -> Self {
        Self {
            signal,
            grace,
            begun: Instant::now(),
            programs: Vec::new(),
            awaited: Vec::new(),
            was_handled: false,
            is_overdue: false,
            trouble: None,
        }
    }

    /// Whether [`Self::advance`] would do nothing now, which saves reading all processes.
    pub fn is_waiting(&self) -> bool {
        self.begun.elapsed() < self.grace && self.awaited.iter().any(|asked| asked.is_alive())
    }

    /// Takes the next step that is due. `processes` are all that live, parents first.
    pub fn advance(&mut self, processes: &[&Stat]) {
        if self.is_waiting() {
            return;
        }
        // A frozen shell has not collected its program yet.
        for program in self.programs.clone() {
            if let Some(status) = program.uncollected_exit() {
                self.judge(status);
            }
        }
        if self.begun.elapsed() >= self.grace + LAST_CHANCE {
            signal_all(processes, Signal::KILL);
        } else if self.begun.elapsed() < self.grace {
            self.ask_next(processes);
        } else if !std::mem::replace(&mut self.is_overdue, true) {
            if self.awaited.iter().any(|asked| asked.is_alive()) {
                let grace = humantime::format_duration(self.grace);
                self.trouble.get_or_insert(format!("had not ended after stop.grace of {grace}"));
            }
            signal_all(processes, Signal::TERM);
        }
    }

    pub fn is_program(&self, pid: i32) -> bool {
        self.programs.iter().any(|program| program.pid == pid)
    }

    /// Takes note of how a program ended. To die of what it was sent is no fault.
    pub fn judge(&mut self, status: ExitStatus) {
        let was_sent =
            |signal| [self.signal, Signal::TERM].iter().any(|sent| sent.as_raw() == signal);
        let trouble = match (status.code(), status.signal()) {
            (Some(code), _) if code != 0 && !was_sent(code - 128) => {
                format!("exited with status {code}")
            }
            (_, Some(signal)) if !was_sent(signal) => {
                format!("was killed by {}", signal_name(signal))
            }
            _ => return,
        };
        self.trouble.get_or_insert(trouble);
    }

    /// What went wrong, in words that follow "the program".
    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    fn ask_next(&mut self, processes: &[&Stat]) {
        let (wrappers, programs) = outermost(processes);
        let running: Vec<_> = wrappers.iter().copied().filter(|stat| stat.state != 'T').collect();
        if !running.is_empty() {
            // They may fork until this takes hold, so their programs are looked for afterwards.
            return signal_all(&running, Signal::STOP);
        }
        // A shell starts what it runs in the background with SIGQUIT ignored.
        let (background, foreground): (Vec<_>, _) =
            programs.into_iter().partition(|stat| has_bit(stat.sigignore, Signal::QUIT));
        let programs = if foreground.is_empty() { background } else { foreground };
        self.was_handled |= programs.iter().any(|stat| has_bit(stat.sigcatch, self.signal));

        let (asked, signal) = match (programs.is_empty(), self.was_handled) {
            (false, _) => (&programs, self.signal),
            (true, false) => (&wrappers, self.signal),
            (true, true) => (&wrappers, Signal::TERM),
        };
        for &stat in asked {
            let is_deaf = has_bit(stat.sigignore, signal);
            Identity::from(stat).signal(if is_deaf { Signal::TERM } else { signal });
        }
        // The job may have been paused. Wrappers stay frozen until it is their turn.
        let mut thawed = processes.to_vec();
        thawed.retain(|stat| programs.is_empty() || wrappers.iter().all(|it| it.pid != stat.pid));
        signal_all(&thawed, Signal::CONT);
        self.awaited = asked.iter().map(|&stat| stat.into()).collect();
        if self.programs.is_empty() {
            self.programs.clone_from(&self.awaited);
        }
    }
}

/// The wrappers at the top of the tree, and the programs that they run or that nothing wraps.
fn outermost<'a>(processes: &[&'a Stat]) -> (Vec<&'a Stat>, Vec<&'a Stat>) {
    let mut wrappers: Vec<&Stat> = Vec::new();
    let mut programs = Vec::new();
    for &stat in processes {
        let is_parent = |other: &&Stat| other.pid == stat.ppid;
        if processes.iter().any(is_parent) && !wrappers.iter().any(is_parent) {
            continue;
        }
        if is_wrapper(stat) {
            wrappers.push(stat);
        } else if !is_filter(stat) {
            programs.push(stat);
        }
    }
    (wrappers, programs)
}

/// By its file, since a script's process is named for the script.
fn is_wrapper(stat: &Stat) -> bool {
    let file = Process::new(stat.pid).and_then(|process| process.exe()).unwrap_or_default();
    WRAPPERS.iter().any(|name| file.ends_with(name) || stat.comm == *name)
}

fn is_filter(stat: &Stat) -> bool {
    let input = || Process::new(stat.pid)?.fd_from_fd(0);
    FILTERS.contains(&stat.comm.as_str())
        && input().is_ok_and(|input| matches!(input.target, FDTarget::Pipe(_)))
}

fn has_bit(mask: u64, signal: Signal) -> bool {
    mask >> (signal.as_raw() - 1) & 1 == 1
}
