//! The process that runs worker.py, and the messages on its socket.
//!
//! A request is a byte that is 1 for a reset, then the seed or the action as a `u32`. A reply
//! starts with a zero byte. The first then has the spaces as a line of JSON. The others have the
//! reward as an `f64`, a byte each for termination and truncation, and the observation. Numbers are
//! little-endian. Whatever starts with another byte is the text of a failure, which is how Python's
//! `faulthandler` can report a crash or a hang.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use towerctl_run::process::Process;

use super::{Gym, GymSpaces};

const WORKER: &str = include_str!("worker.py");
/// The source goes in a variable, which keeps it out of `ps`.
const LOADER: &str =
    "import os; exec(compile(os.environ.pop('TOWERCTL_GYM_WORKER'), '<towerctl>', 'exec'))";
/// How long a wait goes without looking up.
const SLICE: Duration = Duration::from_millis(20);
/// A start, with its imports, gets at least this long.
const LEAST_TO_START: Duration = Duration::from_secs(60);
/// For the rest of a failure's text.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// The zero byte, the reward and the two flags.
const OUTCOME_BYTES: usize = 1 + size_of::<f64>() + 2;

/// Called during a long wait, which its error ends.
type Interrupt = Box<dyn Fn() -> Result<()>>;

/// One environment. After an error it is of no more use.
pub struct GymLink {
    worker: Worker,
    spaces: GymSpaces,
}

pub struct GymStep {
    /// Bytes or `f32`s, as [`GymSpaces::for_network`] orders them.
    pub observation: Vec<u8>,
    pub reward: f64,
    pub terminated: bool,
    pub truncated: bool,
}

/// The environment raised, hung or died.
#[derive(Debug, thiserror::Error)]
#[error("{reason}{}{traceback}", if traceback.is_empty() { "" } else { "\n" })]
pub struct GymFailure {
    pub reason: String,
    /// Or else the last lines that it printed. It may be empty.
    pub traceback: String,
}

struct Worker {
    process: Process,
    socket: BufReader<UnixStream>,
    timeout: Duration,
    interrupt: Interrupt,
}

impl GymLink {
    /// What the environment prints goes to `log`.
    pub fn start(gym: &Gym, directory: &Path, log: &Path, interrupt: Interrupt) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(SLICE))?;
        let process = spawn_python(gym, directory, &theirs.into(), log)?;
        let socket = BufReader::with_capacity(1 << 16, socket);
        let timeout = gym.timeout.max(LEAST_TO_START);
        let mut worker = Worker { process, socket, timeout, interrupt };
        let greeting = worker.receive(|bytes| bytes.ends_with(b"\n"))?;
        let spaces = serde_json::from_slice(&greeting[1..]).context("cannot read its spaces")?;
        worker.timeout = gym.timeout;
        Ok(Self { worker, spaces })
    }

    pub fn spaces(&self) -> &GymSpaces {
        &self.spaces
    }

    pub fn reset(&mut self, seed: u32) -> Result<GymStep> {
        self.worker.process.empty_log_if_large();
        self.exchange(true, seed)
    }

    /// Actions count from 0.
    pub fn step(&mut self, action: u32) -> Result<GymStep> {
        self.exchange(false, action)
    }

    fn exchange(&mut self, is_reset: bool, number: u32) -> Result<GymStep> {
        let request = [&[u8::from(is_reset)][..], &number.to_le_bytes()].concat();
        // If the process is gone, the wait for its reply says how it ended.
        self.worker.socket.get_ref().write_all(&request).ok();
        let length = OUTCOME_BYTES + self.spaces.observation_bytes();
        let mut reply = self.worker.receive(|bytes| bytes.len() >= length)?;
        let observation = reply.split_off(OUTCOME_BYTES);
        let [_, reward @ .., terminated, truncated] = <[u8; OUTCOME_BYTES]>::try_from(&reply[..])?;
        Ok(GymStep {
            observation,
            reward: f64::from_le_bytes(reward),
            terminated: terminated != 0,
            truncated: truncated != 0,
        })
    }
}

