//! What a user's program has saved: a file or a folder that towerctl lists and never changes.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Checkpoint, ForeignFile, foreign::Container};
use crate::{Home, python_json};

/// The folder, in a checkpoint's own, with the copy that a tag or a pin has made.
const COPY: &str = "copy";
const MAX_FILES: usize = 10_000;
/// Larger JSON files are not parsed to see that they are whole.
const MAX_JSON_BYTES: u64 = 16 << 20;

/// As it was when it was found. Once it differs, the program has put something else there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct External {
    pub path: PathBuf,
    pub bytes: u64,
    pub files: usize,
    pub modified: DateTime<Utc>,
}

impl External {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut found =
            Self { path: path.to_owned(), bytes: 0, files: 0, modified: DateTime::default() };
        for file in files_in(path)? {
            let about = file.metadata()?;
            found.bytes += about.len();
            found.files += 1;
            found.modified = found.modified.max(about.modified()?.into());
        }
        Ok(found)
    }

    pub fn is_unchanged(&self) -> bool {
        Self::of(&self.path).is_ok_and(|now| now == *self)
    }

    /// Whether nothing shows that it was cut short.
    pub fn is_whole(&self) -> bool {
        let is_sound = |file: &PathBuf| has_its_end(file) != Some(false);
        self.bytes > 0 && files_in(&self.path).is_ok_and(|files| files.iter().all(is_sound))
    }

    /// For a format that cannot show it: whether it has much less in it than the one `before`.
    pub fn looks_cut_beside(&self, before: &Self) -> bool {
        self.path.extension() == before.path.extension()
            && has_its_end(&self.path).is_none()
            && (self.files < before.files || self.bytes < before.bytes - before.bytes / 10)
    }
}

impl<C: DeserializeOwned> Checkpoint<C> {
    /// Where what the program saved is now: in its own place, or else in the copy.
    pub fn external_file(&self, home: &Home) -> Result<PathBuf> {
        let external = self.manifest.external.as_ref().context("towerctl saved it itself")?;
        if external.is_unchanged() {
            return Ok(external.path.clone());
        }
        let copy = self.path(home).join(COPY).join(external.path.file_name().unwrap_or_default());
        ensure!(copy.exists(), "{} has since been changed or deleted", external.path.display());
        Ok(copy)
    }

    pub fn has_copy(&self, home: &Home) -> bool {
        self.path(home).join(COPY).exists()
    }

    /// Copies what a program saved, since the program may overwrite or delete it.
    pub fn keep_copy(&self, home: &Home) -> Result<()> {
        let Some(external) = self.manifest.external.as_ref().filter(|_| !self.has_copy(home))
        else {
            return Ok(());
        };
        let copy = || {
            let mut staging = tempfile::tempdir_in(self.path(home))?;
            for file in files_in(&self.external_file(home)?)? {
                let beside = external.path.parent().unwrap_or(&external.path);
                let target = staging.path().join(file.strip_prefix(beside)?);
                crate::files::create_private_dir(target.parent().unwrap_or(&target))?;
                let mut written = File::create(&target)?;
                io::copy(&mut File::open(&file)?, &mut written)?;
                written.sync_all()?;
            }
            ensure!(external.is_unchanged(), "the program has changed it meanwhile");
            fs::rename(staging.path(), self.path(home).join(COPY))?;
            staging.disable_cleanup(true);
            anyhow::Ok(())
        };
        copy().with_context(|| format!("cannot keep a copy of {}", external.path.display()))
    }

    /// Deletes the copy, unless it is all that is left.
    pub fn drop_copy(&self, home: &Home) -> Result<()> {
        if self.has_copy(home)
            && self.manifest.external.as_ref().is_some_and(External::is_unchanged)
        {
            fs::remove_dir_all(self.path(home).join(COPY))?;
        }
        Ok(())
    }

    /// The file with its tensors. In a folder, that is the model and not its optimizer.
    pub(super) fn external_weights(&self, home: &Home) -> Result<PathBuf> {
        let place = self.external_file(home)?;
        let mut files = files_in(&place)?;
        files.retain(|file| {
            *file == place || Container::of(file).is_ok_and(|it| it != Container::Other)
        });
        let is_model = |file: &PathBuf| {
            file.file_name().is_some_and(|it| it.to_string_lossy().contains("model"))
        };
        let first = files.into_iter().min_by_key(|file| (!is_model(file), file.clone()));
        first.with_context(|| format!("{} holds no PyTorch or safetensors file", place.display()))
    }
}

/// `path` itself if it is a file.
fn files_in(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending = vec![path.to_owned()];
    let mut seen = 0;
    while let Some(next) = pending.pop() {
        seen += 1;
        let about = next.metadata()?;
        if seen > MAX_FILES {
            return Err(io::Error::other(format!("it holds over {MAX_FILES} files")));
        } else if about.is_file() {
            files.push(next);
        } else if about.is_dir() {
            pending.extend(fs::read_dir(next)?.flatten().map(|entry| entry.path()));
        }
    }
    Ok(files)
}

/// `None` for a format that does not mark its end.
fn has_its_end(path: &Path) -> Option<bool> {
    let file = File::open(path).ok()?;
    let length = file.metadata().ok().filter(fs::Metadata::is_file)?.len();
    Some(match Container::of(path).ok()? {
        Container::Zip => zip::ZipArchive::new(io::BufReader::new(file)).is_ok(),
        Container::Safetensors => ForeignFile::open(path).is_ok(),
        Container::Legacy => pytorch_reader::PytorchReader::read_pickle_data(path, None).is_ok(),
        Container::Pickle => {
            let mut last = [0];
            file.read_exact_at(&mut last, length - 1).is_ok() && last == *b"."
        }
        Container::Other if path.extension()? == "json" && length <= MAX_JSON_BYTES => {
            python_json::parse(&fs::read(path).ok()?).is_ok()
        }
        Container::Other => return None,
    })
}
