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
};

const MAX_MATCHES: usize = 10_000;
/// What programs call a file that they will rename once it is whole.
const UNFINISHED: [&str; 4] = ["tmp", "temp", "part", "partial"];

pub struct Checkpoints {
    run: RunDir,
    settings: Settings,
    pattern: glob::Pattern,
    /// Older files are another run's.
    since: SystemTime,
    listed: Vec<Checkpoint>,
    /// Each file as it was at the last look, with the job's step when it was first seen so.
    seen: HashMap<PathBuf, (External, u64)>,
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

        let mut problems = Vec::new();
        let earlier = std::mem::take(&mut self.seen);
        for file in found {
            let before = earlier.get(&file.path).filter(|(before, _)| *before == file);
            let step = before.map_or(step, |&(_, step)| step);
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
                problems.extend(self.consider(&file, step, logs).err().map(|it| format!("{it:#}")));
            }
            self.seen.insert(file.path.clone(), (file, step));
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
    pub fn newest_whole(&mut self) -> Result<Option<PathBuf>> {
        let home = self.run.home();
        self.listed.sort_by_key(|checkpoint| checkpoint.manifest.created);
        let whole = self.listed.iter().rev().filter(|checkpoint| checkpoint.verify(home).is_ok());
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
                    "its checkpoint {} is cut short or gone, and it has no other. Put it back, or \
                     resume again to start from the beginning",
                    last.display()
                );
            }
        };
        chosen.external_file(home).map(Some)
    }

    fn entries(&self) -> impl Iterator<Item = &External> {
        self.listed.iter().filter_map(|checkpoint| checkpoint.manifest.external.as_ref())
    }

    /// Lists the file if it is whole and the command's own.
    fn consider(&mut self, file: &External, step: u64, logs: &FileSet) -> Result<()> {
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
            && rivals(&self.run, file.modified.into()).iter().any(is_theirs_too)
        {
            bail!(
                "some of {} are not listed, since another job may have saved them. Give each job \
                 its own folder",
                self.pattern
            );
        }
        let step = step_in(path, self.pattern.as_str()).unwrap_or(step);
        let draft = Draft {
            step,
            settings: self.settings.values().clone(),
            contents: Contents::of(&self.settings, None),
            score: None,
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

/// The step that a checkpoint's name gives, in the part of it that `pattern` leaves open.
fn step_in(path: &Path, pattern: &str) -> Option<u64> {
    let text = path.to_str()?;
    let fixed = pattern.find(['*', '?', '['])?;
    let fixed_end = pattern.len() - pattern.rfind(['*', '?', ']'])? - 1;
    let name_start = text.rfind('/')? + 1;
    let name = text[name_start..].to_lowercase();
    let number = |digits: &str| digits.parse().ok();
    let is_digit = |c: char| c.is_ascii_digit();
    if let Some((before, after)) = name.rsplit_once("step").or_else(|| name.rsplit_once("iter")) {
        let after = after.trim_start_matches(['s', '=', '_', '-']);
        let before = before.trim_end_matches(['_', '-']);
        let following = after.split(|c| !is_digit(c)).next().and_then(number);
        return following.or_else(|| before.rsplit(|c| !is_digit(c)).next().and_then(number));
    }
    let open = text.get(fixed.max(name_start)..text.len().checked_sub(fixed_end)?)?;
    let open =
        open.rsplit_once('.').filter(|(_, it)| !it.starts_with(is_digit)).map_or(open, |it| it.0);
    let last = open.rsplit(['-', '_']).next().filter(|_| !name.contains("epoch"))?;
    number(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_step_unless_it_gives_something_else() {
        for (name, pattern, expected) in [
            ("epoch=2-step=300.ckpt", "*.ckpt", Some(300)),
            ("rl_model_1000_steps.zip", "*.zip", Some(1000)),
            ("checkpoint-500", "checkpoint-*", Some(500)),
            ("model_000250.pt", "*", Some(250)),
            ("ckpt40.pt", "ckpt*.pt", Some(40)),
            ("resnet50.pt", "*.pt", None),
            ("epoch_3.pt", "*.pt", None),
            ("best_0.93.pt", "*.pt", None),
            ("seed_3.pt", "seed_3.pt", None),
        ] {
            let path = Path::new("/runs/7").join(name);
            assert_eq!(step_in(&path, &format!("/runs/7/{pattern}")), expected, "{name}");
        }
    }
}
