//! The kinds that the trainer has no part in: a user's own program, and an import.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use towerctl_run::{
    Home,
    settings::{KeyGroup, Read, Reader, parsers::*},
};

use crate::{
    DataUse, Footprint, Needs, Task,
    inputs::Reads,
    kind::{Spec, Workload},
};

const CHECKPOINT: &str = "{checkpoint}";
const SIGNALS: [(&str, Signal); 6] = [
    ("TERM", Signal::TERM),
    ("INT", Signal::INT),
    ("HUP", Signal::HUP),
    ("QUIT", Signal::QUIT),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
];

pub(crate) const EXEC: Spec = Spec {
    summary: "supervise any command",
    fields: ExecTask::fields,
    omitted: &[],
    shared: &[&["device", "gpu.memory", "guard.stall"]],
    common: &["gpu.count", "checkpoints", "resume.args"],
    adjustable: &[],
    length: None,
    subject: None,
    trains: None,
    read: |reader| ExecTask::read(reader).map(Task::Exec),
};

pub(crate) const IMPORT: Spec = Spec {
    summary: "weights or a log brought from elsewhere",
    fields: Vec::new,
    shared: &[],
    read: |_| Ok(Task::Import),
    ..EXEC
};

towerctl_run::settings! {
    pub struct ExecTask {
        pub curves: CurveSettings;
        /// The folder of the program's event files or CSV. auto looks for them, and none reads none.
        pub logdir: Logdir = "auto", logdir;
        /// The program's own checkpoints, as in ckpt/*.pt, or none.
        pub checkpoints: Option<String> = "none", optional(wildcards);
        /// Added to the command when it starts again and has a checkpoint, as in
        /// --resume {checkpoint}, or none.
        pub resume_arguments as "resume.args": Option<Vec<String>> = "none", optional(arguments);
        /// How many cards it waits for. Unless gpu.memory is set, it gets each to itself. auto is
        /// one if gpu.memory is set, and else none.
        pub gpu_count as "gpu.count": Option<usize> = "auto", optional(whole(0..=64));
        /// The signal that asks the program to save and end: TERM, INT (as Ctrl-C does), HUP,
        /// QUIT, USR1 or USR2.
        pub stop_signal as "stop.signal": Signal = "TERM", signal;
        /// How long the program then has before it is killed.
        pub stop_grace as "stop.grace": Duration = "30s", duration;
    } check check_rules;

    pub struct CurveSettings {
        /// The metric that stands for the job in listings, or auto.
        pub headline: Option<String> = "auto", optional(verbatim);
        /// A regular expression for printed lines, or none. Its group (?<step>...) is the step, and
        /// each other named group is a curve.
        pub pattern: Option<String> = "none", optional(pattern);
    };
}

#[derive(Clone, Debug, PartialEq)]
pub enum Logdir {
    Auto,
    None,
    At(String),
}

impl ExecTask {
    /// `directory` is the one that the program runs in.
    pub fn logdir_from(&self, directory: &Path) -> Option<PathBuf> {
        let Logdir::At(path) = &self.logdir else { return None };
        let (base, rest) = anchor(path, directory);
        Some(base.join(rest))
    }

    /// `checkpoints`, made absolute.
    pub fn checkpoints_from(&self, directory: &Path) -> Option<glob::Pattern> {
        let (base, rest) = anchor(self.checkpoints.as_ref()?, directory);
        let base = glob::Pattern::escape(base.to_str()?);
        let whole: PathBuf = Path::new(&base).join(rest).components().collect();
        glob::Pattern::new(whole.to_str()?).ok()
    }

    /// `command` with `resume.args`, which get `checkpoint` as one argument whatever its name holds.
    pub fn resuming(&self, command: &[String], checkpoint: &str) -> Vec<String> {
        let arguments = self.resume_arguments.iter().flatten();
        let arguments: Vec<_> = arguments.map(|it| it.replace(CHECKPOINT, checkpoint)).collect();
        match command {
            // A script that does not ask for its arguments would never see them.
            [shell, flag, script]
                if shell.ends_with("sh") && flag == "-c" && !script.contains("$@") =>
            {
                let added = format!("{} \"$@\"", script.trim_end());
                [vec![shell.clone(), flag.clone(), added, shell.clone()], arguments].concat()
            }
            [shell, flag, _] if shell.ends_with("sh") && flag == "-c" => {
                [command, std::slice::from_ref(shell), &arguments].concat()
            }
            _ => [command, &arguments].concat(),
        }
    }

