//! Reading logs into one run directory, once or for as long as they grow.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use towerctl_curves::sources::{FileSet, MetricWriter, Printed, Reading, WHAT_IS_READ, logs_in};
use towerctl_kinds::{CurveSettings, RunFile, Task};
use towerctl_run::{
    Activity, Event, EventKind, Home, RunDir, Status,
    files::{self, Durability},
};

use crate::output;

const POLL: Duration = Duration::from_millis(500);
const LISTED_CURVES: usize = 12;

/// What to tell the user.
pub struct Imported {
    pub summary: String,
    pub warnings: Vec<String>,
}

/// A follower stores it as `followed.json`, to go on after a reboot.
#[derive(Default, Serialize, Deserialize)]
struct Logs {
    files: FileSet,
    printed: Printed,
}

/// `output.log`, which only a printed log makes.
struct Output(PathBuf, Option<File>);

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.1 {
            Some(file) => file.write(bytes),
            None => {
                self.1.insert(files::open_append(&self.0).map_err(io::Error::other)?).write(bytes)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn import(run: &RunDir, paths: &[PathBuf], settings: &CurveSettings) -> Result<Imported> {
    let Logs { mut files, mut printed } = Logs::default();
    printed.pattern = settings.pattern.as_deref().map(str::parse).transpose()?;
    let mut copies = Vec::new();
    for path in paths {
        if path.is_file() {
            files.add_named(path)?;
        } else {
            // A pipe cannot be read at an offset.
            let mut copy = tempfile::NamedTempFile::new_in(run.path())?;
            io::copy(&mut File::open(path)?, &mut copy)?;
            files.add_named(copy.path())?;
            copies.push(copy);
        }
    }
    let mut writer = MetricWriter::new(run.metrics_path());
    let mut text = Output(run.output_path(), None);
    let mut warnings = files.read(Reading::Final, &mut writer, Some((&mut printed, &mut text)));
    printed.finish(&mut writer);
    let last_fall = writer.last_fall;
    let latest = writer.finish()?;
    if latest.is_empty() {
        let cause = warnings.pop().or(printed.passed_over());
        bail!(cause.unwrap_or_else(|| format!("it holds no curves. {WHAT_IS_READ}")));
    }
    warnings.extend(printed.passed_over());
    warnings.extend(last_fall.map(|(from, to)| {
        format!(
            "{} goes back from step {from} to {to}, which abandons the points between. \
             `towerctl metrics --abandoned` prints them",
            run.job()
        )
    }));

    let mut status =
        Status { activity: Activity::Done, heartbeat: chrono::Utc::now(), ..Status::default() };
    latest.describe(&mut status, settings.headline.as_deref());
    if let Some(headline) =
        settings.headline.as_ref().filter(|it| !status.metrics.contains_key(*it))
    {
        warnings.push(format!("{} has no metric called {headline:?}", run.job()));
    }
    for warning in &warnings {
        run.record(&Event::new(EventKind::Warning, status.step, warning))?;
    }
    // Before the job is called done. The rest of its files are synced after that.
    File::open(run.metrics_path())?.sync_data()?;
    run.write_status(&status, Durability::Cached)?;

    let names = output::distinct(status.featured.iter().chain(status.metrics.keys()));
    let mut curves = output::joined(names.iter().take(LISTED_CURVES), ", ");
    if names.len() > LISTED_CURVES {
        curves += &format!(" and {} more", names.len() - LISTED_CURVES);
    }
    Ok(Imported {
        summary: format!("imported {} up to step {}: {curves}", run.job(), status.step),
        warnings,
    })
}

/// Runs as the command of a job, whose keeper then treats the points as it does any program's.
pub fn follow(paths: &[PathBuf]) -> Result<()> {
    let run = own_run_dir().context("only `import-log --follow` starts this")?;
    let Task::Exec(task) = RunFile::read(&run)?.settings.task else {
        bail!("its job is no command")
    };
    let state_path = run.path().join("followed.json");
    let mut logs: Logs = files::read_json(&state_path)?.unwrap_or_default();
    logs.printed.pattern = task.curves.pattern.as_deref().map(str::parse).transpose()?;
    let mut writer = MetricWriter::new(run.metrics_path());
    let mut text = Output(run.output_path(), None);
    let mut said = Vec::new();
    loop {
        for path in paths {
            let found = if path.is_dir() { logs_in(path)? } else { vec![path.clone()] };
            // One that has just been made may not show its format yet.
            let has_content = |file: &&PathBuf| file.metadata().is_ok_and(|about| about.len() > 0);
            found.iter().filter(has_content).try_for_each(|file| logs.files.add_named(file))?;
        }
        let before = logs.files.bytes_read();
        let Logs { files, printed } = &mut logs;
        for problem in files.read(Reading::Live, &mut writer, Some((printed, &mut text))) {
            if !said.contains(&problem) {
                let step = run.read_status()?.unwrap_or_default().step;
                run.record(&Event::new(EventKind::Warning, step, &problem))?;
                said.push(problem);
            }
        }
        ensure!(writer.flush(), "cannot write {}", run.metrics_path().display());
        if logs.files.bytes_read() != before {
            files::write_json(&state_path, &logs, Durability::Cached)?;
        }
        std::thread::sleep(POLL);
    }
}

fn own_run_dir() -> Option<RunDir> {
    let folder = PathBuf::from(std::env::var_os("TOWERCTL_RUN_DIR")?);
    let job = folder.file_name()?.to_str()?.parse().ok()?;
    Some(Home::at(folder.parent().and_then(Path::parent)?).run(&job))
}
