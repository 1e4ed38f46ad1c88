//! The link to Unity's game.

use std::path::Path;

use anyhow::{Result, bail};
use towerctl_run::settings::Env;

use crate::workers::Interrupts;
use crate::{Action, Observation, Start, Step};

#[derive(Debug, thiserror::Error)]
#[error("{reason}\n{log_tail}")]
pub(crate) struct Fault {
    pub reason: String,
    pub log_tail: String,
}

pub(crate) enum Launcher {}
pub(crate) enum UnityGame {}

impl Launcher {
    pub fn new(_: &Env) -> Result<Self> {
        bail!("this build cannot launch the Unity game")
    }

    pub fn launch(&self, _: &Path, _: &Interrupts, _: impl FnOnce(u32)) -> Result<UnityGame> {
        match *self {}
    }
}

impl UnityGame {
    pub fn reset(&mut self, _: Start) -> Result<Observation> {
        match *self {}
    }

    pub fn step(&mut self, _: Action) -> Result<Step> {
        match *self {}
    }

    pub fn version(&self) -> &str {
        match *self {}
    }

    pub fn caveats(&self) -> &[String] {
        match *self {}
    }

    pub fn memory_bytes(&self) -> Option<u64> {
        match *self {}
    }
}
