//! What the user asks to be done, executed off the screen's thread.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread::{self, Thread},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use towerctl_kinds::{Checkpoint, PhaseName, Settings};
use towerctl_run::{
    CheckpointRef, Home, JobName,
    checkpoint::{Diff, TensorStatistics},
    settings::Assignment,
};
use towerctl_supervisor::{Client, Error, JobAction, Phases, Receipt, Started, WhichPipeline};

use super::{Message, Outbox, RecentEvents};

/// How long leaving the console waits for operations that are still on their way.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub enum Operation {
    /// Oldest first.
    Act(Vec<JobName>, JobAction),
    Launch(Option<JobName>, Launch),
    /// With the name of a preset.
    Pipeline(Phases, &'static str, Vec<Assignment>),
    Tag(CheckpointRef, String),
    Untag(String),
    Pin(CheckpointRef),
    Unpin(CheckpointRef),
    Remove(CheckpointRef),
    Export(CheckpointRef, String),
    Verify(CheckpointRef),
    Inspect(CheckpointRef),
    Diff(CheckpointRef, CheckpointRef),
    /// Read the settings that a fork would start from.
    PrepareFork(CheckpointRef),
    CheckData(PhaseName, Box<Settings>),
    Events,
}

#[derive(Clone, Debug)]
pub enum Launch {
    Job(Box<Settings>),
    /// A shell command line.
    Exec(String, Vec<Assignment>),
    Fork(CheckpointRef, Vec<Assignment>),
    Evaluate(CheckpointRef, Vec<Assignment>),
}

pub enum Outcome {
    /// A sentence to show.
    Done(String),
    Started(Started),
    /// Damaged weights still leave the rest to show.
    Inspected(Box<Checkpoint>, Result<Vec<TensorStatistics>, String>),
    Compared(CheckpointRef, CheckpointRef, Diff),
    ForkPrepared(Box<Checkpoint>),
    /// The warnings, or why the phase cannot start.
    DataChecked(PhaseName, Result<Vec<String>, String>),
    Events(RecentEvents),
}

#[derive(Clone)]
struct Executor {
    home: Home,
    program: PathBuf,
    away_since: Option<DateTime<Utc>>,
    outbox: Outbox,
    overview_feed: Thread,
}

pub struct Operations {
    executor: Executor,
    /// Job control keeps its order, and never waits behind slow work.
    control: mpsc::Sender<Operation>,
    /// Never sent on: it disconnects when every operation has been executed.
    busy: (mpsc::Sender<()>, mpsc::Receiver<()>),
}

impl Operations {
    pub fn start(
        home: &Home,
        program: &Path,
        away_since: Option<DateTime<Utc>>,
        outbox: &Outbox,
        overview_feed: Thread,
    ) -> Self {
        let home = home.clone();
        let program = program.to_owned();
        let outbox = outbox.clone();
        let executor = Executor { home, program, away_since, outbox, overview_feed };
        let (control, queue) = mpsc::channel();
        let operations = Self { executor, control, busy: mpsc::channel() };
        operations.spawn(queue);
        operations
    }

    pub fn submit(&mut self, operation: Operation) {
        match operation {
            Operation::Act(..) => drop(self.control.send(operation)),
            _ => self.spawn([operation]),
        }
    }

    pub fn finish(self) {
        drop((self.control, self.busy.0));
        self.busy.1.recv_timeout(EXIT_TIMEOUT).ok();
    }

    fn spawn(&self, operations: impl IntoIterator<Item = Operation> + Send + 'static) {
        let executor = self.executor.clone();
        let busy = self.busy.0.clone();
        thread::spawn(move || {
            for operation in operations {
                let outcome = executor.execute(operation).map_err(|error| format!("{error:#}"));
                executor.outbox.blocking_send(Message::Outcome(outcome)).ok();
                executor.overview_feed.unpark();
            }
            drop(busy);
        });
    }
}

