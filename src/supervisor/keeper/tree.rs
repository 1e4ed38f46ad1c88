//! The processes under a keeper.

use std::{
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{self as system, Signal, WaitOptions};
use towerctl_run::Exit;

use crate::{
    launch::KeeperFile,
    process::{Identity, ProcessTable, signal_all},
    shutdown::Shutdown,
};

/// How often a tree that is ending is looked at.
pub const ENDING_POLL: Duration = Duration::from_millis(20);

pub struct Tree {
    launch: String,
    keeper: Identity,
    child: Identity,
    shutdown: Option<Shutdown>,
}

impl Tree {
    /// Makes this process the heir of every orphan below it, and starts the child.
    pub fn grow(mut command: Command, launch: String) -> Result<Self> {
        system::set_child_subreaper(Some(system::getpid()))?;
        let program = command.get_program().to_owned();
        let child = command.spawn().with_context(|| format!("cannot start {program:?}"))?.id();
        let identify = |pid| Identity::of(pid).context("cannot read /proc");
        let (keeper, child) = (identify(std::process::id())?, identify(child)?);
        Ok(Self { launch, keeper, child, shutdown: None })
    }

    pub fn child_pid(&self) -> u32 {
        self.child.pid.cast_unsigned()
    }

    /// Collects every process that has ended, and moves a shutdown on. Returns the child's exit
    /// if it is among them.
    pub fn reap(&mut self) -> Option<Exit> {
        let mut exit = None;
        while let Ok(Some((pid, status))) = system::wait(WaitOptions::NOHANG) {
            let pid = pid.as_raw_pid();
            let status = ExitStatus::from_raw(status.as_raw());
            if pid == self.child.pid {
                exit = Some(Exit::now(status.code(), status.signal()));
            }
            if let Some(shutdown) = self.shutdown.as_mut().filter(|it| it.is_judged(pid)) {
                shutdown.judge(status);
            }
        }
        if let Some(shutdown) = self.shutdown.as_mut().filter(|shutdown| !shutdown.is_waiting()) {
            shutdown.advance(&ProcessTable::read().descendants(self.keeper, &self.launch));
        }
        exit
    }

    /// The trainer parks on this, and ends its own workers in its own time.
    pub fn terminate_child(&self) {
        self.child.signal(Signal::TERM);
    }

    /// From now on [`Self::reap`] ends the processes, unless it does already.
    pub fn shut_down(&mut self, signal: Signal, grace: Duration) {
        self.shutdown.get_or_insert_with(|| Shutdown::new(signal, grace));
    }

    pub fn shutdown(&self) -> Option<&Shutdown> {
        self.shutdown.as_ref()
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
        // What a job that has ended by itself leaves behind has nothing to save.
        self.shut_down(Signal::TERM, Duration::ZERO);
        while self.shutdown().is_some_and(Shutdown::is_waiting)
            || !ProcessTable::read().descendants(self.keeper, &self.launch).is_empty()
        {
            self.reap();
            std::thread::sleep(ENDING_POLL);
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

impl From<&Tree> for KeeperFile {
    fn from(tree: &Tree) -> Self {
        Self { launch: tree.launch.clone(), keeper: tree.keeper, child: tree.child }
    }
}
