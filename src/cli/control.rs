//! The commands that act on a job or a group. Each returns once the jobs have followed.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use towerctl_run::{Home, JobName, settings::Assignment};
use towerctl_supervisor::{Client, JobAction, JobState, JobView, Receipt};

use crate::{output, progress};

/// Enough for an update or a save of the full network on a slow machine.
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Subcommand)]
pub enum Command {
    /// Hold a job at its next step. It keeps its memory
    Pause(Target),
    /// Save a job and end its processes, which frees the GPU
    Park(Target),
    /// Go on with a paused, parked, stopped or failed job
    Resume(Target),
    /// Finish one more update, then hold
    Step(Target),
    /// Write a checkpoint now
    Save(Target),
    /// Save a job and finish it
    Stop(Target),
    /// End a job at once. Work since its last checkpoint is lost
    Kill(Target),
    /// Change a job's learning rate, kl_weight or entropy_weight while it runs, or any job's headline
    Adjust {
        #[command(flatten)]
        target: Target,
        #[arg(value_name = "KEY=VALUE", value_parser = adjustment)]
        change: JobAction,
    },
    /// Replace one of a job's games
    RestartWorker {
        #[command(flatten)]
        target: Target,
        worker: usize,
    },
    /// Leave a parked or finished job out of listings. Its files stay
    Archive(Target),
    /// List an archived job again
    Unarchive(Target),
    /// Remove a job with its logs and checkpoints
    Delete {
        #[command(flatten)]
        target: Target,
        /// Do not ask first on a terminal
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Target {
    /// A job, or a group for all its jobs
    job: JobName,
    /// Return as soon as the job has been told
    #[arg(long)]
    no_wait: bool,
}

fn adjustment(text: &str) -> Result<JobAction, &'static str> {
    let Assignment { key, value } = text.parse()?;
    if key == "headline" {
        return Ok(JobAction::Headline { metric: value });
    }
    let value = value.parse().ok().filter(|value: &f64| value.is_finite());
    Ok(JobAction::Adjust { key, value: value.ok_or("the value must be a number")? })
}

impl Command {
    pub fn run(self, home: Home) -> Result<()> {
        let mut client = Client::new(home);
        let (target, action) = match self {
            Self::Pause(target) => (target, JobAction::Pause),
            Self::Park(target) => (target, JobAction::Park),
            Self::Resume(target) => (target, JobAction::Resume),
            Self::Step(target) => (target, JobAction::Step),
            Self::Save(target) => (target, JobAction::Save),
            Self::Stop(target) => (target, JobAction::Stop),
            Self::Kill(target) => (target, JobAction::Kill),
            Self::Adjust { target, change } => (target, change),
            Self::RestartWorker { target, worker } => {
                (target, JobAction::RestartWorker { id: worker })
            }
            Self::Archive(target) => (target, JobAction::Archive),
            Self::Unarchive(target) => (target, JobAction::Unarchive),
            Self::Delete { target, yes } => {
                if !yes && io::stdin().is_terminal() {
                    confirm_deletion(&mut client, &target.job)?;
                }
                (target, JobAction::Delete)
            }
        };
        // The last first, so that no queued job takes the turn of one that has just been stopped.
        let mut jobs = client.jobs_called(&target.job)?;
        let mut told = Vec::new();
        let mut refusals = Vec::new();
        while let Some(job) = jobs.pop() {
            match client.act(&job.name, action.clone()) {
                Ok(receipt) => told.push((job.name, receipt)),
                Err(refusal) => refusals.push(refusal),
            }
        }
        if let Some(refusal) = refusals.pop_if(|_| told.is_empty()) {
            return Err(refusal.into());
        }
        output::warn(&Vec::from_iter(refusals.iter().rev().map(ToString::to_string)));
        let filed = [JobAction::Archive, JobAction::Unarchive, JobAction::Delete].contains(&action);
        told.iter().rev().try_for_each(|(name, receipt)| {
            if filed || target.no_wait {
                return say!("{receipt}");
            }
            let job = wait_for_effect(&mut client, name, receipt)?;
            say!("{receipt}\n{}", progress::summary(&job))
        })
    }
}

fn confirm_deletion(client: &mut Client, job: &JobName) -> Result<()> {
    let mut checkpoints = 0;
    for member in client.jobs_called(job)? {
        checkpoints += client.checkpoints(Some(&member.name))?.len();
    }
    say!("Delete {job} with its logs and {checkpoints} checkpoints? [y/N]")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "{job} was kept");
    Ok(())
}

fn wait_for_effect(client: &mut Client, name: &JobName, receipt: &Receipt) -> Result<JobView> {
    let asked = Instant::now();
    while asked.elapsed() < TIMEOUT {
        let job = client.job(name)?;
        let is_met = receipt.request.is_none_or(|number| job.status.met >= number);
        if is_met && job.state != JobState::Pausing {
            return Ok(job);
        }
        ensure!(job.state.is_live(), "it ended first. {}", progress::summary(&job));
        std::thread::sleep(Duration::from_millis(25));
    }
    bail!(
        "{name} has been told, but has not followed in {} minutes. See `towerctl logs {name}`; \
         `towerctl kill {name}` ends it",
        TIMEOUT.as_secs() / 60
    )
}
