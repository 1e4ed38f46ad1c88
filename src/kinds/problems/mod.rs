//! What the learning systems work on, as data, so that it is checked before a job starts and
//! without libtorch.

mod adherence;
mod game_file;
mod gym;
mod mdp;
mod q_layers;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

pub use adherence::Habit;
pub(crate) use adherence::read_habits;
use anyhow::{Context, Result, ensure};
pub use game_file::{Controller, Costs, GameFile, Matrix, Mixer, QuadraticCost};
pub(crate) use gym::{GYM, json_object};
pub use gym::{Gym, GymFailure, GymLink, GymSpaces, GymStep, check_gym};
pub use mdp::{Mdp, MdpState, Move};
pub(crate) use q_layers::by;
pub use q_layers::{Activation, QLayer, QLayers, QPlan, QShape, Spaces};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use towerctl_run::{
    RunDir,
    files::{self, Durability},
};

use crate::Task;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// What presets call any file that stands in for a built-in subject.
pub(crate) const FILE: &str = "file";

/// `patients.json`
#[derive(Serialize, Deserialize)]
struct KeptPatients {
    habits: Vec<Habit>,
}

/// The job's own copy of the user's MDP or game.
pub fn kept_problem(run: &RunDir) -> PathBuf {
    run.path().join("problem.toml")
}

pub fn kept_habits(run: &RunDir) -> Result<Vec<Habit>> {
    let kept: Option<KeptPatients> = files::read_json(&run.path().join("patients.json"))?;
    Ok(kept.context("the job's patients.json is gone")?.habits)
}

/// Keeps what the job needs of the user's files, so that a later edit does not reach it. Of a table
/// of patients, that is only their habits.
pub fn keep(task: &Task, run: &RunDir) -> Result<()> {
    if let Some(file) = task.needs().problem_file {
        files::replace(&kept_problem(run), &read(file)?, Durability::Synced)?;
    }
    let Task::DecisionFocused(task) = task else { return Ok(()) };
    let Some(habits) = task.patients.read_habits()? else { return Ok(()) };
    files::write_json(
        &run.path().join("patients.json"),
        &KeptPatients { habits },
        Durability::Synced,
    )
}

pub(crate) fn is_file(text: &str) -> bool {
    text.to_ascii_lowercase().ends_with(".toml")
}

/// The name under which presets have values for a subject.
pub(crate) fn preset_table(subject: &str) -> &str {
    if is_file(subject) { FILE } else { Gym::id_in(subject).map_or(subject, |_| GYM) }
}

/// A setting that is one of `names`, or the path of a TOML file.
pub(crate) fn file_or(names: &[&str]) -> impl Fn(&str) -> Result<String, String> {
    move |text| {
        let known = (names.contains(&text) || is_file(text)).then(|| text.to_owned());
        known.ok_or_else(|| format!("one of {}, or the path of a .toml file", names.join(", ")))
    }
}

/// A file that a user has brought.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        ensure!(path.metadata()?.is_file(), "it is not a plain file");
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {} MiB", MAX_FILE_BYTES >> 20);
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Passes the file's text to `parse`, and names the file in its errors.
fn read_text<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let text = String::from_utf8(read(path)?).context("it is not UTF-8 text, so save it as that");
    text.and_then(|text| parse(&text)).with_context(|| path.display().to_string())
}

/// Mistakes name their line.
fn parse_toml<T: DeserializeOwned>(source: &str) -> Result<T> {
    toml::from_str(source).map_err(|error| {
        let before = source.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        anyhow::anyhow!("line {line}: {}", error.message())
    })
}
