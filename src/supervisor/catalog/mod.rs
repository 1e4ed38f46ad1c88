//! The catalog of checkpoints, with their tags, pins, lineage and dependants.

mod index;
mod lookup;
mod marks;
#[cfg(test)]
mod model_test;
pub mod retention;

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use towerctl_kinds::Checkpoint;
use towerctl_run::{CheckpointId, CheckpointRef, Event, EventKind, Home, Inputs, JobName, Role};

use self::{index::Index, marks::Marks};
use crate::CheckpointView;

pub struct Catalog {
    home: Home,
    index: Index,
    marks: Marks,
    jobs: BTreeMap<JobName, JobSummary>,
    /// Folders whose manifest cannot be read, so that each is reported once.
    unreadable: HashSet<CheckpointId>,
    revision: u64,
}

/// What is asked about a job too often to go to the index for.
#[derive(Default)]
struct JobSummary {
    /// What the job itself reads.
    inputs: Vec<CheckpointRef>,
    /// What its checkpoints need in order to load.
    parents: Vec<CheckpointRef>,
    count: usize,
    newest: Option<(CheckpointRef, DateTime<Utc>)>,
}

impl Catalog {
    /// Brings the index in line with the folders of `jobs`, each given with its inputs.
    pub fn open<'a>(
        home: &Home,
        jobs: impl IntoIterator<Item = (&'a JobName, &'a Inputs)>,
    ) -> Result<Self> {
        let index = Index::open(home)?;
        let mut catalog = Self {
            home: home.clone(),
            marks: Marks::load(home, &index)?,
            index,
            jobs: BTreeMap::new(),
            unreadable: HashSet::new(),
            // Distinct from those of an earlier supervisor, which a client may still hold.
            revision: Utc::now().timestamp_micros().cast_unsigned(),
        };
        for (job, inputs) in jobs {
            catalog.add_job(job, inputs);
        }
        if catalog.sync_all().is_err() {
            catalog.maintain()?;
        }
        Ok(catalog)
    }

    /// Changes whenever a listing might.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// For a change to what listings add to the catalog's own facts.
    pub fn touch(&mut self) {
        self.revision += 1;
    }

    /// The job's inputs are kept for as long as it exists.
    pub fn add_job(&mut self, job: &JobName, inputs: &Inputs) {
        self.jobs.entry(job.clone()).or_default().inputs = inputs.values().cloned().collect();
        self.revision += 1;
    }

    /// For a job whose folder is gone.
    pub fn forget_job(&mut self, job: &JobName) -> Result<()> {
        self.jobs.remove(job);
        self.revision += 1;
        self.index.change(&[], &self.index.references(Some(job))?)
    }

    /// Takes note of the job's checkpoint folders, and says whether any is new.
    pub fn sync(&mut self, job: &JobName) -> Result<bool> {
        let (added, removed) = self.mirror(job)?;
        if added + removed > 0 {
            self.summarize(job)?;
        }
        Ok(added > 0)
    }

    /// Replaces an index that has failed, has been deleted or has grown out of proportion.
    pub fn maintain(&mut self) -> Result<()> {
        let checkpoints = self.jobs.values().map(|summary| summary.count).sum();
        if !self.index.has_failed() && !self.index.is_worn(checkpoints) {
            return Ok(());
        }
        log!("rebuilding the catalog from the run directories");
        let fresh = Index::empty(&self.home)?;
        self.refill(fresh).or_else(|_| self.refill(Index::in_memory()?))
    }

    /// Whether [`Catalog::maintain`] is needed before anything else will work.
    pub fn is_failing(&self) -> bool {
        self.index.has_failed()
    }

    pub fn newest(&self, job: &JobName) -> Option<&(CheckpointRef, DateTime<Utc>)> {
        self.jobs.get(job)?.newest.as_ref()
    }

    /// One job's checkpoints, by step.
    pub fn list(&self, job: &JobName) -> Result<Vec<CheckpointView>> {
        let mut views = self.index.records(job)?;
        let mut dependants = HashMap::<_, Vec<_>>::new();
        for (name, summary) in &self.jobs {
            for needed in summary.inputs.iter().chain(&summary.parents) {
                dependants.entry(&needed.id).or_default().push((name, needed));
            }
        }
        let mut earlier = None;
        for view in &mut views {
            let id = &view.reference.id;
            // A copied run directory has the same ids, and is not what the original's name means.
            let means_it = |named: &CheckpointRef| {
                named.id == *id && (named.job == *job || named.located(&self.home).job == *job)
            };
            let tags = self.marks.tags.iter().filter(|(_, tagged)| means_it(tagged));
            view.tags = tags.map(|(tag, _)| tag.clone()).collect();
            view.pinned = self.marks.pins.contains(id);
            let needing = dependants.remove(id).into_iter().flatten();
            view.dependants = needing
                .filter(|(_, needed)| means_it(needed))
                .map(|(name, _)| name.clone())
                .collect();
            view.dependants.dedup();
            // Retention removes links of the chain, so it is closed over the gaps.
            view.parents.remove(&Role::Previous);
            let previous = earlier.replace(view.reference.clone());
            view.parents.extend(previous.map(|previous| (Role::Previous, previous)));
        }
        // Of equals the last wins, so with no scores at all that is the latest.
        if let Some(best) = views.iter_mut().max_by(|a, b| a.merit().total_cmp(&b.merit())) {
            best.best = true;
        }
        Ok(views)
    }

    pub fn tagged(&self, tag: &str) -> Option<&CheckpointRef> {
        self.marks.tags.get(tag)
    }

    pub fn set_tag(&mut self, tag: &str, checkpoint: Option<CheckpointRef>) -> Result<()> {
        // Settings read these two words as "no checkpoint".
        let is_valid = tag.parse::<JobName>().is_ok() && !["auto", "none"].contains(&tag);
        ensure!(
            is_valid,
            "{tag:?} cannot be a tag: use letters, digits, '-', '_' and '.', and not auto or none"
        );
        self.change_marks(|marks| {
            marks.tags.remove(tag);
            marks.tags.extend(checkpoint.map(|checkpoint| (tag.to_owned(), checkpoint)));
        })
    }

    pub fn set_pinned(&mut self, id: &CheckpointId, pinned: bool) -> Result<()> {
        self.change_marks(|marks| {
            marks.pins.remove(id);
            marks.pins.extend(pinned.then(|| id.clone()));
        })
    }

    /// Deletes checkpoints of one job. The caller has seen to it that nothing needs them.
    pub fn remove(&mut self, job: &JobName, views: &[CheckpointView]) -> Result<()> {
        let removed =
            views.iter().try_for_each(|view| Checkpoint::remove(&self.home, &view.reference));
        self.sync(job).and(removed)
    }

    fn change_marks(&mut self, change: impl FnOnce(&mut Marks)) -> Result<()> {
        let mut marks = self.marks.clone();
        change(&mut marks);
        marks.save(&self.home, &self.index)?;
        self.marks = marks;
        self.revision += 1;
        Ok(())
    }

    fn refill(&mut self, index: Index) -> Result<()> {
        self.index = index;
        self.index.set_marks(&self.marks);
        self.sync_all()
    }

    fn sync_all(&mut self) -> Result<()> {
        let mut strays = self.index.references(None)?;
        strays.retain(|reference| !self.jobs.contains_key(&reference.job));
        self.index.change(&[], &strays)?;
        for job in self.jobs.keys().cloned().collect::<Vec<_>>() {
            match self.mirror(&job) {
                Err(error) if !self.index.has_failed() => log!("{job}: {error:#}"),
                mirrored => mirrored.map(drop)?,
            }
            self.summarize(&job)?;
        }
        Ok(())
    }

    /// Returns how many checkpoints came and went.
    fn mirror(&mut self, job: &JobName) -> Result<(usize, usize)> {
        let run = self.home.run(job);
        let (present, known) = (Checkpoint::list(&run)?, self.index.references(Some(job))?);
        let mut added = Vec::new();
        let removed = missing_from(&present, &known);
        for reference in missing_from(&known, &present) {
            match Checkpoint::open(&self.home, &reference) {
                // Its folder has been given another step, or has just gone.
                Ok(checkpoint) if checkpoint.reference() != reference => {}
                Ok(checkpoint) => added.push(CheckpointView::from(&checkpoint)),
                Err(error) if self.unreadable.insert(reference.id.clone()) => {
                    let text = format!("{error:#}. It is left out of the catalog");
                    run.record(&Event::new(EventKind::Warning, reference.step, text)).ok();
                }
                Err(_) => {}
            }
        }
        if !added.is_empty() || !removed.is_empty() {
            self.index.change(&added, &removed)?;
        }
        Ok((added.len(), removed.len()))
    }

    fn summarize(&mut self, job: &JobName) -> Result<()> {
        let records = self.index.records(job)?;
        let summary = self.jobs.entry(job.clone()).or_default();
        let parents = records.iter().flat_map(|record| &record.parents);
        let needed = parents.filter(|(role, _)| **role != Role::Previous);
        let distinct: BTreeMap<_, _> = needed.map(|(_, parent)| (&parent.id, parent)).collect();
        summary.parents = distinct.into_values().cloned().collect();
        summary.count = records.len();
        summary.newest = records.last().map(|record| (record.reference.clone(), record.created));
        self.revision += 1;
        Ok(())
    }
}

fn missing_from(these: &[CheckpointRef], all: &[CheckpointRef]) -> Vec<CheckpointRef> {
    let ids: HashSet<_> = these.iter().map(|reference| &reference.id).collect();
    all.iter().filter(|reference| !ids.contains(&reference.id)).cloned().collect()
}
