//! One game outside any job, for the recorder and for `doctor`.

use std::sync::{Arc, atomic::AtomicBool};

use crate::settings::Env;
use anyhow::{Context, Result};
use tempfile::TempDir;

use super::instance::{GameInstance, Source};
use super::{Interrupts, Start};
use crate::unity::UnityGame;
use crate::{Action, Observation, Step, Tower};

/// Nothing replaces it: an error quotes the game's log, and the game is of no use afterwards.
/// Dropping it ends every process that it started.
pub struct SingleGame {
    instance: GameInstance,
    /// Holds the display, so it is dropped after the game.
    _source: Source,
    _logs: Option<TempDir>,
}

impl SingleGame {
    /// Once `abandon` is set, this and every later wait fails with [`super::Abandoned`].
    pub fn launch(env: &Env, abandon: Arc<AtomicBool>) -> Result<Self> {
        let logs = TempDir::with_prefix("towerctl-game-").context("cannot create a log folder")?;
        let private = logs.path().join("logs");
        let source = Source::new(env, &private)?;
        let interrupts = Interrupts { abandon, ..Interrupts::default() };
        let instance = source.launch(&private.join("game.log"), &interrupts, drop)?;
        let _logs = instance.unity().map(|_| logs);
        Ok(Self { instance, _source: source, _logs })
    }

    pub fn reset(&mut self, start: Start) -> Result<Observation> {
        self.instance.reset(start)
    }

    pub fn step(&mut self, action: Action) -> Result<Step> {
        self.instance.step(action)
    }

    /// `None` for a Unity game, and before the first reset.
    pub fn tower(&self) -> Option<&Tower> {
        self.instance.tower()
    }

    /// As in `4.1`, and `None` for the built-in tower.
    pub fn unity_version(&self) -> Option<&str> {
        self.instance.unity().map(UnityGame::version)
    }

    /// Settings that this version of the game will not follow, a sentence each.
    pub fn caveats(&self) -> Vec<String> {
        self.instance.unity().map(UnityGame::caveats).unwrap_or_default()
    }
}
