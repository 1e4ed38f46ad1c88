//! Listing the checkpoints that a command saves, and choosing the one that it resumes from.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Result, bail};
use towerctl_curves::sources::{FileSet, Reading};
use towerctl_kinds::{Checkpoint, Contents, RunFile, Settings};
use towerctl_run::{
    Event, EventKind, Inputs, RunDir,
    checkpoint::{Draft, External},
};

use super::{
    family::Family,
    rivals::{Places, rivals},
    step_in_name::step_in,
};

const MAX_MATCHES: usize = 10_000;
/// What programs call a file that they will rename once it is whole.
const UNFINISHED: [&str; 4] = ["tmp", "temp", "part", "partial"];
/// What programs save beside the file that they resume from.
const COMPANIONS: [&str; 6] = ["optim", "sched", "scaler", "rng", "replay_buffer", "vecnormalize"];

/// A file as it was at the last look, and what held when it was first seen so.
#[derive(Clone)]
struct Sighting {
    file: External,
    step: u64,
    /// [`Neighbours::bytes`] at the look before.
    neighbours_bytes: u64,
}

/// The other scripts that run in the job's folder, and so may save to the same place.
#[derive(Default)]
struct Neighbours {
    by_pid: HashMap<i32, u64>,
    /// All that they have been seen to write, anywhere.
    bytes: u64,
}

/// What a command starts again from.
pub struct Resumption {
    pub path: PathBuf,
    /// If its name says in so many words that this is a step.
    pub step: Option<u64>,
}

pub struct Checkpoints {
    run: RunDir,
    settings: Settings,
    pattern: glob::Pattern,
    /// Older files are another run's.
    since: SystemTime,
    listed: Vec<Checkpoint>,
    directory: PathBuf,
    neighbours: Neighbours,
    seen: HashMap<PathBuf, Sighting>,
    /// Those that the command was seen to write.
    written: HashSet<PathBuf>,
    /// Those of `seen` that are not listed and need no second look.
    rejected: HashSet<PathBuf>,
}

impl Checkpoints {
    /// `None` for a job without the setting.
    pub fn new(
        run: &RunDir,
        file: &RunFile,
        places: &Places,
        since: SystemTime,
    ) -> Result<Option<Self>> {
        let Some(pattern) = places.checkpoints.clone() else { return Ok(None) };
        Checkpoint::sweep_unfinished(run)?;
        let open = |reference| Checkpoint::open(run.home(), &reference).ok();
        Ok(Some(Self {
            run: run.clone(),
            settings: file.settings.clone(),
            pattern,
            since,
            listed: Checkpoint::list(run)?.into_iter().filter_map(open).collect(),
            directory: places.directory.clone(),
            neighbours: Neighbours::default(),
            seen: HashMap::new(),
            written: HashSet::new(),
            rejected: HashSet::new(),
        }))
    }

    /// Brings the job's entries in line with the files. Returns what went wrong, as sentences.
    pub fn look(
        &mut self,
        reading: Reading,
        step: u64,
        family: &Family,
        logs: &FileSet,
    ) -> Vec<String> {
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        let matches =
            glob::glob_with(self.pattern.as_str(), options).into_iter().flatten().flatten();
        let is_final_name = |path: &PathBuf| {
            path.to_str().is_some()
                && path.extension().is_none_or(|it| !UNFINISHED.iter().any(|word| it == *word))
        };
        let found =
            matches.filter(is_final_name).take(MAX_MATCHES).filter_map(|it| External::of(&it).ok());
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|file| file.modified);