impl Worker {
    /// A reply with its leading zero, or else a [`GymFailure`].
    fn receive(&mut self, is_whole: impl Fn(&[u8]) -> bool) -> Result<Vec<u8>> {
        let is_failure = |bytes: &[u8]| bytes.first().is_some_and(|&byte| byte != 0);
        let mut bytes = Vec::new();
        let is_in_time =
            self.read_until(&mut bytes, self.timeout, |it| is_failure(it) || is_whole(it))?;
        if !is_failure(&bytes) {
            if is_whole(&bytes) {
                return Ok(bytes);
            }
            bytes.clear();
        }
        if !is_in_time {
            // It then writes where it is, and dies.
            self.process.signal(Signal::USR1);
        }
        self.read_until(&mut bytes, LAST_WORDS, |_| false)?;
        bail!(self.explain(&bytes, is_in_time))
    }

    /// Also stops when the process ends, and returns `false` if it stops for `limit`. Slices are
    /// counted, so that a stretch in which the whole job was frozen is not held against it.
    fn read_until(
        &mut self,
        bytes: &mut Vec<u8>,
        limit: Duration,
        is_enough: impl Fn(&[u8]) -> bool,
    ) -> Result<bool> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        let mut waited = Duration::ZERO;
        while !is_enough(bytes) {
            match self.socket.fill_buf() {
                Ok(more) if !more.is_empty() => {
                    let count = more.len();
                    bytes.extend_from_slice(more);
                    self.socket.consume(count);
                }
                Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {
                    (self.interrupt)()?;
                    waited += SLICE;
                    // A process that it has forked may hold the socket open.
                    if self.process.ending().is_some() {
                        break;
                    } else if waited >= limit {
                        return Ok(false);
                    }
                }
                _ => break,
            }
        }
        Ok(true)
    }

    fn explain(&self, last_words: &[u8], was_in_time: bool) -> GymFailure {
        let steers_terminal = |letter: char| letter.is_control() && letter != '\n';
        let text = String::from_utf8_lossy(last_words).trim().replace(steers_terminal, " ");
        let reason = if !was_in_time {
            format!("it gave no answer for {}", humantime::format_duration(self.timeout))
        } else if let Some(frames) = text.strip_prefix("Traceback (most recent call last):\n") {
            // Frames are indented, and the exception follows the last of them.
            let after_frames = frames.rsplit("\n  File ").next().unwrap_or_default();
            let exception = after_frames.lines().skip(1).find(|line| !line.starts_with(' '));
            format!("it raised {}", exception.unwrap_or("an exception"))
        } else if text.is_empty() || text.starts_with("Fatal Python error") {
            format!("its Python {}", self.process.ending_soon().as_deref().unwrap_or("hung up"))
        } else {
            return GymFailure { reason: text, traceback: String::new() };
        };
        let traceback = if text.is_empty() { self.process.log_tail() } else { text };
        GymFailure { reason, traceback }
    }
}

impl Drop for Worker {
    /// Gives the environment a moment to close, before its process is killed.
    fn drop(&mut self) {
        self.socket.get_ref().shutdown(Shutdown::Both).ok();
        self.process.ending_soon();
    }
}

fn spawn_python(gym: &Gym, directory: &Path, socket: &OwnedFd, log: &Path) -> Result<Process> {
    let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
    for python in ["python", "python3"] {
        let mut command = Command::new(python);
        command.args(["-u", "-c", LOADER, &gym.id]).current_dir(directory);
        command.env("TOWERCTL_GYM_WORKER", WORKER).env("TOWERCTL_GYM_KWARGS", &gym.kwargs);
        match Process::spawn_reading(command, socket.try_clone()?.into(), log, Signal::KILL) {
            Err(error) if error.downcast_ref().is_some_and(is_missing) => {}
            spawned => return spawned,
        }
    }
    bail!("there is no python or python3 on PATH")
}
