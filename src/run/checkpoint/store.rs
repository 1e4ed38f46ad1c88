//! Committing, finding, verifying and removing checkpoint folders.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    CheckpointId, CheckpointRef, Digest, Evaluation, External, MANIFEST_FILE, Manifest,
    REPLAY_FILE, Score,
};
use crate::{
    Home, Inputs, RunDir,
    files::{self, Durability},
    settings::GUARD_COMMAND,
};

/// Folders with this prefix are half written or half removed, and no listing shows them.
const UNFINISHED: &str = ".unfinished-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint<C> {
    pub id: CheckpointId,
    pub manifest: Manifest<C>,
}

#[derive(Debug, thiserror::Error)]
#[error("it is damaged: {0}")]
struct Damage(String);

/// A checkpoint that is yet to be written.
pub struct Draft<C> {
    pub step: u64,
    pub settings: BTreeMap<String, String>,
    pub contents: C,
    pub score: Option<Score>,
    pub evaluation: Option<Evaluation>,
    pub parents: Inputs,
    /// Contents by file name.
    pub files: BTreeMap<&'static str, Vec<u8>>,
}

impl<C: Serialize + DeserializeOwned> Draft<C> {
    /// Syncs every file in a hidden folder, then renames it: the checkpoint is whole or absent.
    pub fn commit(self, run: &RunDir) -> Result<Checkpoint<C>> {
        self.commit_with(run, None)
    }

    /// With `external`, it is only an entry for what a program has saved elsewhere.
    pub fn commit_with(
        mut self,
        run: &RunDir,
        external: Option<External>,
    ) -> Result<Checkpoint<C>> {
        self.settings.remove(GUARD_COMMAND);
        let digests =
            self.files.iter().map(|(&name, content)| (name.to_owned(), Digest::of(content)));
        let manifest = Manifest {
            job: run.job().clone(),
            step: self.step,
            created: external.as_ref().map_or_else(chrono::Utc::now, |it| it.modified),
            contents: self.contents,
            score: self.score,
            evaluation: self.evaluation,
            parents: self.parents,
            settings: self.settings,
            files: digests.collect(),
            external,
        };
        let manifest_bytes = files::to_json(&manifest)?;
        let checkpoint = Checkpoint { id: CheckpointId::of(&manifest_bytes), manifest };

        let folder = run.checkpoints_dir();
        files::create_private_dir(&folder)?;
        let mut staging = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&folder)?;
        for (name, content) in self.files.into_iter().chain([(MANIFEST_FILE, manifest_bytes)]) {
            files::replace(&staging.path().join(name), &content, Durability::Synced)?;
        }
        fs::rename(staging.path(), checkpoint.path(run.home()))?;
        staging.disable_cleanup(true);
        File::open(&folder)?.sync_all()?;
        File::open(run.path())?.sync_all()?;
        Ok(checkpoint)
    }
}

impl<C: DeserializeOwned> Checkpoint<C> {
    /// Reads the manifest and checks it against the id. Other files are checked as they are read.
    pub fn open(home: &Home, reference: &CheckpointRef) -> Result<Self> {
        let open = || {
            let reference = reference.located(home);
            let bytes = fs::read(reference.path(home).join(MANIFEST_FILE))?;
            ensure!(
                CheckpointId::of(&bytes) == reference.id,
                Damage("its manifest has changed".into())
            );
            // The stored name is out of date in a run directory that was renamed or copied.
            let manifest = Manifest { job: reference.job, ..files::from_json(&bytes)? };
            Ok(Self { id: reference.id, manifest })
        };
        open().with_context(|| format!("cannot open checkpoint {reference}"))
    }

    /// The job's checkpoints by step, found from folder names alone.
    pub fn list(run: &RunDir) -> Result<Vec<CheckpointRef>> {
        let parse = |name: &str| {
            let (step, id) = name.split_once('-')?;
            Some(CheckpointRef {
                id: id.parse().ok()?,
                job: run.job().clone(),
                step: step.parse().ok()?,
            })
        };
        let names = folder_names(&run.checkpoints_dir())?;
        let mut references: Vec<_> = names.iter().filter_map(|name| parse(name)).collect();
        references.sort_by(|left, right| (left.step, &left.id).cmp(&(right.step, &right.id)));
        Ok(references)
    }

    pub fn reference(&self) -> CheckpointRef {
        let Manifest { job, step, .. } = &self.manifest;
        CheckpointRef { id: self.id.clone(), job: job.clone(), step: *step }
    }

    pub fn path(&self, home: &Home) -> PathBuf {
        self.reference().path(home)
    }

    /// One file's bytes, verified by hash.
    pub fn read(&self, home: &Home, name: &str) -> Result<Vec<u8>> {
        self.checked(name, || {
            let content = fs::read(self.path(home).join(name))?;
            Ok((Digest::of(&content), content))
        })
    }

    /// Holds no file in memory, as a replay buffer can be gigabytes.
    pub fn verify(&self, home: &Home) -> Result<()> {
        Self::open(home, &self.reference())?;
        if self.manifest.external.is_some() {
            let file = self.external_file(home).with_context(|| self.reference())?;
            let is_whole = External::of(&file)?.is_whole();
            ensure!(is_whole, Damage(format!("{} is cut short", file.display())));
        }
        for name in self.manifest.files.keys() {
            match self.verified_path(home, name) {
                Err(error) if name == REPLAY_FILE && is_missing(&error) => {}
                checked => drop(checked?),
            }
        }
        Ok(())
    }

