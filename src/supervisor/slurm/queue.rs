//! The user's jobs, as one call to squeue lists them.

use super::{Failure, call, command};
use crate::{launch::Batch, protocol::Caller};

#[derive(Clone, Debug, PartialEq)]
pub enum SlurmState {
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
}

/// In a federation a job has one for each cluster that holds a copy of it.
#[derive(Clone, Debug)]
pub(super) struct Row {
    pub id: u64,
    /// Only in a listing of named clusters.
    pub cluster: Option<String>,
    comment: String,
    /// `None` for `REVOKED`, which says only that the job is another cluster's business. That is
    /// printed while the job waits or runs there, and also after its end.
    pub slurm_state: Option<SlurmState>,
}

impl Queue {
    pub fn list(caller: &Caller, clusters: Option<&str>) -> Result<Self, Failure> {
        // The header stays, as a single cluster's name would go with it. Without --sibling, a
        // revoked copy hides the one that runs.
        let flags = ["--me", "--all", "--sibling", "--states=all", "--format=%i|%T|%N|%k|%r"];
        call(command("squeue", caller, clusters).args(flags)).map(|listing| Self::parse(&listing))
    }

    fn parse(listing: &str) -> Self {
        let mut cluster = None;
        let mut rows = Vec::new();
        for line in listing.lines() {
            if let Some(name) = line.strip_prefix("CLUSTER: ") {
                cluster = Some(name.trim().to_owned());
            } else if let [id, state, node, comment, reason] =
                line.splitn(5, '|').collect::<Vec<_>>()[..]
                && let Ok(id) = id.parse()
            {
                let slurm_state =
                    (state != "REVOKED").then(|| SlurmState::new(state, node, reason));
                let comment = comment.to_owned();
                rows.push(Row { id, cluster: cluster.clone(), comment, slurm_state });
            }
        }
        Self { rows }
    }

    /// By the id once that is known, and until then by the comment. Another cluster may have given
    /// the same id to another job, so there the comment must agree too.
    pub fn find(&self, batch: &Batch, launch: &str) -> Vec<Row> {
        let is_its = |row: &&Row| match batch.id {
            Some(id) => row.id == id && (row.cluster == batch.cluster || row.comment == launch),
            None => row.comment == launch,
        };
        self.rows.iter().filter(is_its).cloned().collect()
    }
}

/// The copy that speaks for the job.
pub(super) fn liveliest(rows: &[Row]) -> Option<&Row> {
    rows.iter().min_by_key(|row| match row.slurm_state {
        Some(SlurmState::Running(_)) => 0,
        Some(SlurmState::Waiting(_)) => 1,
        Some(_) => 2,
        None => 3,
    })
}

impl SlurmState {
    /// From the job state codes of squeue(1). One that is unknown here is never taken for an end.
    fn new(state: &str, node: &str, reason: &str) -> Self {
        match state {
            "RUNNING" | "COMPLETING" | "RESIZING" | "SIGNALING" | "STAGE_OUT" => {
                Self::Running(node.to_owned())
            }
            "BOOT_FAIL" | "CANCELLED" | "COMPLETED" | "DEADLINE" | "FAILED" | "NODE_FAIL"
            | "OUT_OF_MEMORY" | "PREEMPTED" | "TIMEOUT" => Self::Ended(state.to_owned()),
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

    fn find(queue: &Queue, id: Option<u64>, launch: &str) -> Option<(u64, SlurmState)> {
        let rows = queue.find(&Batch { id, cluster: None }, launch);
        let row = liveliest(&rows)?;
        Some((row.id, row.slurm_state.clone()?))
    }

    #[test]
    fn a_job_is_found_by_its_id_or_else_by_its_launch_among_the_users_others() {
        let queue = Queue::parse(
            "JOBID|STATE|NODELIST|COMMENT|REASON\n7_[1-9]|PENDING||(null)|Priority\n\
             8|RUNNING|gpu3|a|b|None\n\
             9|PENDING||12-34|ReqNodeNotAvail, Reserved for maintenance\n10|NOVEL||56-78|None\n",
        );
        let waiting = |reason: &str| SlurmState::Waiting(reason.to_owned());
        assert_eq!(
            find(&queue, None, "12-34"),
            Some((9, waiting("ReqNodeNotAvail, Reserved for maintenance")))
        );
        assert_eq!(find(&queue, Some(8), "12-34"), Some((8, SlurmState::Running("gpu3".into()))));
        assert_eq!(find(&queue, Some(10), "56-78"), Some((10, waiting("novel"))));
        assert_eq!(find(&queue, None, "9"), None);
    }

    #[test]
    fn another_clusters_job_with_the_same_id_is_not_taken_for_ours() {
        let queue = Queue::parse(
            "CLUSTER: east\n8|RUNNING|e1|(null)|None\n\nCLUSTER: west\n8|FAILED|w1|12-34|None\n",
        );
        assert_eq!(find(&queue, Some(8), "12-34"), Some((8, SlurmState::Ended("FAILED".into()))));
    }

    #[test]
    fn a_revoked_copy_gives_way_to_the_one_that_ran() {
        for (state, expected) in [
            ("RUNNING", SlurmState::Running("w1".into())),
            ("TIMEOUT", SlurmState::Ended("TIMEOUT".into())),
        ] {
            let queue = Queue::parse(&format!("8|REVOKED||12-34|None\n8|{state}|w1|12-34|None"));
            assert_eq!(find(&queue, Some(8), "12-34"), Some((8, expected)));
        }
    }

    #[test]
    fn a_launch_that_was_stored_without_a_cluster_opens() {
        let batch: Batch = serde_json::from_str(r#"{"id": 8}"#).unwrap();
        assert_eq!(batch, Batch { id: Some(8), cluster: None });
    }
}
