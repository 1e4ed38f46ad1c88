//! What a job asks of Slurm.

use std::time::Duration;

use strum::{EnumString, VariantNames};

use super::{Derived, Read, Reader, parsers::*};

const USUAL_WARNING: Duration = Duration::from_secs(180);
const LONGEST_WARNING: Duration = Duration::from_secs(65_535);
/// With the first two, the warning would not fit the limit. With the others, one submission is no
/// longer one job that squeue lists at once.
const UNWORKABLE_FLAGS: [(&str, Option<&str>); 7] = [
    ("--time", Some("-t")),
    ("--signal", None),
    ("--array", Some("-a")),
    ("--wait", Some("-W")),
    ("--help", Some("-h")),
    ("--wrap", None),
    ("--test-only", None),
];

crate::settings! {
    pub struct Slurm {
        /// local, or slurm to submit the job with sbatch.
        launcher: Launcher = "local", choice;
        /// Slurm's partition, or auto for its default.
        pub partition as "slurm.partition": Option<String> = "auto", optional(verbatim);
        /// The account to charge, or auto for your default.
        pub account as "slurm.account": Option<String> = "auto", optional(verbatim);
        /// GPUs for a job that can use them, as in 1 or a100:1. auto is one, and 0 trains on the
        /// CPU.
        pub gpus as "slurm.gpus": Option<String> = "auto", gpus;
        /// Cores to ask for, which is also what threads=auto gives.
        pub cpus as "slurm.cpus": usize = "8", whole(1..=1024);
        /// Memory to ask for, or auto for the partition's default.
        pub memory_bytes as "slurm.memory": Option<u64> = "32GB", optional(bytes);
        /// Time limit of each allocation, or auto for the partition's default.
        pub time as "slurm.time": Option<Duration> = "auto", optional(duration);
        /// How long before that limit the job saves and requeues. auto is 3m, or a quarter of a
        /// short limit.
        warning as "slurm.warning": Option<Duration> = "auto", optional(duration);
        /// More flags for sbatch, as in --qos=long --constraint=a100, or none.
        pub flags as "slurm.flags": Vec<String> = "none", flags;
        /// Longest wait between two calls to squeue.
        pub poll as "slurm.poll": Duration = "30s", duration;
    };
}

#[derive(Clone, Debug, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Launcher {
    Local,
    Slurm,
}

/// `None` for a job that runs on the supervisor's machine.
impl Derived for Option<Slurm> {
    type Keys = Slurm;

    fn derive(slurm: Slurm, reader: &Reader) -> Read<Self> {
        let leaves_time =
            slurm.warning() < slurm.time.unwrap_or(LONGEST_WARNING).min(LONGEST_WARNING);
        reader.require(leaves_time, "slurm.warning", "it must be less than slurm.time and 18h")?;
        Ok((slurm.launcher == Launcher::Slurm).then_some(slurm))
    }
}

impl Slurm {
    /// How long before its time limit the job is told to save.
    pub fn warning(&self) -> Duration {
        self.warning.unwrap_or(self.time.map_or(USUAL_WARNING, |time| USUAL_WARNING.min(time / 4)))
    }

    /// Those that `slurm.flags` names, as `--clusters` takes them.
    pub fn clusters(&self) -> Option<&str> {
        self.flag_values(&["--clusters=", "--cluster=", "-M"]).last()
    }

    /// Whether `slurm.flags` ask for GPUs in their own way, as a site without `--gpus` needs.
    pub fn flags_ask_for_gpus(&self) -> bool {
        let mut resources = self.flag_values(&["--gres="]).flat_map(|list| list.split(','));
        resources.any(|resource| resource.starts_with("gpu"))
            || self.flag_values(&["--gpus", "-G"]).next().is_some()
    }

    /// `None` where that is left to the kind of job.
    pub fn asks_for_gpus(&self) -> Option<bool> {
        if self.flags_ask_for_gpus() {
            return Some(true);
        }
        self.gpus.as_deref().map(|gpus| gpus != "0")
    }

    /// `None` where the partition or a flag decides, and for 0, which asks for a whole node's.
    pub(crate) fn known_memory(&self) -> Option<u64> {
        let is_overridden = self.flag_values(&["--mem="]).next().is_some();
        self.memory_bytes.filter(|&bytes| bytes > 0 && !is_overridden)
    }

    /// What follows one of these `starts` in each of `slurm.flags`.
    fn flag_values<'a>(&'a self, starts: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let value = |flag: &'a String| starts.iter().find_map(|start| flag.strip_prefix(start));
        self.flags.iter().filter_map(value)
    }
}

fn gpus(text: &str) -> Result<Option<String>, String> {
    match (text, text.rsplit(':').next().unwrap_or_default().parse::<u16>()) {
        ("none", _) | (_, Ok(0)) => Ok(Some("0".to_owned())),
        (_, Ok(_)) => Ok(Some(text.to_owned())),
        _ if is_unset(text) => Ok(None),
        _ => Err("auto, a count, or a type and a count as in a100:1".to_owned()),
    }
}

/// A word without a dash would be taken for the batch script.
fn flags(text: &str) -> Result<Vec<String>, String> {
    if is_unset(text) {
        return Ok(Vec::new());
    }
    let words = shlex::split(text).filter(|words| words.iter().all(|word| word.starts_with('-')));
    let words =
        words.ok_or("flags with their values attached, as in --qos=long --constraint=a100")?;
    // sbatch also takes the start of a flag's name.
    let is_used = |&(long, short): &(&str, Option<&str>)| {
        let mut names = words.iter().filter_map(|word| word.split('=').next());
        names.any(|name| {
            long.starts_with(name) || short.is_some_and(|short| name.starts_with(short))
        })
    };
    match UNWORKABLE_FLAGS.into_iter().find(is_used) {
        Some(("--time" | "--signal", _)) => {
            Err("no time or signal: set slurm.time and slurm.warning".to_owned())
        }
        Some((flag, _)) => {
            Err(format!("flags other than {flag}, with which the job cannot be followed"))
        }
        None => Ok(words),
    }
}
