//! Where the programs are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// `towerctl-train`, which sits beside this program.
pub fn trainer_program() -> Result<PathBuf> {
    trainer_beside(&std::env::current_exe().context("cannot find this program's own file")?)
}

pub(crate) fn trainer_beside(towerctl: &Path) -> Result<PathBuf> {
    let path = towerctl.with_file_name("towerctl-train");
    ensure!(path.is_file(), "{} is missing: `make build` makes both programs", path.display());
    Ok(path)
}
