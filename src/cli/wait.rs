//! `towerctl wait`, and `--wait` for a job or a group.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use towerctl_run::{Home, JobName};
use towerctl_supervisor::{Client, JobState};

use crate::{output, progress};

#[derive(Args)]
pub struct Arguments {
    /// A job or a group
    job: JobName,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut client = Client::new(home);
        client.jobs_called(&self.job)?;
        for_job(&mut client, &self.job)
    }
}

/// Succeeds only if every job of that name is done. A paused or parked job is waited for.
pub fn for_job(client: &mut Client, name: &JobName) -> Result<()> {
    let overview = progress::follow(client, |overview| {
        let open =
            || overview.jobs.iter().filter(|job| job.answers_to(name) && !job.state.is_finished());
        // A group's queue would bury the jobs that run.
        let shown = open().filter(|job| job.name == *name || job.state != JobState::Queued);
        open().next().map(|_| shown.map(|job| job.name.clone()).collect())
    })?;
    let jobs: Vec<_> = overview.jobs.iter().filter(|job| job.answers_to(name)).collect();
    let job = jobs.iter().find(|job| job.state != JobState::Done).or(jobs.first());
    let job = job.with_context(|| format!("{name} was deleted"))?;
    if job.state == JobState::Done && job.name != *name {
        return say!("{name}: all {} jobs are done; see `towerctl compare {name}`", jobs.len());
    }
    let name = &job.name;
    match job.state {
        JobState::Done => say!("{}", progress::summary(job)),
        JobState::Failed => bail!(
            "{name} failed: {}{}",
            job.reason.as_deref().unwrap_or("no reason was recorded"),
            last_output(&client.home().run(name).output_path()).unwrap_or_default()
        ),
        state => bail!("{name} was {state} at step {}", job.step),
    }
}

/// The end of the job's output, indented, where the cause usually is.
fn last_output(path: &Path) -> Result<String> {
    const BYTES: u64 = 2048;
    const LINES: usize = 8;
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
    file.take(BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().map(|line| format!("\n  | {line}")).collect();
    Ok(output::joined(&lines[lines.len().saturating_sub(LINES)..], ""))
}
