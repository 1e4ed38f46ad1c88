//! Bringing Slurm into line with the jobs, by its own commands.
//!
//! A round lists the user's jobs once, and then submits what is missing and cancels what is no
//! longer wanted. A submission carries its launch's id as its comment, so a round that is cut
//! short at any point never leads to a second one.

mod queue;
mod submission;

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::Path,
    process::{Command, Stdio},
};

pub use queue::Sighting;
use towerctl_run::{JobName, RunDir, Settings};

use self::queue::Queue;
use crate::{launch::Launch, protocol::Caller};

/// What Slurm's commands say when another try may succeed.
const PASSING: [&str; 6] = [
    "Unable to contact slurm controller",
    "Socket timed out",
    "Zero Bytes were transmitted",
    "temporarily",
    "MaxSubmit",
    "GrpSubmit",
];

pub struct Order {
    pub run: RunDir,
    pub settings: Settings,
    pub launch: Launch,
    pub wish: Wish,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    Run,
    /// A job that runs sees to that itself, and saves first.
    Leave,
    Kill,
}

pub struct Answer {
    pub job: JobName,
    pub launch: String,
    /// Slurm's id for the job and its state, or why Slurm could not be asked.
    pub outcome: Result<(Option<u64>, Sighting), String>,
}

#[derive(Clone)]
struct Failure {
    text: String,
    is_lasting: bool,
}

/// Blocks for as long as Slurm takes. `towerctl` is the program that the nodes are to run.
pub fn reconcile(orders: Vec<Order>, towerctl: &Path) -> Vec<Answer> {
    let mut queues = BTreeMap::new();
    let answer = |order: Order| {
        let caller = Caller::read(&order.run).unwrap_or_default();
        // A home can reach more than one cluster.
        let cluster = caller.variable("SLURM_CONF").map(ToOwned::to_owned);
        let queue = queues.entry(cluster).or_insert_with(|| Queue::list(&caller));
        let outcome = queue
            .as_mut()
            .map_err(|failure| failure.clone())
            .and_then(|queue| order.settle(queue, &caller, towerctl));
        let outcome = outcome.or_else(|Failure { text, is_lasting }| match order.id() {
            None if is_lasting => Ok((None, Sighting::Refused(text))),
            // Whatever Slurm may have taken meanwhile finds that it is not wanted when it starts.
            None if order.wish != Wish::Run && !order.launch.has_begun(&order.run) => {
                Ok((None, Sighting::Forgotten))
            }
            _ => Err(text),
        });
        Answer { job: order.run.job().clone(), launch: order.launch.id, outcome }
    };
    orders.into_iter().map(answer).collect()
}

impl Order {
    fn id(&self) -> Option<u64> {
        self.launch.batch?.id
    }

    fn settle(
        &self,
        queue: &mut Queue,
        caller: &Caller,
        towerctl: &Path,
    ) -> Result<(Option<u64>, Sighting), Failure> {
        let Some((id, sighting)) = queue.find(self.id(), &self.launch.id) else {
            let is_due =
                self.wish == Wish::Run && self.id().is_none() && !self.launch.has_begun(&self.run);
            return Ok(match is_due {
                true => (
                    Some(queue.admit(|| self.submit(caller, towerctl))?),
                    Sighting::Waiting("just submitted".to_owned()),
                ),
                false => (self.id(), Sighting::Forgotten),
            });
        };
        let flags: &[_] = match (self.wish, &sighting) {
            (Wish::Leave, Sighting::Waiting(_)) => &["--state=PENDING"],
            (Wish::Kill, Sighting::Waiting(_)) => &[],
            (Wish::Kill, Sighting::Running(_)) => &["--full", "--signal=KILL"],
            _ => return Ok((Some(id), sighting)),
        };
        // The next round shows whether it worked.
        call(command("scancel", caller).args(flags).arg(id.to_string())).ok();
        Ok((Some(id), sighting))
    }
}

/// Run from inside the job, whose processes Slurm then ends.
pub fn requeue_this_job() -> Result<(), String> {
    let id = std::env::var("SLURM_JOB_ID").map_err(|_| "SLURM_JOB_ID is not set")?;
    call(Command::new("scontrol").args(["requeue", &id])).map(drop).map_err(|failure| failure.text)
}

/// With the user's variables, but for those that would filter a listing or change its form.
fn command(program: &str, caller: &Caller) -> Command {
    const UNWANTED: [&str; 4] = ["SQUEUE_", "SCANCEL_", "SBATCH_ARRAY_INX", "SBATCH_WAIT"];
    let wanted = caller.variables.iter().filter(|(name, _)| {
        !UNWANTED.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    let mut command = Command::new(program);
    command.env_clear().envs(wanted.cloned());
    command
}

/// Returns what it printed.
fn call(command: &mut Command) -> Result<String, Failure> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|error| Failure {
        text: format!("cannot run {program}, which launcher=slurm needs on PATH: {error}"),
        is_lasting: error.kind() == ErrorKind::NotFound,
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let text = String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ");
    let is_lasting = program == "sbatch" && !PASSING.iter().any(|phrase| text.contains(phrase));
    Err(Failure { text, is_lasting })
}
