//! Options that several commands share.

use std::{num::NonZero, path::Path};

use anyhow::{Result, ensure};
use clap::{
    Args,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
};
use towerctl_kinds::{Kind, Layers, preset_names};
use towerctl_run::{Home, JobName, RunDir, Sweep, settings::Assignment};
use towerctl_supervisor::{Client, Schedule, Started};

use crate::{output, wait};

#[derive(Args)]
pub struct Changes {
    /// Change a setting. `towerctl settings KIND` lists them
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<Assignment>,
}

#[derive(Args)]
pub struct Preset {
    /// Defaults to start from [default: the one that config.toml names, else quick]
    #[arg(long, value_parser = PossibleValuesParser::new(preset_names()))]
    pub preset: Option<String>,
    #[command(flatten)]
    pub changes: Changes,
}

impl Preset {
    pub fn layers(&self, home: &Home) -> Result<Layers> {
        Ok(Layers::load(home, self.preset.as_deref())?.with(&self.changes.set))
    }
}

#[derive(Args)]
pub struct NewJob {
    /// Name for the job, or for the group
    #[arg(long, value_name = "JOB")]
    pub name: Option<JobName>,
    /// Show its progress until it has finished, and fail unless it is done
    #[arg(long)]
    wait: bool,
    /// Start only once this job or group is done. Repeat it for more
    #[arg(long, value_name = "JOB")]
    after: Vec<JobName>,
    /// Run one at a time, in order, with the other jobs of this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<JobName>,
}

#[derive(Args)]
pub struct Sweeps {
    /// Queue a group with a job for each value, as in rate=0.1,0.2 or seed=1..10. Repeat it for a
    /// grid. With the name of a group, it adds the jobs that the group lacks
    #[arg(long, value_name = "KEY=A,B,C")]
    pub sweep: Vec<Sweep>,
    /// How many of the group's jobs run at once [default: one for each core, or all under Slurm]
    #[arg(long, value_name = "N", requires = "sweep")]
    pub parallel: Option<NonZero<usize>>,
}

impl NewJob {
    pub fn schedule(&self, client: &mut Client) {
        client.set_schedule(Schedule { after: self.after.clone(), queue: self.queue.clone() });
    }

    pub fn announce(&self, client: &mut Client, started: &Started) -> Result<()> {
        output::warn(&started.warnings);
        say!("queued {}", started.name)?;
        if self.wait { wait::for_job(client, &started.name) } else { Ok(()) }
    }
}

pub fn kinds(kinds: impl Iterator<Item = Kind>) -> impl TypedValueParser<Value = Kind> {
    let described = kinds.map(|kind| PossibleValue::new(kind.name()).help(kind.summary()));
    PossibleValuesParser::new(described).try_map(|name| name.parse::<Kind>())
}

pub fn check_metrics<'a>(named: impl Iterator<Item = &'a String>, known: &[String]) -> Result<()> {
    for name in named {
        ensure!(
            known.contains(name),
            "no metric is called {name:?}; there are {}",
            known.join(", ")
        );
    }
    Ok(())
}

/// What to call the job that a file is imported into.
pub fn job_stem(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    stem.parse::<JobName>().map_or(Kind::Import.to_string(), |name| name.to_string())
}

/// For commands that read a job's files, and so work while the supervisor does not.
pub fn existing_run(home: &Home, job: &JobName) -> Result<RunDir> {
    let run = home.run(job);
    ensure!(
        run.path().is_dir(),
        "no job is called {job}; `towerctl status` lists them, also those of a group"
    );
    Ok(run)
}
