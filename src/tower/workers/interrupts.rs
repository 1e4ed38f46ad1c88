//! The two flags that end a wait for a game early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result, bail};

/// The job is leaving, and no longer waits for its games.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the wait for a game was abandoned")]
pub struct Abandoned;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a restart was asked for")]
pub(super) struct RestartRequested;

#[derive(Clone, Default)]
pub(crate) struct Interrupts {
    pub abandon: Arc<AtomicBool>,
    pub restart: Arc<AtomicBool>,
}

impl Interrupts {
    /// How long any wait goes without looking at the flags.
    pub const SLICE: Duration = Duration::from_millis(20);

    /// Whether `error` is one of ours, rather than a game's failure.
    pub fn raised(error: &Error) -> bool {
        error.is::<Abandoned>() || error.is::<RestartRequested>()
    }

    pub fn check(&self) -> Result<()> {
        if self.abandon.load(Ordering::Relaxed) {
            bail!(Abandoned);
        }
        self.check_restart()
    }

    /// Fails once for each request.
    pub fn check_restart(&self) -> Result<()> {
        if self.restart.swap(false, Ordering::Relaxed) {
            bail!(RestartRequested);
        }
        Ok(())
    }

    /// The first value that `poll` gives, or `None` once `limit` is spent. `poll` should block
    /// for one [`Self::SLICE`]. Slices are counted, not clock time, so that a stretch in which
    /// this process was frozen is not held against the game.
    pub fn wait<T>(
        &self,
        limit: Duration,
        mut poll: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        for _ in 0..limit.as_nanos().div_ceil(Self::SLICE.as_nanos()) {
            self.check()?;
            if let Some(value) = poll()? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    pub fn sleep(&self, span: Duration) -> Result<()> {
        let doze = || {
            thread::sleep(Self::SLICE);
            Ok(None::<()>)
        };
        self.wait(span, doze).map(drop)
    }
}
