//! One connection to the supervisor, which is started if need be.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    os::unix::net::UnixStream,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::net::RecvFlags;
use serde::de::DeserializeOwned;
use towerctl_run::Home;

use crate::{
    PROTOCOL, SupervisorView,
    daemon::is_copy_of,
    process::LAUNCH_VARIABLE,
    protocol::{Envelope, Refusal, Request},
    socket,
};

pub struct Connection(BufReader<UnixStream>);

/// Whether the error means that the supervisor has ended.
pub fn is_lost(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
    )
}

impl Connection {
    /// `None` if no supervisor is listening.
    pub fn open(home: &Home, timeout: Duration) -> io::Result<Option<Self>> {
        let nobody = [ErrorKind::NotFound, ErrorKind::ConnectionRefused];
        let stream = match socket::connect(home) {
            Err(error) if nobody.contains(&error.kind()) => return Ok(None),
            connected => connected?,
        };
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        Ok(Some(Self(BufReader::new(stream))))
    }

    pub fn open_or_start(home: &Home, program: &Path, timeout: Duration) -> Result<Self> {
        let started = Instant::now();
        let place = home.path().display();
        for attempt in 0.. {
            let opened = Self::open(home, timeout);
            if let Some(mut connection) = opened.with_context(|| format!("cannot use {place}"))? {
                connection.check_home(home)?;
                return Ok(connection);
            }
            if started.elapsed() > timeout {
                break;
            }
            // Another supervisor holds the lock while it starts or ends.
            std::thread::sleep(Duration::from_millis(20) * attempt.min(25));
            start_supervisor(home, program)?;
        }
        anyhow::bail!(
            "a supervisor holds {place} but does not listen here. If the home is on a shared \
             file system, use it from the machine where that supervisor runs"
        )
    }

    /// A copy that is made of hard links shares the socket of its original.
    fn check_home(&mut self, home: &Home) -> Result<()> {
        if !socket::is_hard_linked(home) {
            return Ok(());
        }
        let Ok(Ok(SupervisorView { home: served, .. })) = self.exchange(&Request::Identify) else {
            return Ok(());
        };
        ensure!(
            is_copy_of(&served, home.path()) != Some(true),
            "{} is a copy of {} that is made of hard links. Copy it with `cp -a` to use it",
            home.path().display(),
            served.display()
        );
        Ok(())
    }

    /// Between requests the supervisor sends nothing, so anything to read is the end of the stream.
    pub fn is_open(&self) -> bool {
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        rustix::net::recv(self.0.get_ref(), &mut [0; 1], flags) == Err(rustix::io::Errno::AGAIN)
    }

    pub fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &Request,
    ) -> io::Result<Result<T, Refusal>> {
        let mut line = serde_json::to_vec(&Envelope { protocol: PROTOCOL, request })?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)?;
        line.clear();
        self.0.read_until(b'\n', &mut line)?;
        let reply = line.strip_suffix(b"\n").ok_or(ErrorKind::UnexpectedEof)?;
        Ok(serde_json::from_slice(reply)?)
    }
}

/// Returns once the new process listens, or has found that another one holds the home.
fn start_supervisor(home: &Home, program: &Path) -> Result<()> {
    let mut child = Command::new(program)
        .args(["supervisor", "run", "--detach", "--home"])
        .arg(home.path())
        // Marks it as no part of the job that this client may be running in.
        .env(LAUNCH_VARIABLE, "supervisor")
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start the supervisor as {}", program.display()))?;
    // It swaps this pipe for its log when it is ready, so whatever comes through is a failure.
    let mut complaint = String::new();
    child.stderr.take().context("no pipe from the supervisor")?.read_to_string(&mut complaint)?;
    std::thread::spawn(move || child.wait());
    ensure!(complaint.is_empty(), "{}", complaint.trim().trim_start_matches("error: "));
    Ok(())
}
