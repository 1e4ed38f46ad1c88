//! Why a request was not carried out.

use towerctl_run::settings::SettingsError;

/// Every message is a sentence for the user that says what to do next.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A bad setting. Nothing was started.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// A name that is taken, a missing input or unusable data. Nothing was started.
    #[error("{0}")]
    Invalid(String),
    /// The request was understood, and refused or not completed.
    #[error("{0}")]
    Failed(String),
    /// The supervisor cannot be started, went away or stays silent. The next call tries again.
    #[error("{0}")]
    Unreachable(String),
}

impl Error {
    pub(crate) fn invalid(cause: impl Into<anyhow::Error>) -> Self {
        Self::Invalid(format!("{:#}", cause.into()))
    }

    /// Whether the mistake is in what was asked for. Programs exit with status 2 then.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Settings(_) | Self::Invalid(_))
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|other| Self::Failed(format!("{other:#}")))
    }
}