        let neighbours_bytes = self.neighbours.bytes;
        self.neighbours.update(family.writes_of_alike(&self.directory));
        let mut problems = Vec::new();
        let earlier = std::mem::take(&mut self.seen);
        for file in found {
            let before = earlier.get(&file.path).filter(|before| before.file == file);
            let sighting = before.cloned().unwrap_or_else(|| Sighting {
                file: file.clone(),
                step,
                neighbours_bytes,
            });
            if before.is_none() {
                self.rejected.remove(&file.path);
            }
            let is_new =
                !self.rejected.contains(&file.path) && self.entries().all(|it| *it != file);
            let real = is_new.then(|| file.path.canonicalize().ok()).flatten();
            let is_open =
                real.is_some_and(|real| family.open.keys().any(|it| it.starts_with(&real)));
            self.written.extend(is_open.then(|| file.path.clone()));
            if is_new && (reading == Reading::Final || (before.is_some() && !is_open)) {
                self.rejected.insert(file.path.clone());
                problems.extend(self.consider(&sighting, logs).err().map(|it| format!("{it:#}")));
                self.written.remove(&file.path);
            }
            self.seen.insert(file.path, sighting);
        }
        // The last one stays, to show at the next start that there was something to resume from.
        if self.entries().any(|file| self.seen.contains_key(&file.path)) {
            let gone: Vec<_> =
                self.entries().filter(|it| !self.seen.contains_key(&it.path)).cloned().collect();
            self.unlist(|file| gone.contains(file));
        }
        problems
    }

    /// Refuses to let a job that had checkpoints start from nothing, and perhaps overwrite its work.
    pub fn newest_whole(&mut self) -> Result<Option<Resumption>> {
        let home = self.run.home();
        self.listed.sort_by_key(|checkpoint| checkpoint.manifest.created);
        let is_companion = |checkpoint: &&Checkpoint| {
            let name = checkpoint.manifest.external.as_ref().and_then(|file| file.path.file_name());
            COMPANIONS.iter().any(|word| name.is_some_and(|it| it.to_string_lossy().contains(word)))
        };
        let has_others = !self.listed.iter().all(|it| is_companion(&it));
        let whole = self
            .listed
            .iter()
            .rev()
            .filter(|it| !(has_others && is_companion(it)))
            .filter(|checkpoint| checkpoint.verify(home).is_ok());
        let whole: Vec<_> = whole.take(2).collect();
        let chosen = match whole[..] {
            [newest, before]
                if let (Some(newest), Some(earlier)) =
                    (&newest.manifest.external, &before.manifest.external)
                    && newest.looks_cut_beside(earlier) =>
            {
                before
            }
            [newest, ..] => newest,
            [] => {
                let Some(last) = self.entries().last().map(|file| file.path.clone()) else {
                    return Ok(None);
                };
                self.unlist(|_| true);
                bail!(
                    "its checkpoint {} is cut short, overwritten or gone, and it has no other. Put it back, or \
                     resume again to start from the beginning",
                    last.display()
                );
            }
        };
        let path = chosen.external_file(home)?;
        let names_step =
            path.file_name().is_some_and(|name| name.to_string_lossy().contains("step"));
        Ok(Some(Resumption { step: names_step.then_some(chosen.manifest.step), path }))
    }

    /// For a job that has none, why.
    pub fn absence(&self) -> Option<String> {
        self.listed.is_empty().then(|| format!("no checkpoint of its own matches {}", self.pattern))
    }

    fn entries(&self) -> impl Iterator<Item = &External> {
        self.listed.iter().filter_map(|checkpoint| checkpoint.manifest.external.as_ref())
    }

    /// Lists the file if it is whole and the command's own.
    fn consider(&mut self, sighting: &Sighting, logs: &FileSet) -> Result<()> {
        let file = &sighting.file;
        let path = &file.path;
        let was_listed = self.entries().any(|known| known.path == *path);
        if !(was_listed || SystemTime::from(file.modified) >= self.since) || !file.is_whole() {
            return Ok(());
        }
        let real = path.canonicalize()?;
        // As Lightning's are, in `version_3/checkpoints`.
        let is_beside_logs = logs.paths().filter_map(Path::parent).any(|folder| {
            real.starts_with(folder)
                && !self.pattern.as_str().starts_with(&*folder.to_string_lossy())
        });
        let is_theirs_too =
            |rival: &Places| rival.checkpoints.as_ref().is_some_and(|it| it.matches_path(path));
        if !is_beside_logs
            && !self.written.contains(path)
            && (self.neighbours.bytes - sighting.neighbours_bytes >= file.bytes
                || rivals(&self.run, file.modified.into()).iter().any(is_theirs_too))
        {
            bail!(
                "some of {} are not listed, since another program may have saved them. Give each \
                 its own folder",
                self.pattern
            );
        }
        let step = step_in(path, self.pattern.as_str()).unwrap_or(sighting.step);
        let draft = Draft {
            step,
            settings: self.settings.values().clone(),
            contents: Contents::of(&self.settings, None),
            score: None,
            evaluation: None,
            parents: Inputs::new(),
            files: BTreeMap::new(),
        };
        let checkpoint = draft.commit_with(&self.run, Some(file.clone()))?;
        self.unlist(|known| known.path == *path);
        self.listed.push(checkpoint);
        self.run.record(&Event::new(
            EventKind::Checkpoint,
            step,
            format!("saved {}", path.display()),
        ))
    }

    /// Removes entries, and never a file of the program's. One with a copy stays.
    fn unlist(&mut self, is_meant: impl Fn(&External) -> bool) {
        let home = self.run.home();
        self.listed.retain(|checkpoint| {
            !checkpoint.manifest.external.as_ref().is_some_and(&is_meant)
                || checkpoint.has_copy(home)
                || Checkpoint::remove(home, &checkpoint.reference()).is_err()
        });
    }
}

impl Neighbours {
    fn update(&mut self, now: HashMap<i32, u64>) {
        let added = now
            .iter()
            .map(|(pid, bytes)| bytes.saturating_sub(*self.by_pid.get(pid).unwrap_or(&0)));
        self.bytes += added.sum::<u64>();
        self.by_pid = now;
    }
}
