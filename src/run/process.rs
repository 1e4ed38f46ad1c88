//! A child process that, with its process group, never outlives its owner.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::{fs::MetadataExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use crate::files;

/// How long a process that is known to be leaving is waited for.
const GRACE: Duration = Duration::from_millis(500);
const MAX_LOG_BYTES: u64 = 64 << 20;
const TAIL_BYTES: u64 = 2048;
const TAIL_LINES: usize = 12;

pub struct Process {
    /// Reaped only on drop, so that until then its id can name no other process or group.
    child: Child,
    log: PathBuf,
    /// Holds the thread that spawned the child, as the parent-death signal follows that thread.
    _parent: mpsc::Sender<()>,
}

impl Process {
    /// Output goes to `log`, which starts empty. The child gets `orphaned` if we die first.
    pub fn spawn(command: Command, log: &Path, orphaned: Signal) -> Result<Self> {
        Self::spawn_reading(command, Stdio::null(), log, orphaned)
    }

    /// The same, with `input` as its standard input.
    pub fn spawn_reading(
        mut command: Command,
        input: Stdio,
        log: &Path,
        orphaned: Signal,
    ) -> Result<Self> {
        let output = files::open_append(log)?;
        output.set_len(0)?;
        command.stdin(input).stdout(output.try_clone()?).stderr(output).process_group(0);
        let arm = move || Ok(process::set_parent_process_death_signal(Some(orphaned))?);
        // SAFETY: between fork and exec, `arm` makes one system call and allocates nothing.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(arm)
        };

        let program = PathBuf::from(command.get_program());
        let (parent, released) = mpsc::channel();
        let (result, spawned) = mpsc::channel();
        thread::Builder::new().name("game parent".into()).spawn(move || {
            result.send(command.spawn()).ok();
            // It holds the child's end of `input`.
            drop(command);
            released.recv().ok();
        })?;
        let child = spawned.recv()?.with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { child, log: log.to_owned(), _parent: parent })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How it ended, as in "exited with status 1". `None` while it runs.
    pub fn ending(&self) -> Option<String> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = process::waitid(WaitId::Pid(self.pid()), options).ok()??;
        Some(match status.terminating_signal() {
            Some(signal) => format!("was killed by signal {signal}"),
            None => format!("exited with status {}", status.exit_status()?),
        })
    }

    /// Like [`Self::ending`], for a process that is expected to end any moment.
    pub fn ending_soon(&self) -> Option<String> {
        let deadline = Instant::now() + GRACE;
        while self.ending().is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        self.ending()
    }

    pub fn signal(&self, signal: Signal) {
        process::kill_process_group(self.pid(), signal).ok();
    }

    /// Its descendants included, since the binary may be a script that runs the game.
    pub fn resident_bytes(&self) -> u64 {
        let mut pending = vec![self.id()];
        let mut pages = 0;
        while let Some(id) = pending.pop() {
            let Ok(member) = procfs::process::Process::new(id as i32) else { continue };
            pages += member.statm().map_or(0, |memory| memory.resident);
            let children = member.task_main_thread().and_then(|thread| thread.children());
            pending.extend(children.unwrap_or_default());
        }
        pages * procfs::page_size()
    }

    /// Counts blocks and not length, as Unity goes on writing at its old offset.
    pub fn empty_log_if_large(&self) {
        if self.log.metadata().is_ok_and(|log| log.blocks() * 512 > MAX_LOG_BYTES) {
            files::open_append(&self.log).map(|log| log.set_len(0)).ok();
        }
    }

    /// The log's last lines, with nothing in them that could steer a terminal.
    pub fn log_tail(&self) -> String {
        let mut bytes = Vec::new();
        let mut read = || -> io::Result<usize> {
            let mut log = File::open(&self.log)?;
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            log.take(TAIL_BYTES).read_to_end(&mut bytes)
        };
        read().ok();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = lines[lines.len().saturating_sub(TAIL_LINES)..].iter();
        Vec::from_iter(last.map(|line| line.replace(char::is_control, " "))).join("\n")
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        // It may have left its group.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_emptied_only_past_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("game.log");
        let process = Process::spawn(Command::new("true"), &log, Signal::KILL).unwrap();
        for (written, left) in [(1000, 1000), (MAX_LOG_BYTES + 1, 0)] {
            std::fs::write(&log, vec![b'x'; written as usize]).unwrap();
            process.empty_log_if_large();
            assert_eq!(log.metadata().unwrap().len(), left);
        }
    }
}
