//! Whether a job's program is there: a user's own, or the trainer with the libtorch that it needs.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use towerctl_kinds::{Settings, Task, problems::check_gym};

/// The release that tch is built for. Its patch releases are alike.
const LIBTORCH_RELEASE: &str = "2.11.";
const ADVICE: &str = "Run `pip install torch==2.11.0`: into the environment of towerctl's wheel, or \
                      else anywhere, and set LIBTORCH to its torch folder";

/// Refuses a command whose program or script is missing, or a Gymnasium environment that
/// cannot be used, for a job that will run in `directory`. Otherwise returns warnings.
pub(crate) fn check_command(
    settings: &Settings,
    command: &[String],
    directory: &Path,
) -> Result<Vec<String>> {
    let Task::Exec(task) = &settings.task else { return check_gym(settings, directory) };
    task.check_resumable(command)?;
    let (program, arguments) = command.split_first().context("name the command to run")?;
    let is_runnable = |path: PathBuf| {
        let path = directory.join(path);
        path.is_file() && rustix::fs::access(&path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    let is_found = match program.contains('/') {
        true => is_runnable(program.into()),
        false => env::split_paths(&env::var_os("PATH").unwrap_or("/bin:/usr/bin".into()))
            .any(|folder| is_runnable(folder.join(program))),
    };
    ensure!(
        is_found,
        "cannot start {program:?}: there is no such program, or it is not executable"
    );
    let name = program.rsplit('/').next().unwrap_or_default();
    if ["python", "bash", "sh", "torchrun"].iter().any(|interpreter| name.starts_with(interpreter))
        && let Some(script) = arguments.iter().find(|it| !it.starts_with("--") && *it != "-u")
        && (script.ends_with(".py") || script.ends_with(".sh"))
    {
        ensure!(directory.join(script).is_file(), "cannot start {program:?}: there is no {script}");
    }
    Ok(Vec::new())
}

/// Runs `towerctl-train`, which sits beside this program.
pub fn trainer_command() -> Result<Command> {
    let towerctl = env::current_exe().context("cannot find this program's own file")?;
    check_trainer(&towerctl)?;
    let mut trainer = with_libtorch(&trainer_beside(&towerctl)?)?;
    // libtorch's idle threads spin for milliseconds by default, and training then runs 20 times
    // slower as soon as another program wants a core. OpenMP reads this before `main`.
    if ["GOMP_SPINCOUNT", "OMP_WAIT_POLICY"].iter().all(|name| env::var_os(name).is_none()) {
        trainer.env("GOMP_SPINCOUNT", "2500");
    }
    Ok(trainer)
}

/// Asks the loader what it would link, since the trainer would die before it could explain.
pub(crate) fn check_trainer(towerctl: &Path) -> Result<()> {
    let mut trace = with_libtorch(&trainer_beside(towerctl)?)?;
    let traced = trace
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .output()
        .context("cannot start towerctl-train")?;
    let listing = String::from_utf8_lossy(&traced.stdout);
    for (library, place) in listing.lines().filter_map(|line| line.trim().split_once(" => ")) {
        if place == "not found" {
            bail!("training needs libtorch, and {library} is not found. {ADVICE}");
        } else if let ("libtorch_cpu.so", Some((path, _address))) =
            (library, place.rsplit_once(" ("))
            && let Some(folder) = Path::new(path).ancestors().nth(2)
            && let Some(version) = version_in(folder).filter(|it| !it.starts_with(LIBTORCH_RELEASE))
        {
            bail!(
                "the libtorch in {} is version {version}, which will not do. {ADVICE}",
                folder.display()
            );
        }
    }
    Ok(())
}

pub(crate) fn trainer_beside(towerctl: &Path) -> Result<PathBuf> {
    let path = towerctl.with_file_name("towerctl-train");
    ensure!(path.is_file(), "{} is missing: keep the two programs together", path.display());
    Ok(path)
}

/// `LIBTORCH` comes before the place that the trainer was built to look in.
fn with_libtorch(trainer: &Path) -> Result<Command> {
    let mut command = Command::new(trainer);
    if let Some(folder) = env::var_os("LIBTORCH").filter(|folder| !folder.is_empty()) {
        let others = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        // An empty entry would mean the working directory.
        let others = env::split_paths(&others).filter(|path| !path.as_os_str().is_empty());
        let own = std::path::absolute(folder)?.join("lib");
        command.env("LD_LIBRARY_PATH", env::join_paths([own].into_iter().chain(others))?);
    }
    Ok(command)
}

/// As PyPI's wheel states it, or PyTorch's archive.
fn version_in(folder: &Path) -> Option<String> {
    let read = |name| fs::read_to_string(folder.join(name)).ok();
    let stated = read("version.py").and_then(|source| {
        Some(source.lines().find_map(|line| line.strip_prefix("__version__ = "))?.to_owned())
    });
    stated
        .or_else(|| read("build-version"))
        .map(|text| text.trim().trim_matches(['\'', '"']).to_owned())
}
