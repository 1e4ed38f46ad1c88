//! Where a command may write, and which other jobs of the home may write there too.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use towerctl_kinds::{ExecTask, RunFile, Task};
use towerctl_run::RunDir;

use crate::protocol::Caller;

/// A running job's status is at most this old.
const HEARTBEAT: Duration = Duration::from_secs(40);

#[derive(Clone)]
pub struct Places {
    pub directory: PathBuf,
    /// The words of its command that may name a folder.
    named: Vec<PathBuf>,
    logdir: Option<PathBuf>,
    pub checkpoints: Option<glob::Pattern>,
}

impl Places {
    pub fn new(directory: PathBuf, command: &[String], task: &ExecTask) -> Self {
        let words = command.iter().skip(1).flat_map(|argument| argument.split([' ', '=']));
        let paths = words.filter(|word| !word.is_empty() && *word != "/");
        Self {
            named: paths.map(|word| directory.join(word)).collect(),
            logdir: task.logdir_from(&directory),
            checkpoints: task.checkpoints_from(&directory),
            directory,
        }
    }

    /// Without links, as /proc names files. `None` until it exists.
    pub fn logdir(&self) -> Option<PathBuf> {
        self.logdir.as_ref()?.canonicalize().ok()
    }

    /// The folders that its logs are looked for in.
    pub fn roots(&self) -> Vec<PathBuf> {
        if self.logdir.is_some() {
            return Vec::from_iter(self.logdir());
        }
        let all = [&self.directory].into_iter().chain(&self.named);
        all.filter_map(|path| path.canonicalize().ok()).filter(|path| path.is_dir()).collect()
    }

    /// Whether `file` lies in its logdir, or in a folder of its own that its command names.
    pub fn names_folder_of(&self, file: &Path) -> bool {
        let is_own = |root: &PathBuf| self.logdir.is_some() || !self.directory.starts_with(root);
        self.roots().iter().any(|root| is_own(root) && file.starts_with(root))
    }

    pub fn may_log_to(&self, file: &Path) -> bool {
        self.roots().iter().any(|root| file.starts_with(root))
    }
}

/// The places of the other commands that were running at `time` or since.
pub fn rivals(run: &RunDir, time: SystemTime) -> Vec<Places> {
    let home = run.home();
    let folders = home.runs_dir().read_dir().into_iter().flatten().flatten();
    let others =
        folders.filter_map(|folder| Some(home.run(&folder.file_name().to_str()?.parse().ok()?)));
    let places = |other: RunDir| {
        let modified = |path: PathBuf| path.metadata().and_then(|file| file.modified()).ok();
        let is_heard = || Some(modified(other.path().join("status.json"))? + HEARTBEAT >= time);
        let was_running = modified(other.exit_path()).map(|end| end >= time).or_else(is_heard)?;
        let file = RunFile::read(was_running.then_some(&other)?).ok()?;
        let Task::Exec(task) = &file.settings.task else { return None };
        let directory = Caller::read_as_stored(&other).ok()??.directory();
        Some(Places::new(directory, &file.command, task))
    };
    others.filter(|other| other.job() != run.job()).filter_map(places).collect()
}