impl Executor {
    fn execute(&self, operation: Operation) -> Result<Outcome> {
        let mut client = Client::new(self.home.clone()).with_program(&self.program);
        let open = |reference| Checkpoint::open(&self.home, reference);
        let done = Outcome::Done;
        Ok(match &operation {
            Operation::Act(jobs, action) => done(sum_up(client.act_on_each(jobs, action))?),
            Operation::Launch(name, launch) => {
                Outcome::Started(launch.start(name.clone(), &mut client)?)
            }
            Operation::Pipeline(phases, preset, changes) => {
                let started =
                    client.run_pipeline(WhichPipeline::Present, phases, Some(preset), changes)?;
                done([started.notes, started.warnings].concat().join(" "))
            }
            Operation::Tag(checkpoint, tag) => {
                client.tag(checkpoint.id.as_str(), tag)?;
                done(format!("Tagged {checkpoint} as {tag}."))
            }
            Operation::Untag(tag) => {
                done(format!("Took {tag} off {}.", client.untag(tag)?.reference))
            }
            Operation::Pin(it) => {
                done(format!("Pinned {}.", client.pin(it.id.as_str())?.reference))
            }
            Operation::Unpin(it) => {
                done(format!("Unpinned {}.", client.unpin(it.id.as_str())?.reference))
            }
            Operation::Remove(it) => {
                // Not by its id, which a copy of the job shares.
                let removed = client.remove(&format!("{}:{}", it.job, it.step))?;
                done(format!("Deleted {}.", removed.reference))
            }
            Operation::Export(checkpoint, file) => {
                self.towerctl(&["checkpoints", "export", "--", checkpoint.id.as_str(), file])?;
                done(format!("Exported {checkpoint} to {}.", std::path::absolute(file)?.display()))
            }
            Operation::Verify(checkpoint) => {
                open(checkpoint)?.verify(&self.home)?;
                done(format!("Every file of {checkpoint} matches its hash."))
            }
            Operation::Inspect(reference) => {
                let checkpoint = open(reference)?;
                let tensors = checkpoint.tensor_statistics(&self.home);
                Outcome::Inspected(checkpoint.into(), tensors.map_err(|error| format!("{error:#}")))
            }
            Operation::Diff(first, second) => {
                let diff = open(first)?.diff(&open(second)?, &self.home)?;
                Outcome::Compared(first.clone(), second.clone(), diff)
            }
            Operation::PrepareFork(checkpoint) => Outcome::ForkPrepared(open(checkpoint)?.into()),
            Operation::CheckData(phase, settings) => {
                let checked = settings.task.check(client.home());
                Outcome::DataChecked(phase.clone(), checked.map_err(|error| format!("{error:#}")))
            }
            Operation::Events => {
                let yesterday = Utc::now() - TimeDelta::days(1);
                let since = self.away_since.map_or(yesterday, |since| since.min(yesterday));
                Outcome::Events(RecentEvents::gather(&self.home, &client.overview()?, since))
            }
        })
    }

    fn towerctl(&self, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(&self.program);
        command.args(arguments).env("TOWERCTL_HOME", self.home.path()).stdin(Stdio::null());
        let output = command.output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", complaint.trim().trim_start_matches("error: "));
        Ok(())
    }
}

/// Fails if any job has refused, and then also says how many have not.
fn sum_up(answers: Vec<Result<Receipt, Error>>) -> Result<String> {
    let count = answers.len();
    let (told, refused): (Vec<_>, Vec<_>) = answers.into_iter().partition(Result::is_ok);
    match (told.first(), refused.first()) {
        (_, Some(Err(refusal))) if count == 1 => bail!("{refusal}"),
        (_, Some(Err(refusal))) => bail!("{} of {count} jobs refused. {refusal}", refused.len()),
        (Some(Ok(receipt)), _) if count == 1 => Ok(receipt.to_string()),
        (Some(Ok(receipt)), _) => Ok(format!("{receipt}. The same goes for {} more.", count - 1)),
        _ => bail!("no job is selected"),
    }
}

impl Launch {
    fn start(&self, name: Option<JobName>, client: &mut Client) -> Result<Started> {
        Ok(match self {
            Self::Job(settings) => client.start(name, Settings::clone(settings)),
            Self::Exec(line, changes) => {
                client.exec(name, ["sh", "-c", line].map(String::from).into(), changes)
            }
            Self::Fork(from, changes) => client.fork(from.id.as_str(), name, changes),
            Self::Evaluate(from, changes) => client.evaluate(from.id.as_str(), name, changes),
        }?)
    }
}
