//! A Gymnasium environment, which runs in the user's Python.

mod check;
mod link;

use std::{fmt, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
pub use check::check_gym;
pub use link::{GymFailure, GymLink, GymStep};
use serde::{Deserialize, Serialize};
use towerctl_run::{
    RunDir,
    files::{self, Durability},
};

use super::Spaces;

/// What presets call any Gymnasium environment.
pub(crate) const GYM: &str = "gym";

#[derive(Clone, Debug, PartialEq)]
pub struct Gym {
    /// `ID`, `MODULE:ID` or `MODULE:CLASS`.
    pub id: String,
    /// A JSON object.
    pub kwargs: String,
    pub timeout: Duration,
}

/// What an environment says of itself. A job keeps it as `gym.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GymSpaces {
    /// Of an observation as the environment gives it, or of its one-hot form.
    pub shape: Vec<usize>,
    /// Whether an observation is bytes from 0 to 255.
    pub pixels: bool,
    pub channels_first: bool,
    pub actions: usize,
    /// The environment's number for the network's first output.
    pub first_action: i64,
    /// The step at which it truncates an episode, if it says so.
    pub step_limit: Option<u64>,
}

impl Gym {
    /// The id in a `problem` setting such as `gym:CartPole-v1`.
    pub(crate) fn id_in(problem: &str) -> Option<&str> {
        problem.strip_prefix(GYM)?.strip_prefix(':').filter(|id| !id.is_empty())
    }
}

impl fmt::Display for Gym {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{GYM}:{}", self.id)
    }
}

impl GymSpaces {
    /// As the network sees them, with an image's channels last.
    pub fn for_network(&self) -> Spaces {
        let observation = match self.shape[..] {
            [rows, columns] => vec![rows, columns, 1],
            [channels, rows, columns] if self.channels_first => vec![rows, columns, channels],
            _ => self.shape.clone(),
        };
        Spaces { observation, actions: self.actions }
    }

    /// Those on which the job has trained.
    pub fn of_job(run: &RunDir) -> Result<Option<Self>> {
        files::read_json(&path_in(run))
    }

    pub fn keep(&self, run: &RunDir) -> Result<()> {
        files::write_json(&path_in(run), self, Durability::Synced)
    }

    /// Refuses spaces that a network for `earlier` cannot play. The user's module may have changed.
    pub fn check_same_as(&self, earlier: &Self) -> Result<()> {
        ensure!(
            *self == Self { step_limit: self.step_limit, ..earlier.clone() },
            "its spaces have changed since the network was made: they were {}, and are {}",
            serde_json::to_string(earlier)?,
            serde_json::to_string(self)?,
        );
        Ok(())
    }

    fn observation_bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * if self.pixels { 1 } else { size_of::<f32>() }
    }
}

fn path_in(run: &RunDir) -> PathBuf {
    run.path().join("gym.json")
}

/// A setting that holds keyword arguments.
pub(crate) fn json_object(text: &str) -> Result<String, String> {
    serde_json::from_str::<serde_json::Map<_, _>>(text)
        .map(|_| text.to_owned())
        .map_err(|_| r#"a JSON object, such as {"is_slippery": false}"#.to_owned())
}
