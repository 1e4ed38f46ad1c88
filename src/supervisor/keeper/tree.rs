//! The processes under a keeper.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{self as system, Signal, WaitOptions};
use towerctl_run::Exit;

use crate::{
    launch::Kept,
    process::{Identity, ProcessTable, signal_all},
};

/// How long a command has between SIGTERM and SIGKILL, to save its work.
pub const GRACE: Duration = Duration::from_secs(30);
/// The same, for what a job leaves behind when it ends by itself.
const LEFTOVER_GRACE: Duration = Duration::from_secs(2);

pub struct Tree {
    launch: String,
    keeper: Identity,
    child: Identity,
    /// When whatever still lives is killed.
    deadline: Option<Instant>,
}

impl Tree {
    /// Makes this process the heir of every orphan below it, and starts the child.
    pub fn grow(mut command: Command, launch: String) -> Result<Self> {
        system::set_child_subreaper(Some(system::getpid()))?;
        let program = command.get_program().to_owned();
        let child = command.spawn().with_context(|| format!("cannot start {program:?}"))?.id();
        let identify = |pid| Identity::of(pid).context("cannot read /proc");
        let (keeper, child) = (identify(std::process::id())?, identify(child)?);
        Ok(Self { launch, keeper, child, deadline: None })
    }

    pub fn child_pid(&self) -> u32 {
        self.child.pid.cast_unsigned()
    }

    /// Collects every process that has ended. Returns the child's exit if it is among them.
    pub fn reap(&self) -> Option<Exit> {
        let mut exit = None;
        while let Ok(Some((pid, status))) = system::wait(WaitOptions::NOHANG) {
            if pid.as_raw_pid() == self.child.pid {
                let (code, signal) = (status.exit_status(), status.terminating_signal());
                exit = Some(Exit::now(code, signal));
            }
        }
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            self.signal(Signal::KILL);
        }
        exit
    }

    /// The trainer parks on this, and ends its own workers in its own time.
    pub fn terminate_child(&self) {
        self.child.signal(Signal::TERM);
    }

    /// Asks every process to end, and kills those that have not after `grace`.
    pub fn terminate(&mut self, grace: Duration) {
        if self.deadline.is_none() {
            self.deadline = Some(Instant::now() + grace);
            self.signal(Signal::TERM);
        }
    }

    /// Goes round again until the tree is still, since a process may fork meanwhile.
    pub fn freeze(&self) {
        let mut frozen = Vec::new();
        for _ in 0..100 {
            let signalled = self.signal(Signal::STOP);
            if std::mem::replace(&mut frozen, signalled) == frozen {
                return;
            }
        }
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Returns once nothing is left, not even a zombie.
    pub fn clear(&mut self) {
        self.terminate(LEFTOVER_GRACE);
        while !ProcessTable::read().descendants(self.keeper, &self.launch).is_empty() {
            std::thread::sleep(Duration::from_millis(20));
            self.reap();
        }
        self.reap();
    }

    fn signal(&self, signal: Signal) -> Vec<i32> {
        let table = ProcessTable::read();
        let processes = table.descendants(self.keeper, &self.launch);
        signal_all(&processes, signal);
        processes.iter().map(|stat| stat.pid).collect()
    }
}

impl From<&Tree> for Kept {
    fn from(tree: &Tree) -> Self {
        Self { launch: tree.launch.clone(), keeper: tree.keeper, child: tree.child }
    }
}
