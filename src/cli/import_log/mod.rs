//! `towerctl import-log`.

mod reading;

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, mpsc},
    thread,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use towerctl_curves::sources::{Format, runs_in};
use towerctl_kinds::{CurveSettings, DEFAULT_PRESET, Kind, Layers};
use towerctl_run::{Group, Home, JobName, settings::Assignment};
use towerctl_supervisor::Client;

pub use self::reading::follow;
use crate::{options, output};

const MAX_RUNS: usize = 10_000;
/// For each core, so that one run is parsed while another waits for the disk.
const THREADS_PER_CORE: usize = 8;
const MAX_THREADS: usize = 32;

#[derive(Args)]
pub struct Arguments {
    /// Event files, CSV, JSON or printed logs, which are joined in order. A folder gives a job for
    /// each run in it
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Name for the job, or for the group of several [default: the first path's]
    #[arg(long, value_name = "JOB")]
    name: Option<JobName>,
    /// Keep reading as the files grow, until the job is stopped
    #[arg(long)]
    follow: bool,
    /// Give headline or pattern, or with --follow any key of `towerctl settings exec`
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Assignment>,
}

/// What becomes one job.
struct Run {
    /// The path that the user gave, or that of a folder below it.
    label: PathBuf,
    files: Vec<PathBuf>,
    folder: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let own = if self.follow { &[] } else { &self.set[..] };
        let curves = Layers::preset(DEFAULT_PRESET)?.with(own).read::<CurveSettings>()?;
        let runs = self.runs()?;
        let mut client = Client::new(home);
        let group = (runs.len() > 1).then(|| self.group_name(&mut client)).transpose()?;
        let layers = Layers::load(client.home(), None)?;
        let settings = match self.follow {
            // It only reads, so it is safe to start again.
            true => layers
                .with(&[Assignment::new("logdir", "none"), Assignment::new("restart.limit", 5)])
                .with(&self.set)
                .job(Kind::Exec)?,
            false => layers.job(Kind::Import)?,
        };
        let home = client.home().clone();
        let mut add = |run: &Run, command| {
            let values = vec![Assignment::new("run", run.label.display())];
            let group = group.clone().map(|name| Group { name, values, parallel: Some(MAX_RUNS) });
            let name = self.name.clone().filter(|_| group.is_none());
            Ok(client.add(name, &run.stem(), group, &settings, command)?)
        };
        if self.follow {
            for run in &runs {
                let job = add(run, run.follower()?)?;
                say!("{job} follows {}, until `towerctl stop {job}`", run.label.display())?;
            }
        } else {
            let outcomes = import_all(&home, &runs, &curves, |run| add(run, Vec::new()))?;
            report(outcomes)?;
        }
        group.map_or(Ok(()), |group| say!("they form the group {group}"))
    }

    fn runs(&self) -> Result<Vec<Run>> {
        let (folders, files): (Vec<_>, Vec<_>) =
            self.paths.iter().cloned().partition(|path| path.is_dir());
        for file in &files {
            // Looking into a pipe would use it up.
            let about = file.metadata().map_err(anyhow::Error::from);
            let checked =
                about.and_then(
                    |about| if about.is_file() { Format::of(file).map(drop) } else { Ok(()) },
                );
            checked.with_context(|| format!("cannot import {}", file.display()))?;
        }
        let mut runs =
            Vec::from_iter(files.first().cloned().map(|label| Run { label, files, folder: None }));
        for root in &folders {
            let found =
                runs_in(root).with_context(|| format!("cannot import {}", root.display()))?;
            ensure!(
                !found.is_empty(),
                "{} holds no event file, and no CSV or JSON log with a known name. Name the files themselves",
                root.display()
            );
            let own_name = PathBuf::from(root.canonicalize()?.file_name().unwrap_or_default());
            let is_alone = found.len() == 1 || folders.len() > 1;
            for (folder, files) in found {
                let below = folder.strip_prefix(root).unwrap_or(&folder);
                let label = if is_alone || folder == *root {
                    own_name.join(below)
                } else {
                    below.to_owned()
                };
                runs.push(Run { label: label.components().collect(), files, folder: Some(folder) });
            }
        }
        ensure!(
            runs.len() <= MAX_RUNS,
            "that is {} runs, and at most {MAX_RUNS} can be imported at once",
            runs.len()
        );
        Ok(runs)
    }

