//! A command's processes, as far as they tell whose a file is.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use procfs::process::{FDPermissions, FDTarget, Process, all_processes};

use crate::process::{Identity, ProcessTable};

/// A process that has ended is remembered until its files must have been found. After that its
/// pid may be another job's.
const MEMORY: Duration = Duration::from_secs(120);

/// The processes of a job with the setting `checkpoints` have it in this variable.
pub const CHECKPOINTS_VARIABLE: &str = "TOWERCTL_CHECKPOINTS";

pub struct Family {
    keeper: Identity,
    launch: String,
    /// By pid: the rank, and when it was last seen.
    members: HashMap<i32, (u32, Instant)>,
    programs: HashSet<PathBuf>,
    /// The files that were open for writing at the last look, each with its writer's rank.
    pub open: HashMap<PathBuf, u32>,
}

/// What the user's other processes have to do with a file.
#[derive(PartialEq)]
pub enum Stranger {
    None,
    /// One runs a script in the same folder, with the same interpreter.
    Alike,
    Writes,
}

impl Family {
    pub fn new(launch: &str) -> Result<Self> {
        Ok(Self {
            keeper: Identity::of(std::process::id()).context("cannot read /proc")?,
            launch: launch.to_owned(),
            members: HashMap::new(),
            programs: HashSet::new(),
            open: HashMap::new(),
        })
    }

    pub fn look(&mut self) {
        self.members.retain(|_, (_, seen)| seen.elapsed() < MEMORY);
        self.open.clear();
        for stat in ProcessTable::read().descendants(self.keeper, &self.launch) {
            let Ok(process) = Process::new(stat.pid) else { continue };
            // One that is ending has no variables any more.
            let known = self.rank_of(stat.pid);
            let rank = rank_of(&process).or(known).unwrap_or(0);
            self.members.insert(stat.pid, (rank, Instant::now()));
            self.programs.extend(process.exe());
            for path in written_by(&process) {
                self.open.entry(path).or_insert(rank);
            }
        }
    }

    /// `None` for a process that is not the command's.
    pub fn rank_of(&self, pid: i32) -> Option<u32> {
        Some(self.members.get(&pid)?.0)
    }

    pub fn stranger_to(&self, file: &Path, directory: &Path) -> Stranger {
        let mut found = Stranger::None;
        let processes = all_processes().into_iter().flatten().flatten();
        for process in processes.filter(|process| self.rank_of(process.pid).is_none()) {
            if written_by(&process).any(|path| path == file) {
                return Stranger::Writes;
            }
            if self.is_alike(&process, directory) {
                found = Stranger::Alike;
            }
        }
        found
    }

    /// How many bytes each such script has written so far, by its pid. Left out are those of jobs
    /// that say where their checkpoints are.
    pub fn writes_of_alike(&self, directory: &Path) -> HashMap<i32, u64> {
        let processes = all_processes().into_iter().flatten().flatten();
        let alike =
            processes.filter(|it| self.rank_of(it.pid).is_none() && self.is_alike(it, directory));
        let unplaced = alike.filter(|it| {
            it.environ().is_ok_and(|it| !it.contains_key(OsStr::new(CHECKPOINTS_VARIABLE)))
        });
        unplaced.filter_map(|process| Some((process.pid, process.io().ok()?.wchar))).collect()
    }

    fn is_alike(&self, process: &Process, directory: &Path) -> bool {
        let is_script = |word: &String| {
            let path = directory.join(word);
            path.starts_with(directory) && path.is_file()
        };
        process.cwd().is_ok_and(|cwd| cwd == directory)
            && process.exe().is_ok_and(|program| self.programs.contains(&program))
            && process.cmdline().is_ok_and(|words| words.iter().skip(1).any(is_script))
    }
}

/// As torchrun, Accelerate and DeepSpeed give it.
fn rank_of(process: &Process) -> Option<u32> {
    process.environ().ok()?.get(OsStr::new("RANK"))?.to_str()?.parse().ok()
}

fn written_by(process: &Process) -> impl Iterator<Item = PathBuf> + use<> {
    let descriptors = process.fd().into_iter().flatten().flatten();
    descriptors.filter(|it| it.mode().contains(FDPermissions::WRITE)).filter_map(|it| {
        match it.target {
            FDTarget::Path(path) => Some(path),
            _ => None,
        }
    })
}
