//! The call to sbatch.

use std::path::Path;

use towerctl_run::{
    Settings,
    files::{self, Durability},
    settings::Slurm,
};

use super::{Failure, Order, call, command};
use crate::{process::LAUNCH_VARIABLE, protocol::Caller};

/// The same for every job: whatever a user has typed reaches it as arguments, or not at all. The
/// keeper takes the shell's place, and so gets the signals that are meant for the script.
const SCRIPT: &str = "#!/bin/sh\nlog=$1\nshift\nexec \"$@\" 2>>\"$log\"\n";

impl Order {
    /// Returns Slurm's id for the job.
    pub(super) fn submit(&self, caller: &Caller, towerctl: &Path) -> Result<u64, Failure> {
        let (run, script) = (&self.run, self.run.path().join("batch.sh"));
        let passing =
            |error: anyhow::Error| Failure { text: format!("{error:#}"), is_lasting: false };
        files::replace(&script, SCRIPT.as_bytes(), Durability::Synced).map_err(passing)?;
        // Made here, since the shell would leave it open to others.
        files::open_append(&run.output_path()).map_err(passing)?;

        let mut sbatch = command("sbatch", caller);
        sbatch.env(LAUNCH_VARIABLE, &self.launch.id).env_remove("CUDA_VISIBLE_DEVICES");
        sbatch
            .args(self.settings.shared.slurm.iter().flat_map(|slurm| flags(slurm, &self.settings)));
        // Last, so that they win over the user's. --output would read a % in a path as a pattern.
        sbatch.args(["--parsable", "--export=ALL", "--chdir=/", "--output=/dev/null"]);
        sbatch.args([format!("--job-name={}", run.job()), format!("--comment={}", self.launch.id)]);
        sbatch.args([&script, &run.output_path()]).arg(towerctl);
        sbatch.args(["keep", "--slurm", "--home"]).arg(run.home().path()).arg(run.job().as_str());

        let printed = call(&mut sbatch)?;
        let id =
            printed.lines().last().and_then(|line| line.split(';').next()?.trim().parse().ok());
        id.ok_or_else(|| passing(anyhow::anyhow!("sbatch printed \"{printed:.200}\" and no id")))
    }
}

fn flags(slurm: &Slurm, settings: &Settings) -> Vec<String> {
    let gpus = slurm.gpus.clone().or(settings.wants_gpu().then(|| "1".to_owned()));
    let valued = [
        ("partition", slurm.partition.clone()),
        ("account", slurm.account.clone()),
        ("gpus", gpus.filter(|gpus| gpus != "0")),
        ("cpus-per-task", Some(slurm.cpus.to_string())),
        ("mem", slurm.memory_bytes.map(|bytes| format!("{}M", bytes.div_ceil(1 << 20)))),
        ("time", slurm.time.map(|time| time.as_secs().div_ceil(60).max(1).to_string())),
        ("signal", Some(format!("B:USR1@{}", slurm.warning.as_secs()))),
    ];
    let valued =
        valued.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
    let fixed = ["--nodes=1", "--ntasks=1", "--requeue"].map(String::from);
    fixed.into_iter().chain(valued).chain(slurm.flags.iter().cloned()).collect()
}

#[cfg(test)]
mod tests {
    use towerctl_run::{Kind, settings::Layers};

    use super::*;

    fn flags_of(kind: Kind, changes: &[&str]) -> Result<String, String> {
        let changes: Vec<_> =
            ["launcher=slurm"].iter().chain(changes).map(|it| it.parse().unwrap()).collect();
        let settings = Layers::preset("full")
            .unwrap()
            .with(&changes)
            .job(kind)
            .map_err(|error| error.problem)?;
        Ok(flags(settings.shared.slurm.as_ref().unwrap(), &settings)[3..].join("|"))
    }

    #[test]
    fn each_setting_is_one_flag_and_only_a_job_that_can_use_a_gpu_asks_for_one() {
        let changes =
            ["slurm.account=a b", "slurm.time=90s", "slurm.flags=--qos=x '--constraint=p&q r'"];
        let expected = "--account=a b|--gpus=1|--cpus-per-task=8|--mem=30518M|--time=2|\
                        --signal=B:USR1@22|--qos=x|--constraint=p&q r";
        assert_eq!(flags_of(Kind::Ppo, &changes).unwrap(), expected);
        assert!(!flags_of(Kind::Demos, &[]).unwrap().contains("gpus"));
    }

    #[test]
    fn settings_that_slurm_would_misread_are_refused() {
        for (changes, expected) in [
            (&["slurm.flags=--qos long"][..], "with their values attached"),
            (&["slurm.flags=--arr=1-3"], "other than --array"),
            (&["slurm.flags=-t2"], "set slurm.time"),
            (&["slurm.gpus=some"], "as in a100:1"),
            (&["slurm.time=90"], "with its unit"),
            (&["slurm.time=5m", "slurm.warning=5m"], "less than slurm.time"),
        ] {
            assert!(flags_of(Kind::Ppo, changes).unwrap_err().contains(expected), "{expected}");
        }
    }
}
