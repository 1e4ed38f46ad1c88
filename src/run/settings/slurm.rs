//! What a job asks of Slurm. config/full.toml says what each setting means.

use std::time::Duration;

use strum::{EnumString, VariantNames};

use super::reader::{Read, Reader, bytes, choice, duration, verbatim, whole};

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

#[derive(Clone, Debug, PartialEq)]
pub struct Slurm {
    pub partition: Option<String>,
    pub account: Option<String>,
    /// As `--gpus` takes it. `None` is one for a job that can use one.
    pub gpus: Option<String>,
    pub cpus: usize,
    pub memory_bytes: Option<u64>,
    pub time: Option<Duration>,
    /// How long before its time limit the job is told to save.
    pub warning: Duration,
    pub flags: Vec<String>,
    pub poll: Duration,
}

#[derive(PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Launcher {
    Local,
    Slurm,
}

impl Slurm {
    /// `None` for a job that runs on the supervisor's machine.
    pub(super) fn read(reader: &Reader) -> Read<Option<Self>> {
        const USUAL_WARNING: Duration = Duration::from_secs(180);
        const LONGEST_WARNING: Duration = Duration::from_secs(65_535);
        let time = reader.optional("slurm.time", duration)?;
        let usual = time.map_or(USUAL_WARNING, |time| USUAL_WARNING.min(time / 4));
        let warning = reader.optional("slurm.warning", duration)?.unwrap_or(usual);
        let leaves_time = warning < time.unwrap_or(LONGEST_WARNING).min(LONGEST_WARNING);
        reader.require(leaves_time, "slurm.warning", "it must be less than slurm.time and 18h")?;
        let slurm = Self {
            partition: reader.optional("slurm.partition", verbatim)?,
            account: reader.optional("slurm.account", verbatim)?,
            gpus: match reader.text("slurm.gpus") {
                "none" => Some("0".to_owned()),
                _ => reader.optional("slurm.gpus", gpus)?,
            },
            cpus: reader.get("slurm.cpus", whole(1..=1024))?,
            memory_bytes: reader.optional("slurm.memory", bytes)?,
            time,
            warning,
            flags: reader.optional("slurm.flags", flags)?.unwrap_or_default(),
            poll: reader.get("slurm.poll", duration)?,
        };
        Ok((reader.get::<Launcher>("launcher", choice)? == Launcher::Slurm).then_some(slurm))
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
    pub(super) fn asks_for_gpus(&self) -> Option<bool> {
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

fn gpus(text: &str) -> Result<String, String> {
    let count = text.rsplit(':').next().unwrap_or_default().parse::<u16>();
    count
        .map(|count| if count == 0 { "0" } else { text }.to_owned())
        .map_err(|_| "auto, a count, or a type and a count as in a100:1".to_owned())
}

/// A word without a dash would be taken for the batch script.
fn flags(text: &str) -> Result<Vec<String>, String> {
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
