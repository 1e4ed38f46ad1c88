//! Running Slurm's commands, and telling an error that will pass from a refusal.

use std::{
    io::ErrorKind,
    process::{Command, Stdio},
};

use crate::protocol::Caller;

/// What sbatch says when another try may succeed, in lower case. The words are those of
/// `slurm_errno.c` and `sbatch.c` in Slurm 22.05 to 26.05, as every error has the same exit status.
const PASSING: &[&str] = &[
    // The controller does not answer, or its backup has yet to take over.
    "unable to contact slurm controller",
    "socket timed out",
    "connection timed out",
    "communication connection failure",
    "zero bytes were transmitted",
    "standby mode",
    // It is busy.
    "temporarily",
    "rate limit exceeded",
    // The queue is full, or the user's share of it is.
    "maxjobcount limit reached",
    "unable to create job record, try again",
    "maxsubmit",
    "grpsubmit",
    // An administrator has closed the partition or the cluster.
    "partition not available (inactive or drain)",
    "system submissions disabled",
];

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub text: String,
    pub is_lasting: bool,
}

/// With the user's variables, but for those that would filter a listing, change its form or
/// choose a cluster. `clusters` does that instead, as `--clusters` takes them.
pub(super) fn command(program: &str, caller: &Caller, clusters: Option<&str>) -> Command {
    const UNWANTED: [&str; 6] = [
        "SQUEUE_",
        "SCANCEL_",
        "SBATCH_ARRAY_INX",
        "SBATCH_WAIT",
        "SBATCH_CLUSTERS",
        "SLURM_CLUSTERS",
    ];
    let wanted = caller.variables.iter().filter(|(name, _)| {
        !UNWANTED.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    let mut command = Command::new(program);
    command.env_clear().envs(wanted.cloned());
    command.args(clusters.map(|names| format!("--clusters={names}")));
    command
}

/// Returns what it printed.
pub(super) fn call(command: &mut Command) -> Result<String, Failure> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|error| Failure {
        text: format!("cannot run {program}, which launcher=slurm needs on PATH: {error}"),
        is_lasting: error.kind() == ErrorKind::NotFound,
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let text = String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ");
    let is_lasting = program == "sbatch" && !will_pass(&text);
    Err(Failure { text, is_lasting })
}

fn will_pass(error: &str) -> bool {
    let error = error.to_lowercase();
    PASSING.iter().any(|phrase| error.contains(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_or_closed_cluster_is_waited_for_and_a_bad_request_is_not() {
        for error in [
            "MaxJobCount limit reached",
            "Unable to create job record, try again",
            "Required partition not available (inactive or drain)",
            "System submissions disabled",
            "Rate limit exceeded, please retry momentarily",
            "Rate limit exceeded, please retry later",
            "Slurm backup controller in standby mode",
            "Controller is in standby mode, try a different controller",
        ] {
            assert!(will_pass(error), "{error}");
        }
        for error in [
            "Invalid partition name specified",
            "Requested node configuration is not available",
            "Requested partition configuration not available now",
            "Invalid account or account/partition combination specified",
        ] {
            assert!(!will_pass(error), "{error}");
        }
    }
}
