//! What a job needs and nobody else may see. It is kept in the home's `secrets` folder, so that a
//! run directory and its checkpoints are safe to share.

use std::{cell::Cell, ffi::OsString, path::PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    Home, RunFile,
    files::{self, Durability},
    settings::{GUARD_COMMAND, Shared, Stored, parsers::is_unset},
};

/// Stands for a secret in a command line.
pub const HIDDEN: &str = "<hidden>";
/// How the names of options and variables that hold a secret end.
const SECRET_NAMES: [&str; 8] =
    ["apikey", "accesskey", "secretkey", "wandbkey", "token", "secret", "password", "webhook"];

#[derive(Default, Serialize, Deserialize)]
pub struct Secrets {
    /// The environment of the command that queued the job.
    pub variables: Vec<(OsString, OsString)>,
    /// It often holds a webhook's address.
    guard_command: Option<String>,
    /// Whole, where `run.toml` hides a part of it.
    command: Vec<String>,
}

impl Secrets {
    pub fn new(file: &RunFile<impl AsRef<Shared>>, variables: Vec<(OsString, OsString)>) -> Self {
        let guard_command = file.settings.as_ref().guards.command.clone();
        Self { variables, guard_command, command: file.command.clone() }
    }

    /// Named for the instant at which the job was made, which is its own and outlasts a renaming.
    pub fn path<S>(home: &Home, file: &RunFile<S>) -> PathBuf {
        home.secrets_dir().join(format!("{}.json", file.created.timestamp_micros()))
    }

    /// `None` for a job that is done, or came from another home.
    pub fn read<S>(home: &Home, file: &RunFile<S>) -> Option<Self> {
        files::read_json(&Self::path(home, file)).ok()?
    }

    pub fn write<S>(&self, home: &Home, file: &RunFile<S>) -> Result<()> {
        files::create_private_dir(&home.secrets_dir())?;
        files::write_json(&Self::path(home, file), self, Durability::Synced)
    }

    /// Puts back what [`RunFile::write`] left out, unless `run.toml` was edited there since.
    pub(crate) fn restore(self, file: &mut RunFile<Stored>) {
        if let Some(command) = self.guard_command.filter(|_| !has_guard_command(file)) {
            file.settings.settings.insert(GUARD_COMMAND.to_owned(), command);
        }
        if hide_secrets(&self.command) == file.command {
            file.command = self.command;
        }
    }
}

/// Whether a stored `run.toml` holds any.
pub fn has_secrets(file: &RunFile<Stored>) -> bool {
    has_guard_command(file) || hide_secrets(&file.command) != file.command
}

fn has_guard_command(file: &RunFile<Stored>) -> bool {
    file.settings.settings.get(GUARD_COMMAND).is_some_and(|text| !is_unset(text))
}

/// The command line without the values of options such as `--api-key`, of variables such as
/// `HF_TOKEN`, and of passwords in addresses. It also looks into a shell's script.
pub fn hide_secrets(command: &[String]) -> Vec<String> {
    let follows_secret_option = Cell::new(false);
    let hide = |piece: &str| {
        let word = piece.trim_end();
        if word.is_empty() {
            return piece.to_owned();
        }
        let is_value = follows_secret_option.get() && !word.starts_with("--");
        follows_secret_option
            .set(word.starts_with("--") && !word.contains('=') && names_secret(word));
        let shown = if is_value { HIDDEN.to_owned() } else { hide_within(word) };
        shown + &piece[word.len()..]
    };
    let hide_argument = |argument: &String| match argument.split_once('=') {
        // A value of its own is hidden whole, whatever spaces it holds.
        _ if follows_secret_option.get() && !argument.starts_with("--") => {
            hide(&argument.replace(char::is_whitespace, "_"))
        }
        Some((name, _)) if name.starts_with("--") && names_secret(name) => hide_within(argument),
        _ => argument.split_inclusive(char::is_whitespace).map(hide).collect(),
    };
    command.iter().map(hide_argument).collect()
}

fn hide_within(word: &str) -> String {
    if let Some((name, _)) = word.split_once('=').filter(|(name, _)| names_secret(name)) {
        return format!("{name}={HIDDEN}");
    }
    let login = word.split_once("://").and_then(|(scheme, rest)| {
        let (login, place) = rest.split_once('@').filter(|(login, _)| !login.contains('/'))?;
        (login.contains(':') || scheme.ends_with("https"))
            .then(|| format!("{scheme}://{HIDDEN}@{place}"))
    });
    login.unwrap_or_else(|| word.to_owned())
}

fn names_secret(name: &str) -> bool {
    let letters = name.replace(['-', '_', '.'], "").to_ascii_lowercase();
    SECRET_NAMES.iter().any(|ending| letters.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_values_of_secret_names_are_hidden() {
        for (given, shown) in [
            ("train --api-key=k1 --lr 3", "train --api-key=<hidden> --lr 3"),
            ("train --hub_token k1 --max-tokens 9", "train --hub_token <hidden> --max-tokens 9"),
            ("train --use-auth-token --seed 1", "train --use-auth-token --seed 1"),
            ("env WANDB_API_KEY=k1 train", "env WANDB_API_KEY=<hidden> train"),
            ("train --db=pg://me:k1@box/runs", "train --db=pg://<hidden>@box/runs"),
            ("git clone https://k1@host/x", "git clone https://<hidden>@host/x"),
        ] {
            let arguments = |line: &str| Vec::from_iter(line.split(' ').map(String::from));
            assert_eq!(hide_secrets(&arguments(given)), arguments(shown));
            assert_eq!(hide_secrets(&[given.to_owned()]), [shown], "as a shell's script");
            assert_eq!(hide_secrets(&arguments(shown)), arguments(shown));
        }
        let spaced = ["--password", "two words", "--token=two words"].map(String::from);
        assert_eq!(hide_secrets(&spaced), ["--password", "<hidden>", "--token=<hidden>"]);
    }
}
