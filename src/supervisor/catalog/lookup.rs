//! Finding the checkpoint that a user's reference names.

use anyhow::{Context, Result, bail, ensure};
use towerctl_kinds::{InputError, Settings, resolve_inputs};
use towerctl_run::{CheckpointRef, Inputs, JobName};

use super::Catalog;
use crate::CheckpointView;

/// Fewer digits would let a mistyped tag pass for an id.
const MIN_PREFIX: usize = 4;

impl Catalog {
    /// `reference` is a tag, `JOB:latest`, `JOB:best`, `JOB:<step>` or the start of an id.
    pub fn find(&self, reference: &str) -> Result<CheckpointView> {
        if let Some(tagged) = self.tagged(reference) {
            return self.view(tagged).with_context(|| format!("the tag {reference} leads nowhere"));
        }
        match reference.split_once(':') {
            Some((job, which)) => self.find_in_job(&job.parse()?, which),
            None => self.find_by_id(reference),
        }
    }

    pub fn view(&self, reference: &CheckpointRef) -> Result<CheckpointView> {
        let located = reference.located(&self.home);
        let found = self.list(&located.job)?.into_iter().find(|view| view.reference == located);
        found.with_context(|| format!("checkpoint {reference} is gone or damaged"))
    }

    /// The checkpoints that a job with these settings would read if it started now.
    pub fn inputs_for(&self, settings: &Settings) -> Result<Inputs, InputError> {
        resolve_inputs(settings, |reference| self.find(reference)?.open(&self.home))
    }

    fn find_in_job(&self, job: &JobName, which: &str) -> Result<CheckpointView> {
        ensure!(self.jobs.contains_key(job), "no job is called {job}");
        let views = self.list(job)?;
        ensure!(!views.is_empty(), "{job} has no checkpoint yet");
        let step = which.parse().ok();
        let is_meant = |view: &CheckpointView| match which {
            "latest" => true,
            "best" => view.best,
            _ => step == Some(view.reference.step),
        };
        views.into_iter().rfind(is_meant).with_context(|| {
            format!(
                "{job} has no checkpoint {which:?}: use latest, best or a step from \
                 `towerctl checkpoints list {job}`"
            )
        })
    }

    fn find_by_id(&self, prefix: &str) -> Result<CheckpointView> {
        let mut matches = Vec::new();
        if prefix.len() >= MIN_PREFIX && prefix.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            matches = self.index.references(None)?;
            matches.retain(|reference| reference.id.as_str().starts_with(prefix));
            // A copied run directory holds the same checkpoint again.
            matches.sort_by(|left, right| left.id.cmp(&right.id));
            matches.dedup_by(|left, right| left.id == right.id);
        }
        match &matches[..] {
            [only] => self.view(only),
            [] => bail!("no checkpoint has the tag or id {prefix:?}"),
            [first, second, ..] => bail!("{prefix} could be {first} or {second}: give more digits"),
        }
    }
}
