//! One running game of either kind, behind one set of calls.

use std::path::Path;

use crate::settings::{Env, Game};
use anyhow::{Context, Result};

use super::{Interrupts, Start};
use crate::unity::{Launcher, UnityGame};
use crate::{Action, Observation, Step, Tower, TowerOptions};

/// Where games come from.
pub(super) enum Source {
    Builtin(TowerOptions),
    Unity(Box<Launcher>),
}

pub(super) enum GameInstance {
    Builtin { options: TowerOptions, tower: Option<Box<Tower>> },
    Unity(Box<UnityGame>),
}

impl Source {
    /// Unity's games keep their logs in `folder`.
    pub fn new(env: &Env, folder: &Path) -> Result<Self> {
        Ok(match env.game {
            Game::Builtin => Self::Builtin(env.tower_options()),
            Game::Unity => Self::Unity(Box::new(Launcher::new(env, folder)?)),
        })
    }

    /// Whether the same actions always lead to the same frames.
    pub fn is_deterministic(&self) -> bool {
        matches!(self, Self::Builtin(_))
    }

    /// A game that is ready for a reset. `spawned` learns its process id before the handshake.
    pub fn launch(
        &self,
        log: &Path,
        interrupts: &Interrupts,
        spawned: impl FnOnce(u32),
    ) -> Result<GameInstance> {
        Ok(match self {
            &Self::Builtin(options) => GameInstance::Builtin { options, tower: None },
            Self::Unity(launcher) => {
                GameInstance::Unity(Box::new(launcher.launch(log, interrupts, spawned)?))
            }
        })
    }
}

impl GameInstance {
    pub fn reset(&mut self, start: Start) -> Result<Observation> {
        match self {
            Self::Builtin { options, tower } => {
                Ok(tower.insert(Box::new(Tower::new(start.seed, start.floor, *options))).observe())
            }
            Self::Unity(game) => game.reset(start),
        }
    }

    pub fn step(&mut self, action: Action) -> Result<Step> {
        match self {
            Self::Builtin { tower, .. } => {
                Ok(tower.as_mut().context("the game has not been reset")?.step(action))
            }
            Self::Unity(game) => game.step(action),
        }
    }

    pub fn tower(&self) -> Option<&Tower> {
        match self {
            Self::Builtin { tower, .. } => tower.as_deref(),
            Self::Unity(_) => None,
        }
    }

    pub fn unity(&self) -> Option<&UnityGame> {
        match self {
            Self::Builtin { .. } => None,
            Self::Unity(game) => Some(game),
        }
    }
}
