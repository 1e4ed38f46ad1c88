//! Job names, which are safe as a folder name, an argument and terminal text.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct JobName(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} cannot name a job: use up to {max} letters, digits, '-', '_' and '.', \
     starting with a letter or a digit",
    max = JobName::MAX_CHARACTERS
)]
pub struct BadName(String);

impl JobName {
    /// At four bytes each, this still fits a file name.
    pub const MAX_CHARACTERS: usize = 60;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for JobName {
    type Error = BadName;

    fn try_from(name: String) -> Result<Self, BadName> {
        let valid = name.starts_with(char::is_alphanumeric)
            && name.chars().count() <= Self::MAX_CHARACTERS
            && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'));
        if valid { Ok(Self(name)) } else { Err(BadName(name)) }
    }
}

impl FromStr for JobName {
    type Err = BadName;

    fn from_str(name: &str) -> Result<Self, BadName> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_leave_the_folder_or_pass_for_flags() {
        for name in ["", "..", "../x", "a/b", "-f", ".hidden", "a b", "a:best", "a\x1b[2J"] {
            assert!(name.parse::<JobName>().is_err(), "{name:?}");
        }
        for name in ["low", "tail-2", "lr_1e-4.b", "塔"] {
            assert!(name.parse::<JobName>().is_ok(), "{name:?}");
        }
    }
}
