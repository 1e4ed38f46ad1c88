//! Starting copies of the Unity game.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::settings::Env;
use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::sync::{Semaphore, SemaphorePermit};
use towerctl_run::files;
use towerctl_run::process::Process;

use super::connection::{Connection, Fault};
use super::{UnityGame, display::Display, find_game, link::GrpcServer};
use crate::workers::Interrupts;

/// The game's gRPC client would send even localhost through these.
const PROXY_VARIABLES: [&str; 5] =
    ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "grpc_proxy"];

/// Games that load at once. Many together starve each other until `env.timeout` replaces them all.
const LAUNCHES_AT_ONCE: usize = 4;

pub struct Launcher {
    binary: PathBuf,
    env: Env,
    display: Mutex<Display>,
    launches: Semaphore,
}

impl Launcher {
    /// Creates `folder`, for the logs of the games and of their display.
    pub fn new(env: &Env, folder: &Path) -> Result<Self> {
        let binary = find_game(env.path.as_deref().context("env.path is not set")?)?;
        files::create_private_dir(folder)?;
        let display = Mutex::new(Display::new(&std::path::absolute(folder)?));
        Ok(Self { binary, env: env.clone(), display, launches: Semaphore::new(LAUNCHES_AT_ONCE) })
    }

    /// A game that is ready for a reset. `spawned` learns its process id before the handshake.
    pub fn launch(
        &self,
        log: &Path,
        interrupts: &Interrupts,
        spawned: impl FnOnce(u32),
    ) -> Result<UnityGame> {
        let _permit = self.wait_for_permit(interrupts)?;
        // The game dials once, so the port is open before it starts.
        let link = GrpcServer::open().context("cannot open a loopback port for the game")?;
        let port = link.port().to_string();
        let mut command = Command::new(&self.binary);
        // v4 reads the first flag and older games the second. Each passes over the other.
        command.args(["--mlagents-port", &port, "--port", &port]);
        command.arg("-logFile").arg(std::path::absolute(log)?);
        for variable in PROXY_VARIABLES {
            command.env_remove(variable);
        }
        self.display().attach(&mut command, interrupts)?;
        let process = Process::spawn(command, log, Signal::KILL)?;
        spawned(process.id());

        let mut connection = Connection::new(process, link, &self.env, interrupts);
        let (dialect, greeting) = connection.hear().map_err(|mut cause| {
            if let Some(fault) = cause.downcast_mut::<Fault>() {
                let advice = self.display().advice();
                let advice =
                    advice.as_deref().unwrap_or("Check that it is the Obstacle Tower game");
                fault.reason = format!("no handshake, as {}. {advice}", fault.reason);
            }
            cause
        })?;
        UnityGame::greet(connection, dialect, greeting, &self.env)
    }

    fn wait_for_permit(&self, interrupts: &Interrupts) -> Result<SemaphorePermit<'_>> {
        loop {
            match self.launches.try_acquire() {
                Ok(permit) => return Ok(permit),
                Err(_) => interrupts.sleep(Interrupts::SLICE)?,
            }
        }
    }

    fn display(&self) -> MutexGuard<'_, Display> {
        self.display.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
