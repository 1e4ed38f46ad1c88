//! Ending a tree of processes in an order that lets its program save.
//!
//! The program is asked first and alone: its data loaders must live until it has saved. Shells
//! around it are frozen meanwhile, so that none goes on to its next command or cleans up under it.
//! What is left when the program has ended is asked in the same way.

mod roles;

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    time::{Duration, Instant},
};

use procfs::process::Stat;
use rustix::process::Signal;

use self::roles::Roles;
use crate::process::{Identity, signal_all, signal_name};

/// Between the SIGTERM that everything gets when the grace is over, and SIGKILL.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// How long a launcher or the reader of a pipe is left to end by itself, after its program has.
const LINGER: Duration = Duration::from_secs(5);

pub struct Shutdown {
    signal: Signal,
    grace: Duration,
    begun: Instant,
    /// Those whose exit says whether the job left in good order.
    judged: Vec<Identity>,
    /// Those that should end by themselves, and since when nothing else has been left to ask.
    followers: Vec<Identity>,
    lingering_since: Option<Instant>,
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
            judged: Vec::new(),
            followers: Vec::new(),
            lingering_since: None,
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
        for program in self.judged.clone() {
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

    pub fn is_judged(&self, pid: i32) -> bool {
        self.judged.iter().any(|program| program.pid == pid)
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
        let Roles { wrappers, programs, launchers, readers } =
            Roles::of(processes, &self.followers);
        self.followers = identities(&readers);
        let running: Vec<_> = wrappers.iter().copied().filter(|stat| stat.state != 'T').collect();
        if !running.is_empty() {
            // They may fork until this takes hold, so their programs are looked for afterwards.
            return signal_all(&running, Signal::STOP);
        }
        // The job may have been paused. Wrappers stay frozen until it is their turn.
        let mut others = processes.to_vec();
        others.retain(|stat| wrappers.iter().all(|wrapper| wrapper.pid != stat.pid));

        let followers = [&launchers[..], &readers].concat();
        if !programs.is_empty() {
            self.ask_programs(&programs, &launchers);
        } else if followers.is_empty() {
            self.ask(&wrappers, if self.was_handled { Signal::TERM } else { self.signal });
            signal_all(&wrappers, Signal::CONT);
        } else if self.lingering_since.get_or_insert_with(Instant::now).elapsed() >= LINGER {
            // A launcher that is signalled exits with an error, whatever its programs did.
            self.judged.retain(|judged| !identities(&launchers).contains(judged));
            self.ask(&followers, self.signal);
        }
        signal_all(&others, Signal::CONT);
    }

    fn ask_programs(&mut self, programs: &[&Stat], launchers: &[&Stat]) {
        // A shell starts what it runs in the background with SIGQUIT ignored.
        let (background, foreground): (Vec<_>, _) =
            programs.iter().copied().partition(|stat| has_bit(stat.sigignore, Signal::QUIT));
        let asked = if foreground.is_empty() { background } else { foreground };
        // One that does not handle the signal has nothing to save, and simply dies of it.
        let handles = |stat: &&Stat| {
            has_bit(stat.sigcatch, self.signal) || has_bit(stat.sigcatch, Signal::TERM)
        };
        let saving: Vec<_> = asked.iter().copied().filter(handles).collect();
        if !saving.is_empty() {
            self.was_handled = true;
            self.judged.extend(identities(&[&saving, launchers].concat()));
        }
        self.lingering_since = None;
        self.ask(&asked, self.signal);
    }

    fn ask(&mut self, processes: &[&Stat], signal: Signal) {
        for &stat in processes {
            let is_deaf = has_bit(stat.sigignore, signal);
            Identity::from(stat).signal(if is_deaf { Signal::TERM } else { signal });
        }
        self.awaited = identities(processes);
    }
}

fn identities(processes: &[&Stat]) -> Vec<Identity> {
    processes.iter().map(|&stat| stat.into()).collect()
}

fn has_bit(mask: u64, signal: Signal) -> bool {
    mask >> (signal.as_raw() - 1) & 1 == 1
}
