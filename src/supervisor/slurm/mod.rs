//! Bringing Slurm into line with the jobs, by its own commands.
//!
//! A round lists the user's jobs once for each cluster, and then submits what is missing and
//! cancels what is no longer wanted. A submission carries its launch's id as its comment, so a
//! round that is cut short at any point never leads to a second one.

mod commands;
mod queue;
mod submission;

use std::{collections::BTreeMap, ffi::OsString, path::Path, process::Command};

pub use queue::SlurmState;
use towerctl_kinds::Settings;
use towerctl_run::{JobName, RunDir};

use self::{
    commands::{Failure, call, command},
    queue::{Queue, Row},
};
use crate::{
    launch::{Batch, Launch},
    protocol::Caller,
};

pub struct Order {
    pub run: RunDir,
    pub settings: Settings,
    pub launch: Launch,
    pub desired: Desired,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Desired {
    Run,
    /// A job that runs sees to that itself, and saves first.
    Leave,
    Kill,
}

pub struct Answer {
    pub job: JobName,
    pub launch: String,
    /// What Slurm calls the job and its state, or why Slurm could not be asked.
    pub outcome: Result<(Batch, SlurmState), String>,
}

/// What one round has learnt so far.
#[derive(Default)]
struct Round {
    /// By `SLURM_CONF` and `--clusters`, as a home can reach more than one cluster.
    queues: BTreeMap<(Option<OsString>, Option<String>), Result<Queue, Failure>>,
    /// Requests that Slurm takes no more of for now. Jobs that ask the same wait for the next
    /// round, and those for another partition or account go ahead.
    closed: BTreeMap<(Option<OsString>, Vec<String>), Failure>,
}

/// Blocks for as long as Slurm takes. `towerctl` is the program that the nodes are to run.
pub fn reconcile(orders: Vec<Order>, towerctl: &Path) -> Vec<Answer> {
    let mut round = Round::default();
    let answer = |order: Order| {
        let caller = Caller::read(&order.run).unwrap_or_default();
        let batch = order.batch();
        let outcome = round.settle(&order, &caller, towerctl);
        let outcome = outcome.or_else(|Failure { text, is_lasting }| match batch.id {
            None if is_lasting => Ok((batch, SlurmState::Refused(text))),
            // Whatever Slurm may have taken meanwhile finds that it is not wanted when it starts.
            None if order.desired != Desired::Run && !order.has_begun() => {
                Ok((batch, SlurmState::Forgotten))
            }
            _ => Err(text),
        });
        Answer { job: order.run.job().clone(), launch: order.launch.id, outcome }
    };
    orders.into_iter().map(answer).collect()
}

impl Round {
    fn settle(
        &mut self,
        order: &Order,
        caller: &Caller,
        towerctl: &Path,
    ) -> Result<(Batch, SlurmState), Failure> {
        let mut batch = order.batch();
        let clusters = batch.cluster.clone().or_else(|| order.clusters(caller));
        let mut rows = self.rows(order, caller, clusters.as_deref())?;
        let Some(first) = rows.first() else {
            if order.desired == Desired::Run && batch.id.is_none() && !order.has_begun() {
                let batch = self.submit(order, caller, towerctl)?;
                return Ok((batch, SlurmState::Waiting("just submitted".to_owned())));
            }
            return Ok((batch, SlurmState::Forgotten));
        };
        let id = first.id;
        batch.id = Some(id);
        // Of a federation's copies, any may be dropped, so none of several is taken for the job.
        if rows.len() == 1 && batch.cluster.is_none() {
            batch.cluster = first.cluster.clone();
        }
        // A listing of named clusters leaves out the rest of their federation.
        if clusters.is_some() && rows.iter().all(|row| row.slurm_state.is_none()) {
            rows.extend(self.rows(order, caller, Some("all")).unwrap_or_default());
        }

        let row = queue::liveliest(&rows);
        let slurm_state = row.and_then(|row| row.slurm_state.clone()).unwrap_or_else(|| {
            if order.has_begun() {
                SlurmState::Running(String::new())
            } else {
                SlurmState::Waiting("another cluster of the federation has it".to_owned())
            }
        });
        let flags: &[_] = match (order.desired, &slurm_state) {
            (Desired::Leave, SlurmState::Waiting(_)) => &["--state=PENDING"],
            (Desired::Kill, SlurmState::Waiting(_)) => &[],
            (Desired::Kill, SlurmState::Running(_)) => &["--full", "--signal=KILL"],
            _ => return Ok((batch, slurm_state)),
        };
        let cluster = row.and_then(|row| row.cluster.as_deref());
        // The next round shows whether it worked.
        call(command("scancel", caller, cluster).args(flags).arg(id.to_string())).ok();
        // A revoked job never does. Should it start after all, it finds that it is not wanted.
        if rows.iter().all(|row| row.slurm_state.is_none()) && !order.has_begun() {
            return Ok((batch, SlurmState::Forgotten));
        }
        Ok((batch, slurm_state))
    }

    /// What those clusters list of the job.
    fn rows(
        &mut self,
        order: &Order,
        caller: &Caller,
        clusters: Option<&str>,
    ) -> Result<Vec<Row>, Failure> {
        let key = (configuration(caller), clusters.map(str::to_owned));
        let queue = self.queues.entry(key).or_insert_with(|| Queue::list(caller, clusters));
        Ok(queue.as_ref().map_err(Failure::clone)?.find(&order.batch(), &order.launch.id))
    }

    fn submit(
        &mut self,
        order: &Order,
        caller: &Caller,
        towerctl: &Path,
    ) -> Result<Batch, Failure> {
        let request = (configuration(caller), order.request(caller));
        if let Some(failure) = self.closed.get(&request) {
            return Err(failure.clone());
        }
        order.submit(caller, towerctl).inspect_err(|failure| {
            if !failure.is_lasting {
                self.closed.insert(request, failure.clone());
            }
        })
    }
}

fn configuration(caller: &Caller) -> Option<OsString> {
    caller.variable("SLURM_CONF").map(ToOwned::to_owned)
}

impl Order {
    fn batch(&self) -> Batch {
        self.launch.batch.clone().unwrap_or_default()
    }

    fn has_begun(&self) -> bool {
        self.launch.has_begun(&self.run)
    }
}

/// Run from inside the job, whose processes Slurm then ends.
pub fn requeue_this_job() -> Result<(), String> {
    let id = std::env::var("SLURM_JOB_ID").map_err(|_| "SLURM_JOB_ID is not set")?;
    let mut scontrol = Command::new("scontrol");
    // The id is that of this node's cluster, whichever others the user has named.
    scontrol.env_remove("SLURM_CLUSTERS").args(["requeue", &id]);
    call(&mut scontrol).map(drop).map_err(|failure| failure.text)
}
