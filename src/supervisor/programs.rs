//! Where the programs are.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

/// Runs `towerctl-train`, which sits beside this program.
pub fn trainer_command() -> Result<Command> {
    let towerctl = env::current_exe().context("cannot find this program's own file")?;
    let mut trainer = Command::new(trainer_beside(&towerctl)?);
    // libtorch's idle threads spin for milliseconds by default, and training then runs 20 times
    // slower as soon as another program wants a core. OpenMP reads this before `main`.
    if ["GOMP_SPINCOUNT", "OMP_WAIT_POLICY"].iter().all(|name| env::var_os(name).is_none()) {
        trainer.env("GOMP_SPINCOUNT", "2500");
    }
    Ok(trainer)
}

pub(crate) fn trainer_beside(towerctl: &Path) -> Result<PathBuf> {
    let path = towerctl.with_file_name("towerctl-train");
    ensure!(path.is_file(), "{} is missing: `make build` makes both programs", path.display());
    Ok(path)
}
