//! The user's jobs, as one call to squeue lists them.

use super::{Failure, call, command};
use crate::protocol::Caller;

#[derive(Clone, Debug, PartialEq)]
pub enum Sighting {
    /// With Slurm's reason.
    Waiting(String),
    /// On this node.
    Running(String),
    /// In this state, as in `CANCELLED`.
    Ended(String),
    /// Slurm drops a job from its list some minutes after its end.
    Forgotten,
    /// sbatch has turned it down for good.
    Refused(String),
}

pub(super) struct Queue {
    rows: Vec<Row>,
    /// Why it takes no more jobs for now.
    closed: Option<Failure>,
}

struct Row {
    id: u64,
    comment: String,
    sighting: Sighting,
}

impl Queue {
    pub fn list(caller: &Caller) -> Result<Self, Failure> {
        let flags = ["--me", "--all", "--states=all", "--noheader", "--format=%i|%T|%N|%k|%r"];
        call(command("squeue", caller).args(flags)).map(|listing| Self::parse(&listing))
    }

    fn parse(listing: &str) -> Self {
        let row = |line: &str| {
            let [id, state, node, comment, reason] = line.splitn(5, '|').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            Some(Row {
                id: id.parse().ok()?,
                comment: comment.to_owned(),
                sighting: Sighting::new(state, node, reason),
            })
        };
        Self { rows: listing.lines().filter_map(row).collect(), closed: None }
    }

    /// After a failure that will pass, such as a limit on submissions, the rest wait their round.
    pub fn admit(&mut self, submit: impl FnOnce() -> Result<u64, Failure>) -> Result<u64, Failure> {
        let outcome = self.closed.clone().map_or_else(submit, Err);
        self.closed = outcome.clone().err().filter(|failure| !failure.is_lasting);
        outcome
    }

    /// By `id` once that is known, and until then by the comment.
    pub fn find(&self, id: Option<u64>, launch: &str) -> Option<(u64, Sighting)> {
        let row =
            self.rows.iter().find(|row| id.map_or(row.comment == launch, |id| row.id == id))?;
        Some((row.id, row.sighting.clone()))
    }
}

impl Sighting {
    /// From the job state codes of squeue(1). One that is unknown here is never taken for an end.
    fn new(state: &str, node: &str, reason: &str) -> Self {
        match state {
            "RUNNING" | "COMPLETING" | "RESIZING" | "SIGNALING" | "STAGE_OUT" => {
                Self::Running(node.to_owned())
            }
            "BOOT_FAIL" | "CANCELLED" | "COMPLETED" | "DEADLINE" | "FAILED" | "NODE_FAIL"
            | "OUT_OF_MEMORY" | "PREEMPTED" | "REVOKED" | "TIMEOUT" => {
                Self::Ended(state.to_owned())
            }
            "SUSPENDED" | "STOPPED" => Self::Waiting(
                "suspended, and it follows no order but kill until that ends".to_owned(),
            ),
            "PENDING" if reason != "None" => Self::Waiting(reason.to_owned()),
            _ => Self::Waiting(state.to_lowercase()),
        }
    }

    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Waiting(_) | Self::Running(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_found_by_its_id_or_else_by_its_launch_among_the_users_others() {
        let queue = Queue::parse(
            "CLUSTER: main\n7_[1-9]|PENDING||(null)|Priority\n8|RUNNING|gpu3|a|b|None\n\
             9|PENDING||12-34|ReqNodeNotAvail, Reserved for maintenance\n10|NOVEL||56-78|None\n",
        );
        let waiting = |reason: &str| Sighting::Waiting(reason.to_owned());
        assert_eq!(
            queue.find(None, "12-34"),
            Some((9, waiting("ReqNodeNotAvail, Reserved for maintenance")))
        );
        assert_eq!(queue.find(Some(8), "12-34"), Some((8, Sighting::Running("gpu3".to_owned()))));
        assert_eq!(queue.find(Some(10), "56-78"), Some((10, waiting("novel"))));
        assert_eq!(queue.find(None, "9"), None);
    }
}
