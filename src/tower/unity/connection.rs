//! One game process and its link, under a deadline and a memory limit.

use std::fmt;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use crate::settings::Env;
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use tokio::sync::oneshot;
use towerctl_run::process::Process;

use super::link::{Call, GrpcServer};
use super::wire::{Dialect, Message, Output};
use crate::workers::Interrupts;

const WEIGHING_INTERVAL: Duration = Duration::from_secs(1);

/// The failure of a process, with the end of its log.
#[derive(Debug, thiserror::Error)]
pub struct Fault {
    pub reason: String,
    pub log_tail: String,
}

impl Fault {
    /// An interruption is nobody's fault, and stays as it is.
    pub fn blame(process: &Process, cause: Error) -> Error {
        if Interrupts::raised(&cause) {
            return cause;
        }
        let reason = format!("{cause:#}").replace(char::is_control, " ");
        Self { reason, log_tail: process.log_tail() }.into()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.log_tail.as_str() {
            "" => write!(formatter, "{}. Its log is empty", self.reason),
            tail => write!(formatter, "{}. Its log ends:\n{tail}", self.reason),
        }
    }
}

pub struct Connection {
    process: Process,
    link: GrpcServer,
    /// The reply that the game is waiting for.
    pending: Option<oneshot::Sender<Message>>,
    timeout: Duration,
    memory_limit: Option<u64>,
    memory_bytes: u64,
    next_weighing: Instant,
    interrupts: Interrupts,
}

impl Connection {
    pub fn new(process: Process, link: GrpcServer, env: &Env, interrupts: &Interrupts) -> Self {
        Self {
            process,
            link,
            pending: None,
            timeout: env.timeout,
            memory_limit: env.memory_bytes,
            memory_bytes: 0,
            next_weighing: Instant::now(),
            interrupts: interrupts.clone(),
        }
    }

    /// Answers the pending call, and waits for the next.
    pub fn exchange(&mut self, reply: Message) -> Result<Output> {
        // If the game has gone, the wait says how.
        self.pending.take().context("the game has failed before")?.send(reply).ok();
        Ok(self.hear()?.1)
    }

    /// Waits for the game's next call.
    pub fn hear(&mut self) -> Result<(Dialect, Output)> {
        let interrupts = self.interrupts.clone();
        let timeout = self.timeout;
        let silent = || format!("the game was silent for {}", humantime::format_duration(timeout));
        let call = (interrupts.wait(timeout, || self.poll()))
            .and_then(|call| call.with_context(silent))
            .map_err(|cause| self.fault(cause))?;
        self.pending = Some(call.reply);
        Ok((call.dialect, call.message.output.unwrap_or_default()))
    }

    pub fn fault(&self, cause: Error) -> Error {
        Fault::blame(&self.process, cause)
    }

    /// As last weighed.
    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    fn poll(&mut self) -> Result<Option<Call>> {
        self.weigh()?;
        match self.link.listen(Interrupts::SLICE) {
            Ok(Ok(call)) if call.message.continues() => Ok(Some(call)),
            Ok(Ok(_)) => bail!("the game quit"),
            Ok(Err(problem)) => bail!("the game sent garbage: {problem}"),
            Err(RecvTimeoutError::Timeout) => {
                self.process.ending().map_or(Ok(None), |ending| Err(anyhow!("the game {ending}")))
            }
            Err(RecvTimeoutError::Disconnected) => {
                let ending = self.process.ending_soon();
                bail!("the game {}", ending.as_deref().unwrap_or("broke its connection"))
            }
        }
    }

    fn weigh(&mut self) -> Result<()> {
        if Instant::now() >= self.next_weighing {
            self.memory_bytes = self.process.resident_bytes();
            self.process.empty_log_if_large();
            self.next_weighing = Instant::now() + WEIGHING_INTERVAL;
        }
        let limit = self.memory_limit.unwrap_or(u64::MAX);
        let [used, allowed] =
            [self.memory_bytes, limit].map(|bytes| ByteSize(bytes).display().si());
        ensure!(self.memory_bytes <= limit, "the game grew to {used}, and env.memory is {allowed}");
        Ok(())
    }
}

impl Drop for Connection {
    /// A game that is listening is asked to quit before it is killed.
    fn drop(&mut self) {
        if self.pending.take().is_some_and(|reply| reply.send(Message::close()).is_ok()) {
            self.process.ending_soon();
        }
    }
}
