//! Which event files and tables are a command's own. Two jobs in one folder never share one.

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use towerctl_curves::sources::{FileSet, is_event_file, is_known_table};
use towerctl_kinds::{ExecTask, Logdir};
use towerctl_run::RunDir;

use super::{
    family::{Family, Stranger},
    rivals::{Places, rivals},
    search,
};
use crate::process::host_name;

const MAX_FILES: usize = 1000;

pub struct Logs {
    run: RunDir,
    places: Places,
    logdir: Logdir,
    since: SystemTime,
    /// The files that were found to be another's, or nobody's for sure.
    rejected: HashSet<PathBuf>,
}

enum Owner {
    Ours { rank: u32 },
    Another,
    Unknown,
}

impl Logs {
    pub fn new(run: &RunDir, places: Places, task: &ExecTask, since: SystemTime) -> Self {
        let logdir = task.logdir.clone();
        Self { run: run.clone(), places, logdir, since, rejected: HashSet::new() }
    }

    /// Adds the logs that the command holds open, wherever they are. tensorboardX does that.
    pub fn take_open(&self, family: &Family, set: &mut FileSet) {
        let logdir = self.places.logdir();
        let mut open: Vec<_> = family.open.iter().collect();
        open.sort();
        for (path, &rank) in open {
            let is_in_place = match &self.logdir {
                Logdir::Auto => true,
                _ => logdir.as_ref().is_some_and(|logdir| path.starts_with(logdir)),
            };
            if is_in_place && self.is_log(&name_of(path)) && !self.is_towerctls(path) {
                add(set, path, rank);
            }
        }
    }

    /// Adds the new logs in its folders. Returns a sentence for each that may or may not be its own.
    pub fn search(&mut self, family: &mut Family, set: &mut FileSet) -> Vec<String> {
        if self.logdir == Logdir::None {
            return Vec::new();
        }
        let mut roots = self.places.roots();
        roots.extend(self.run.path().canonicalize());
        let runs = self.run.home().runs_dir();
        let mut found = search::new_files(&roots, &runs, self.since, |name| self.is_log(name));
        found.retain(|(path, _)| {
            !self.rejected.contains(path)
                && !self.is_towerctls(path)
                && set.paths().all(|it| it != path)
        });
        if !found.is_empty() {
            // The process that wrote one may be newer than the last look.
            family.look();
        }
        // Event files first, since they vouch for the tables beside them.
        found.sort_by_key(|(path, _)| !is_event_file(&name_of(path)));
        let mut doubts = Vec::new();
        for (path, modified) in found {
            match self.owner(&path, modified, family, set) {
                Owner::Ours { rank } => add(set, &path, rank),
                Owner::Another => drop(self.rejected.insert(path)),
                Owner::Unknown => {
                    doubts.push(format!(
                        "{} is not read, since another program in that folder may have written it. \
                         Give each its own folder, and name that in its command or with --set logdir=PATH",
                        path.display()
                    ));
                    self.rejected.insert(path);
                }
            }
        }
        doubts
    }

    fn is_log(&self, name: &str) -> bool {
        let is_table = [".csv", ".jsonl"].iter().any(|ending| name.ends_with(ending));
        // A monitor counts its steps from 0 at each launch.
        let is_known = is_known_table(name) && !name.ends_with("monitor.csv");
        is_event_file(name) || is_known || (is_table && matches!(self.logdir, Logdir::At(_)))
    }

    fn is_in_run_dir(&self, path: &Path) -> bool {
        self.run.path().canonicalize().is_ok_and(|folder| path.starts_with(folder))
    }

    /// The job's own metrics, events and mirror.
    fn is_towerctls(&self, path: &Path) -> bool {
        let name = name_of(path);
        name.ends_with(".towerctl") || (name.ends_with(".jsonl") && self.is_in_run_dir(path))
    }

    fn owner(&self, path: &Path, modified: SystemTime, family: &Family, set: &FileSet) -> Owner {
        let name = name_of(path);
        let host = host_name();
        let is_named_by_user = matches!(self.logdir, Logdir::At(_));
        if let Some(&rank) = family.open.get(path) {
            return Owner::Ours { rank };
        } else if let Some(pid) = pid_in(&name, &host) {
            let rank = family.rank_of(pid).or(self.is_in_run_dir(path).then_some(0));
            return rank.map_or(Owner::Another, |rank| Owner::Ours { rank });
        } else if self.is_in_run_dir(path) {
            return Owner::Ours { rank: 0 };
        }
        let is_users =
            path.metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw());
        let is_from_here = is_users && (!is_event_file(&name) || name.contains(&host));
        let stranger = family.stranger_to(path, &self.places.directory);
        if stranger == Stranger::Writes || !(is_from_here || is_named_by_user) {
            return Owner::Another;
        }
        let rivals = rivals(&self.run, modified);
        let is_contested =
            stranger == Stranger::Alike || rivals.iter().any(|it| it.may_log_to(path));
        let is_beside_ours =
            !is_event_file(&name) && set.paths().any(|it| it.parent() == path.parent());
        match (self.places.names_folder_of(path), rivals.iter().any(|it| it.names_folder_of(path)))
        {
            (false, true) => Owner::Another,
            (true, false) => Owner::Ours { rank: 0 },
            _ if is_contested && !is_beside_ours => Owner::Unknown,
            _ => Owner::Ours { rank: 0 },
        }
    }
}

fn add(set: &mut FileSet, path: &Path, rank: u32) {
    if set.paths().count() < MAX_FILES && set.paths().all(|known| known != path) {
        // It may be gone again, or not what its name says.
        set.add_found(path, rank).ok();
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// PyTorch and TensorFlow call a file `events.out.tfevents.TIME.HOST.PID.NUMBER`.
fn pid_in(name: &str, host: &str) -> Option<i32> {
    let (_, after_time) = name.split_once("tfevents.")?.1.split_once('.')?;
    let (pid, number) = after_time.strip_prefix(host)?.strip_prefix('.')?.split_once('.')?;
    pid.parse().ok().filter(|_| number.starts_with(|c: char| c.is_ascii_digit()))
}