    /// Refuses a shell script in which added arguments could reach another program.
    pub fn check_resumable(&self, command: &[String]) -> Result<()> {
        if let ([shell, flag, script], Some(_)) = (command, &self.resume_arguments) {
            ensure!(
                flag != "-c"
                    || !shell.ends_with("sh")
                    || script.contains("$@")
                    || !script.trim_end().contains(['|', ';', '\n']),
                "this shell script has several commands, so put \"$@\" where resume.args belong"
            );
        }
        Ok(())
    }

    fn check_rules(&self, reader: &Reader) -> Read<()> {
        let is_complete = self.resume_arguments.is_none() || self.checkpoints.is_some();
        reader.require(is_complete, "resume.args", "also set checkpoints, as in ckpt/*.pt")?;
        let of_slurm = reader
            .entry("slurm.gpus")
            .and_then(|it| it.text.rsplit(':').next()?.parse::<usize>().ok());
        let agrees =
            self.gpu_count.zip(of_slurm).is_none_or(|(ours, theirs)| ours == theirs || theirs == 0);
        reader.require(agrees, "gpu.count", "slurm.gpus asks for another number")
    }
}

fn anchor<'a>(path: &'a str, directory: &Path) -> (PathBuf, &'a str) {
    dirs::home_dir().zip(path.strip_prefix("~/")).unwrap_or((directory.to_owned(), path))
}

fn logdir(text: &str) -> Result<Logdir, String> {
    Ok(match text {
        "auto" | "" => Logdir::Auto,
        "none" => Logdir::None,
        path => Logdir::At(path.to_owned()),
    })
}

fn wildcards(text: &str) -> Result<String, String> {
    let checked = glob::Pattern::new(text).map(|_| text.to_owned());
    checked.map_err(|error| format!("a pattern such as ckpt/*.pt ({})", error.msg))
}

fn arguments(text: &str) -> Result<Vec<String>, String> {
    let words = shlex::split(text).ok_or("arguments with matching quotes")?;
    let is_mistyped = |word: &String| word.contains('{') && !word.contains(CHECKPOINT);
    match words.iter().any(is_mistyped) {
        true => Err(format!("arguments in which {CHECKPOINT} stands for the file")),
        false => Ok(words),
    }
}

fn pattern(text: &str) -> Result<String, String> {
    let cause =
        |error: regex::Error| error.to_string().lines().last().unwrap_or_default().to_owned();
    let regex = regex::Regex::new(text)
        .map_err(|error| format!("a regular expression ({})", cause(error)))?;
    match regex.capture_names().flatten().any(|name| !["step", "rank"].contains(&name)) {
        true => Ok(text.to_owned()),
        false => Err(r"a named group for each curve, as in loss is (?<loss>\S+)".to_owned()),
    }
}

/// towerctl knows nothing of what such a job needs.
pub(crate) struct External;

impl Workload for External {
    fn needs(&self) -> Needs<'_> {
        Needs {
            gpu: false,
            rate: None,
            checkpoints: Reads::Nothing,
            game: None,
            env: None,
            data: DataUse::None,
            problem_file: None,
        }
    }

    fn check(&self, _: &Home) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        Ok(None)
    }
}

/// As `kill` takes it: `INT`, `SIGINT`, `int` or `2`.
fn signal(text: &str) -> Result<Signal, String> {
    let name = text.to_ascii_uppercase();
    let name = name.trim_start_matches("SIG");
    let found = SIGNALS
        .iter()
        .find(|(known, signal)| *known == name || signal.as_raw().to_string() == name);
    found
        .map(|&(_, signal)| signal)
        .ok_or_else(|| format!("one of {}", SIGNALS.map(|(name, _)| name).join(", ")))
}