    fn group_name(&self, client: &mut Client) -> Result<JobName> {
        let jobs = client.overview()?.jobs;
        let is_free = |name: &JobName| !jobs.iter().any(|job| job.answers_to(name));
        if let Some(name) = &self.name {
            let refusal = format!("a job is already called {name}. Choose another name");
            ensure!(is_free(name), towerctl_supervisor::Error::Invalid(refusal));
            return Ok(name.clone());
        }
        let stem = options::job_stem(&self.paths[0].canonicalize()?);
        let numbered = (2..).map(|number: u64| format!("{stem:.50}-{number}"));
        let mut names =
            [stem.clone()].into_iter().chain(numbered).filter_map(|name| name.parse().ok());
        names.find(is_free).context("no name is free")
    }
}

impl Run {
    /// Of a long path, the end says most.
    fn stem(&self) -> String {
        if self.folder.is_none() {
            return options::job_stem(&self.label);
        }
        let label: Vec<_> = self.label.to_string_lossy().chars().collect();
        label[label.len().saturating_sub(JobName::MAX_CHARACTERS - 8)..].iter().collect()
    }

    fn follower(&self) -> Result<Vec<String>> {
        let text = |path: &Path| {
            let path = path.canonicalize()?.into_os_string();
            path.into_string().map_err(|path| anyhow!("{} is not UTF-8", path.display()))
        };
        let paths = self.folder.as_ref().map_or(&self.files[..], std::slice::from_ref);
        let start = [text(&std::env::current_exe()?), Ok("follow".to_owned())];
        start.into_iter().chain(paths.iter().map(|path| text(path))).collect()
    }
}

/// Makes the jobs in order, and fills several at a time.
fn import_all(
    home: &Home,
    runs: &[Run],
    curves: &CurveSettings,
    mut add: impl FnMut(&Run) -> Result<JobName>,
) -> Result<Vec<Result<reading::Imported>>> {
    let threads = (THREADS_PER_CORE * thread::available_parallelism()?.get()).min(MAX_THREADS);
    let (sender, receiver) = mpsc::sync_channel::<(usize, JobName)>(0);
    let receiver = Mutex::new(receiver);
    let work = || {
        let mut client = Client::new(home.clone());
        let mut outcomes = Vec::new();
        while let Some((index, job)) = receiver.lock().ok().and_then(|jobs| jobs.recv().ok()) {
            let Run { label, files, .. } = &runs[index];
            let filled = reading::import(&home.run(&job), files, curves);
            let filled = filled.with_context(|| format!("cannot import {}", label.display()));
            outcomes.push((index, client.finish_import(job, filled).map_err(anyhow::Error::from)));
        }
        outcomes
    };
    thread::scope(|scope| {
        // Dropped on any return, which ends the workers.
        let sender = sender;
        let workers: Vec<_> = (0..threads.min(runs.len())).map(|_| scope.spawn(work)).collect();
        for (index, run) in runs.iter().enumerate() {
            sender.send((index, add(run)?))?;
        }
        drop(sender);
        let mut outcomes: Vec<_> =
            workers.into_iter().flat_map(|worker| worker.join()).flatten().collect();
        outcomes.sort_by_key(|&(index, _)| index);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    })
}

/// One run that cannot be read does not fail the others.
fn report(mut outcomes: Vec<Result<reading::Imported>>) -> Result<()> {
    if outcomes.iter().all(Result::is_err)
        && let Some(Err(error)) = outcomes.pop()
    {
        bail!(error);
    }
    for outcome in outcomes {
        match outcome {
            Ok(reading::Imported { summary, warnings }) => {
                output::warn(&warnings);
                say!("{summary}")?;
            }
            Err(error) => output::warn(&[format!("{error:#}")]),
        }
    }
    Ok(())
}
