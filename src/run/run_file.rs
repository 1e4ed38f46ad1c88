//! `run.toml`: what a job is.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    Group, Inputs, RunDir,
    files::{self, Durability, Version, Versioned},
    secrets::{Secrets, hide_secrets},
    settings::{GUARD_COMMAND, Precision, Shared, Stored},
};

/// `S` is the job's typed settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFile<S> {
    pub created: DateTime<Utc>,
    /// Fixed by the supervisor at the first start, since sums depend on the thread count.
    pub threads: Option<usize>,
    /// Fixed by the trainer at the first start.
    pub precision: Option<Precision>,
    /// The program and arguments of a user's command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(default)]
    pub inputs: Inputs,
    pub group: Option<Group>,
    #[serde(flatten)]
    pub settings: S,
}

impl<S> RunFile<S>
where
    S: AsRef<Shared> + Clone + Into<Stored> + TryFrom<Stored, Error = anyhow::Error>,
{
    pub fn new(settings: S, inputs: Inputs) -> Self {
        let &Shared { threads, precision, .. } = settings.as_ref();
        Self {
            created: Utc::now(),
            threads,
            precision,
            command: Vec::new(),
            inputs,
            group: None,
            settings,
        }
    }

    /// With its [`Secrets`], for as long as the home keeps them.
    pub fn read(run: &RunDir) -> Result<Self> {
        let mut file = run.read_run_file()?;
        if let Some(secrets) = Secrets::read(run.home(), &file) {
            secrets.restore(&mut file);
        }
        let settings = S::try_from(file.settings.clone());
        Ok(file.with_settings(
            settings.with_context(|| format!("cannot read the run.toml of {}", run.job()))?,
        ))
    }

    /// Without its [`Secrets`]. Also creates the run directory.
    pub fn write(&self, run: &RunDir) -> Result<()> {
        self.write_as(run, Durability::Synced)
    }

    pub fn write_as(&self, run: &RunDir, durability: Durability) -> Result<()> {
        let mut document = self.clone().with_settings(self.settings.clone().into());
        document.settings.settings.remove(GUARD_COMMAND);
        document.command = hide_secrets(&self.command);
        files::create_private_dir(run.path())?;
        let text = toml::to_string(&Versioned { format: files::FORMAT, document })?;
        files::replace(&run.path().join("run.toml"), text.as_bytes(), durability)
    }
}

impl<S> RunFile<S> {
    fn with_settings<T>(self, settings: T) -> RunFile<T> {
        let Self { created, threads, precision, command, inputs, group, .. } = self;
        RunFile { created, threads, precision, command, inputs, group, settings }
    }
}

impl RunDir {
    /// Just as it is stored. [`RunFile::read`] gives it typed settings.
    pub fn read_run_file(&self) -> Result<RunFile<Stored>> {
        let path = self.path().join("run.toml");
        let read = || {
            let text = std::fs::read_to_string(&path)?;
            toml::from_str::<Version>(&text)?.check()?;
            anyhow::Ok(toml::from_str(&text)?)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}
