//! The commands that act on jobs. Each returns once the jobs have followed.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use towerctl_run::{Home, JobName};
use towerctl_supervisor::{Client, Error, JobAction, JobState, JobView, Receipt};

use crate::{
    options::Changes,
    output, progress,
    selection::{Chosen, Selection},
    wait,
};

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
    /// End a job early as done, so that its best checkpoint is its result and later phases go on
    Finish(Target),
    /// End a job at once. Work since its last checkpoint is lost
    Kill(Target),
    /// Change a job's stop rule, learning rate or loss weight while it runs, or any job's headline
    #[command(override_usage = "towerctl adjust [OPTIONS] <JOB>... <KEY=VALUE>...")]
    #[command(mut_arg("jobs", |jobs| jobs.help("Jobs, groups or patterns, and then the changes")))]
    Adjust(Target),
    /// Train a finished job on, with its optimizer, its step count and its curves
    Extend {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        changes: Changes,
        /// Show its progress until it has finished, and fail unless it is done
        #[arg(long)]
        wait: bool,
    },
    /// Replace one of a job's games
    RestartWorker {
        job: JobName,
        worker: usize,
        /// Return as soon as the job has been told
        #[arg(long)]
        no_wait: bool,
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
    #[command(flatten)]
    selection: Selection,
    /// Return as soon as the job has been told
    #[arg(long)]
    no_wait: bool,
}

impl Command {
    pub fn run(self, home: Home) -> Result<()> {
        let client = &mut Client::new(home);
        match self {
            Self::Pause(target) => target.act(client, JobAction::Pause),
            Self::Park(target) => target.act(client, JobAction::Park),
            Self::Resume(target) => target.act(client, JobAction::Resume),
            Self::Step(target) => target.act(client, JobAction::Step),
            Self::Save(target) => target.act(client, JobAction::Save),
            Self::Stop(target) => target.act(client, JobAction::Stop),
            Self::Finish(target) => target.act(client, JobAction::Finish),
            Self::Kill(target) => target.act(client, JobAction::Kill),
            Self::Adjust(target) => target.adjust(client),
            Self::Extend { mut selection, changes, wait } => {
                let changes = [selection.take_assignments(), changes.set].concat();
                let chosen = selection.choose(client)?;
                chosen.tell(client, &JobAction::Extend(changes), false)?;
                let mut jobs = chosen.jobs.iter().filter(|_| wait);
                jobs.try_for_each(|job| wait::for_job(client, job))
            }
            Self::RestartWorker { job, worker, no_wait } => {
                let target = Target { selection: Selection::of(&job), no_wait };
                target.act(client, JobAction::RestartWorker { id: worker })
            }
            Self::Archive(target) => {
                target.selection.choose(client)?.tell(client, &JobAction::Archive, false)
            }
            Self::Unarchive(target) => {
                let chosen = target.selection.with_archived().choose(client)?;
                chosen.tell(client, &JobAction::Unarchive, false)
            }
            Self::Delete { target, yes } => {
                let chosen = target.selection.choose(client)?;
                if !yes && io::stdin().is_terminal() {
                    confirm_deletion(client, &chosen.jobs)?;
                }
                chosen.tell(client, &JobAction::Delete, false)
            }
        }
    }
}

impl Target {
    fn act(&self, client: &mut Client, action: JobAction) -> Result<()> {
        self.selection.choose(client)?.tell(client, &action, !self.no_wait)
    }

    fn adjust(mut self, client: &mut Client) -> Result<()> {
        let mut changes = self.selection.take_assignments();
        ensure!(!changes.is_empty(), Error::Invalid("write the change as key=value".to_owned()));
        if let Some(headline) = changes.extract_if(.., |change| change.key == "headline").last() {
            self.act(client, JobAction::Headline { metric: headline.value })?;
        }
        if changes.is_empty() { Ok(()) } else { self.act(client, JobAction::Adjust(changes)) }
    }
}

impl Chosen {
    /// A job of a group or a pattern may refuse, with a warning, as long as another follows.
    fn tell(&self, client: &mut Client, action: &JobAction, waits: bool) -> Result<()> {
        let mut told = Vec::new();
        let mut refusals = Vec::new();
        for (job, answer) in self.jobs.iter().zip(client.act_on_each(&self.jobs, action)) {
            match answer {
                Ok(receipt) => told.push((job, receipt)),
                Err(refusal) => refusals.push((job, refusal)),
            }
        }
        let fatal =
            refusals.iter().position(|(job, _)| told.is_empty() || self.named.contains(job));
        let fatal = fatal.map(|index| refusals.remove(index).1);
        let mut warnings =
            output::distinct(Vec::from_iter(refusals.iter().map(|(_, it)| it.to_string())).iter());
        warnings.retain(|warning| fatal.as_ref().is_none_or(|fatal| fatal.to_string() != *warning));
        output::warn(&warnings);
        for (job, receipt) in told {
            say!("{receipt}")?;
            if waits {
                say!("{}", progress::summary(&wait_for_effect(client, job, &receipt)?))?;
            }
        }
        fatal.map_or(Ok(()), |refusal| Err(refusal.into()))
    }
}

fn confirm_deletion(client: &mut Client, jobs: &[JobName]) -> Result<()> {
    let mut checkpoints = 0;
    for job in jobs {
        checkpoints += client.checkpoints(Some(job))?.len();
    }
    let names = output::joined(jobs, ", ");
    let their = if jobs.len() == 1 { "its" } else { "their" };
    say!("Delete {names} with {their} logs and {checkpoints} checkpoints? [y/N]")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was deleted");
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