    /// Where one file is, once its hash is verified.
    pub(super) fn verified_path(&self, home: &Home, name: &str) -> Result<PathBuf> {
        let path = self.path(home).join(name);
        self.checked(name, || Ok((Digest::of_file(&path)?, path)))
    }

    /// What `read` returns beside the digest of the file, if that is the manifest's.
    fn checked<T>(&self, name: &str, read: impl FnOnce() -> io::Result<(Digest, T)>) -> Result<T> {
        let check = || {
            let expected = self.manifest.files.get(name).context("it has no such file")?;
            let (found, content) = read()?;
            ensure!(
                found.bytes == expected.bytes,
                Damage(format!("{} bytes instead of {}", found.bytes, expected.bytes))
            );
            ensure!(found == *expected, Damage("its hash has changed".into()));
            Ok(content)
        };
        check().with_context(|| format!("cannot read {name} of checkpoint {}", self.reference()))
    }

    /// `None` once it has been [shed](Self::shed_replays).
    pub fn read_replay(&self, home: &Home) -> Result<Option<Vec<u8>>> {
        match self.read(home, REPLAY_FILE) {
            Err(error) if is_missing(&error) => Ok(None),
            read => read.map(Some),
        }
    }

    /// Deletes the replay buffers of all but the job's newest two checkpoints.
    pub fn shed_replays(run: &RunDir) -> Result<()> {
        for older in Self::list(run)?.iter().rev().skip(2) {
            // Most have none, and one that stays is tried again after the next save.
            fs::remove_file(older.path(run.home()).join(REPLAY_FILE)).ok();
        }
        Ok(())
    }

    /// Whether `error` shows that files are wrong or gone, and not merely out of reach for now.
    pub fn is_damage(error: &anyhow::Error) -> bool {
        error.is::<Damage>() || is_missing(error)
    }

    /// Hides the folder before deleting it, so that a crash leaves no partial checkpoint in sight.
    pub fn remove(home: &Home, reference: &CheckpointRef) -> Result<()> {
        let path = reference.path(home);
        let hidden = path.with_file_name(format!("{UNFINISHED}{}", reference.id));
        fs::rename(&path, &hidden)
            .and_then(|()| fs::remove_dir_all(&hidden))
            .with_context(|| format!("cannot remove checkpoint {reference}"))
    }

    /// Takes a damaged checkpoint out of every listing, and keeps its files for the user.
    pub fn set_aside(home: &Home, reference: &CheckpointRef) -> Result<PathBuf> {
        let path = reference.path(home);
        let aside = path.with_file_name(format!("damaged-{}-{}", reference.step, reference.id));
        fs::rename(&path, &aside).with_context(|| format!("cannot move {}", path.display()))?;
        Ok(aside)
    }

    /// Deletes what interrupted saves left. Only the job itself may call this, as it starts.
    pub fn sweep_unfinished(run: &RunDir) -> Result<()> {
        let folder = run.checkpoints_dir();
        for name in folder_names(&folder)?.iter().filter(|name| name.starts_with(UNFINISHED)) {
            // The supervisor may be deleting the same folder.
            fs::remove_dir_all(folder.join(name)).ok();
        }
        Ok(())
    }
}

fn is_missing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

fn folder_names(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {}", folder.display()))?,
    };
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::WEIGHTS_FILE;

    type Checkpoint = super::Checkpoint<()>;

    fn commit(run: &RunDir, step: u64) -> Checkpoint {
        let files = [(WEIGHTS_FILE, b"weights".to_vec())].into();
        let draft = Draft {
            step,
            settings: BTreeMap::new(),
            contents: (),
            score: None,
            evaluation: None,
            parents: Inputs::new(),
            files,
        };
        draft.commit(run).unwrap()
    }

    #[test]
    fn checkpoints_are_listed_by_step_until_removed() {
        let folder = tempfile::tempdir().unwrap();
        let run = Home::at(folder.path()).run(&"clone".parse().unwrap());
        let [late, early] = [100, 20].map(|step| commit(&run, step));
        assert_eq!(Checkpoint::list(&run).unwrap(), [early.reference(), late.reference()]);
        assert_eq!(Checkpoint::open(run.home(), &late.reference()).unwrap(), late);

        Checkpoint::remove(run.home(), &early.reference()).unwrap();

        assert_eq!(Checkpoint::list(&run).unwrap(), [late.reference()]);
    }

    #[test]
    fn a_changed_byte_in_any_file_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let run = Home::at(folder.path()).run(&"clone".parse().unwrap());
        for name in [WEIGHTS_FILE, MANIFEST_FILE] {
            let checkpoint = commit(&run, 1);
            checkpoint.verify(run.home()).unwrap();
            let path = checkpoint.path(run.home()).join(name);
            let mut content = fs::read(&path).unwrap();
            content[3] ^= 1;
            fs::write(&path, content).unwrap();
            let error = checkpoint.verify(run.home()).unwrap_err();
            assert!(format!("{error:#}").contains("damaged"), "{error:#}");
        }
    }
}
