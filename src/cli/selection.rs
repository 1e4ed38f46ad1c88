//! Choosing several jobs, by their names, their groups or patterns.

use anyhow::{Result, ensure};
use clap::Args;
use glob::Pattern;
use towerctl_run::{JobName, settings::Assignment};
use towerctl_supervisor::{Client, Error};

#[derive(Args)]
pub struct Selection {
    /// Jobs, groups for all their jobs, or patterns in quotes such as 'eval-*'
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// Let a pattern match archived jobs too
    #[arg(long)]
    all: bool,
}

pub struct Chosen {
    /// Oldest first, and each once.
    pub jobs: Vec<JobName>,
    /// The words that are no patterns.
    pub named: Vec<JobName>,
}

impl Selection {
    pub fn of(job: &JobName) -> Self {
        Self { jobs: vec![job.to_string()], all: false }
    }

    pub fn with_archived(self) -> Self {
        Self { all: true, ..self }
    }

    /// Takes out the words such as `rate=0.1`.
    pub fn take_assignments(&mut self) -> Vec<Assignment> {
        let assignments = Vec::from_iter(self.jobs.iter().filter_map(|word| word.parse().ok()));
        self.jobs.retain(|word| word.parse::<Assignment>().is_err());
        assignments
    }

    /// Fails if any word means no job, so that a slip of the finger changes nothing.
    pub fn choose(&self, client: &mut Client) -> Result<Chosen> {
        ensure!(!self.jobs.is_empty(), Error::Invalid("name a job".to_owned()));
        let mut jobs = Vec::new();
        let mut named = Vec::new();
        for word in &self.jobs {
            if word.contains(['*', '?', '[']) {
                let pattern = Pattern::new(word)
                    .map_err(|error| Error::Invalid(format!("{word:?} is no pattern: {error}")))?;
                let mut matches = client.overview()?.jobs;
                matches.retain(|job| {
                    pattern.matches(job.name.as_str()) && (self.all || !job.archived)
                });
                ensure!(
                    !matches.is_empty(),
                    "no job matches {word:?}; `towerctl status` lists them"
                );
                jobs.extend(matches);
            } else {
                let name =
                    word.parse::<JobName>().map_err(|error| Error::Invalid(error.to_string()))?;
                jobs.extend(client.jobs_called(&name)?);
                named.push(name);
            }
        }
        jobs.sort_by_key(|job| (job.created, job.name.clone()));
        jobs.dedup_by(|left, right| left.name == right.name);
        Ok(Chosen { jobs: jobs.into_iter().map(|job| job.name).collect(), named })
    }
}
