//! The call to sbatch.

use std::path::Path;

use towerctl_kinds::Settings;
use towerctl_run::{
    files::{self, Durability},
    settings::{Device, Slurm},
};

use super::{Failure, Order, call, command};
use crate::{launch::Batch, process::LAUNCH_VARIABLE, protocol::Caller};

/// The same for every job: whatever a user has typed reaches it as arguments, or not at all. The
/// keeper takes the shell's place, and so gets the signals that are meant for the script.
const SCRIPT: &str = "#!/bin/sh\nlog=$1\nshift\nexec \"$@\" 2>>\"$log\"\n";

impl Order {
    /// The clusters among which sbatch is to choose, by its own order of precedence.
    pub(super) fn clusters(&self, caller: &Caller) -> Option<String> {
        let flag = self.settings.shared.slurm.as_ref().and_then(Slurm::clusters);
        let variable = |name| caller.variable(name)?.to_str().filter(|names| !names.is_empty());
        let names = flag.or(variable("SLURM_CLUSTERS")).or(variable("SBATCH_CLUSTERS"));
        names.map(str::to_owned)
    }

    /// The flags that say what the job asks for, and of whom.
    pub(super) fn request(&self, caller: &Caller) -> Vec<String> {
        let clusters = self.clusters(caller).map(|names| format!("--clusters={names}"));
        let slurm = self.settings.shared.slurm.iter();
        slurm.flat_map(|slurm| flags(slurm, &self.settings)).chain(clusters).collect()
    }

    pub(super) fn submit(&self, caller: &Caller, towerctl: &Path) -> Result<Batch, Failure> {
        let run = &self.run;
        let script = self.run.path().join("batch.sh");
        let passing =
            |error: anyhow::Error| Failure { text: format!("{error:#}"), is_lasting: false };
        files::replace(&script, SCRIPT.as_bytes(), Durability::Synced).map_err(passing)?;
        // Made here, since the shell would leave it open to others.
        files::open_append(&run.output_path()).map_err(passing)?;

        let mut sbatch = command("sbatch", caller, None);
        sbatch.env(LAUNCH_VARIABLE, &self.launch.id).env_remove("CUDA_VISIBLE_DEVICES");
        sbatch.args(self.request(caller));
        // Last, so that they win over the user's. --output would read a % in a path as a pattern.
        sbatch.args(["--parsable", "--export=ALL", "--chdir=/", "--output=/dev/null"]);
        sbatch.args([format!("--job-name={}", run.job()), format!("--comment={}", self.launch.id)]);
        sbatch.args([&script, &run.output_path()]).arg(towerctl);
        sbatch.args(["keep", "--slurm", "--home"]).arg(run.home().path()).arg(run.job().as_str());

        let printed = call(&mut sbatch)?;
        let batch = printed.lines().rev().find_map(parse_receipt);
        batch.ok_or_else(|| passing(anyhow::anyhow!("sbatch printed \"{printed:.200}\" and no id")))
    }
}

/// `ID` or `ID;CLUSTER`.
fn parse_receipt(line: &str) -> Option<Batch> {
    let mut parts = line.trim().split(';');
    let id = parts.next()?.parse().ok()?;
    Some(Batch { id: Some(id), cluster: parts.next().map(str::to_owned) })
}

fn flags(slurm: &Slurm, settings: &Settings) -> Vec<String> {
    let valued = [
        ("partition", slurm.partition.clone()),
        ("account", slurm.account.clone()),
        ("gpus", gpus(slurm, settings)),
        ("cpus-per-task", Some(slurm.cpus.to_string())),
        ("mem", slurm.memory_bytes.map(|bytes| format!("{}M", bytes.div_ceil(1 << 20)))),
        ("time", slurm.time.map(|time| time.as_secs().div_ceil(60).max(1).to_string())),
        ("signal", Some(format!("B:USR1@{}", slurm.warning().as_secs()))),
    ];
    let valued =
        valued.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
    let requeue = if settings.may_run_again() { "--requeue" } else { "--no-requeue" };
    let fixed = ["--nodes=1", "--ntasks=1", requeue].map(String::from);
    fixed.into_iter().chain(valued).chain(slurm.flags.iter().cloned()).collect()
}

/// The value of `--gpus`, for a job that will use them and has not asked in another way.
fn gpus(slurm: &Slurm, settings: &Settings) -> Option<String> {
    // Slurm numbers a job's cards from 0.
    let enough = match settings.shared.device {
        Some(Device::Cuda(index)) => index.saturating_add(1),
        _ => settings.gpu_count().unwrap_or(1),
    };
    let stated = slurm.gpus.clone().filter(|gpus| gpus != "0");
    (settings.wants_gpu() && !slurm.flags_ask_for_gpus())
        .then(|| stated.unwrap_or_else(|| enough.to_string()))
}

#[cfg(test)]
mod tests {
    use towerctl_kinds::{Kind, Layers};

    use super::*;

    fn settings_of(kind: Kind, changes: &[&str]) -> Result<Settings, String> {
        let changes: Vec<_> =
            ["launcher=slurm"].iter().chain(changes).map(|it| it.parse().unwrap()).collect();
        Layers::preset("full").unwrap().with(&changes).job(kind).map_err(|error| error.problem)
    }

    fn flags_of(kind: Kind, changes: &[&str]) -> Result<String, String> {
        let settings = settings_of(kind, changes)?;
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
    fn a_job_asks_for_a_gpu_exactly_if_it_will_open_one() {
        for (kind, changes, expected) in [
            (Kind::Ppo, &["slurm.gpus=0"][..], None),
            (Kind::Ppo, &["slurm.gpus=a100:0"], None),
            (Kind::Ppo, &["slurm.gpus=0", "device=cuda:1"], Some("--gpus=2")),
            (Kind::Ppo, &["slurm.gpus=0", "slurm.flags=--gres=gpu:1"], Some("--gres=gpu:1")),
            (Kind::Ppo, &["slurm.flags=--gpus-per-node=1"], Some("--gpus-per-node=1")),
            (Kind::Ppo, &["slurm.gpus=1", "device=cpu"], None),
            (Kind::Demos, &["slurm.gpus=a100:1"], None),
            (Kind::Eval, &["slurm.gpus=a100:1"], Some("--gpus=a100:1")),
            (Kind::Eval, &["slurm.gpus=a100:1", "player=random"], None),
            (Kind::Dqn, &[], None),
            (Kind::Dqn, &["problem=tiger"], None),
            (Kind::Dqn, &["device=cuda:0"], Some("--gpus=1")),
            (Kind::Dqn, &["slurm.gpus=1"], Some("--gpus=1")),
            (Kind::Dqn, &["problem=tower"], Some("--gpus=1")),
            (Kind::Dqn, &["qnetwork=dense:1024:relu dense:actions"], Some("--gpus=1")),
            (Kind::Exec, &[], None),
            (Kind::Exec, &["slurm.gpus=4"], Some("--gpus=4")),
            (Kind::Exec, &["gpu.count=4"], Some("--gpus=4")),
            (Kind::Exec, &["gpu.count=2", "slurm.gpus=a100:2"], Some("--gpus=a100:2")),
            (Kind::Exec, &["slurm.gpus=0", "gpu.memory=1GB"], Some("--gpus=1")),
        ] {
            let flags = flags_of(kind, changes).unwrap();
            let asked: Vec<_> = flags.split('|').filter(|flag| flag.contains("gpu")).collect();
            assert_eq!(asked, expected.as_slice(), "{changes:?}");
            assert_eq!(settings_of(kind, changes).unwrap().wants_gpu(), expected.is_some());
        }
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
