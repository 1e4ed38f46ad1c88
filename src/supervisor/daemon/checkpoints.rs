//! The supervisor's rules for checkpoints: marks, removal, retention and the tags of results.

use anyhow::{Context, Result, bail, ensure};
use towerctl_kinds::{Pipeline, Task};
use towerctl_run::{CheckpointRef, EventKind, JobName, Role};

use super::{Supervisor, job::Stage};
use crate::{
    CheckpointView, Error, JobState, Pruning,
    catalog::retention::{self, History},
};

impl Supervisor {
    pub(super) fn checkpoints(&self, job: Option<&JobName>) -> Result<Vec<CheckpointView>> {
        let mut views = Vec::new();
        for name in self.one_or_all(job)? {
            views.extend(self.catalog.list(&name)?);
        }
        views.iter_mut().for_each(|view| self.add_evaluations(view));
        Ok(views)
    }

    pub(super) fn find_checkpoint(&self, reference: &str) -> Result<CheckpointView> {
        let mut view = self.catalog.find(reference)?;
        self.add_evaluations(&mut view);
        Ok(view)
    }

    /// A checkpoint never changes, so the results of `eval` jobs stay with those jobs.
    fn add_evaluations(&self, view: &mut CheckpointView) {
        let mut jobs =
            Vec::from_iter(view.dependants.iter().filter_map(|name| self.jobs.get(name)));
        jobs.sort_by_key(|job| job.file.created);
        for job in jobs.into_iter().filter(|job| job.record.stage == Stage::Done) {
            let Task::Eval(task) = &job.file.settings.task else { continue };
            let inputs = &job.file.inputs;
            let plays = |role: &Role| inputs.get(role).is_some_and(|it| it.id == view.reference.id);
            let role = [Role::From, Role::Tail].into_iter().find(plays);
            view.evaluations.extend(
                role.and_then(|role| task.result(job.run.job(), &job.status, inputs, role)),
            );
        }
    }

    pub(super) fn tag(&mut self, reference: &str, tag: &str) -> Result<CheckpointView> {
        let view = self.catalog.find(reference)?;
        // Jobs pick these tags up by default, so a mistake would only show much later.
        let phase =
            Pipeline::recipe().phases.iter().find(|phase| phase.tag.as_deref() == Some(tag));
        if let Some(needed) = phase.and_then(|phase| phase.kind.trains()) {
            let refusal = format!("{reference} holds no {needed}, so it cannot be tagged {tag}");
            ensure!(view.model.is_some_and(|model| model.role == needed), Error::Invalid(refusal));
            view.open(&self.home)?.verify(&self.home)?;
        }
        self.catalog.set_tag(tag, Some(view.reference.clone()))?;
        self.catalog.view(&view.reference)
    }

    pub(super) fn untag(&mut self, tag: &str) -> Result<CheckpointView> {
        let tagged = self.catalog.tagged(tag).cloned();
        let tagged = tagged.with_context(|| format!("no checkpoint has the tag {tag:?}"))?;
        self.catalog.set_tag(tag, None)?;
        self.catalog.view(&tagged).context("the tag is removed")
    }

    pub(super) fn pin(&mut self, reference: &str, pinned: bool) -> Result<CheckpointView> {
        let view = self.catalog.find(reference)?;
        self.catalog.set_pinned(&view.reference.id, pinned)?;
        Ok(CheckpointView { pinned, ..view })
    }

    pub(super) fn remove_checkpoint(&mut self, reference: &str) -> Result<CheckpointView> {
        let view = self.catalog.find(reference)?;
        let name = &view.reference.job;
        let shown = &view.reference;
        if let Some(protection) = retention::protection(&view) {
            bail!("checkpoint {shown} stays, because {protection}");
        }
        if let Some(path) = &view.external {
            let entry = view.open(&self.home)?;
            ensure!(
                entry.manifest.external.is_none_or(|file| !file.is_unchanged()),
                "checkpoint {shown} is the program's own {}, which towerctl never deletes",
                path.display()
            );
            self.catalog.remove(name, std::slice::from_ref(&view))?;
            self.job_mut(name)?.touch();
            return Ok(view);
        }
        let job = self.job(name)?;
        let mut newest = self.catalog.list(name)?.into_iter().rev().take(job.keep());
        ensure!(
            job.state().is_finished() || !newest.any(|kept| kept.reference == *shown),
            "checkpoint {shown} stays, because {name} is {} and resumes from its newest {}",
            job.state(),
            job.keep()
        );
        let mut others =
            self.catalog.list(name)?.into_iter().rev().filter(|it| it.reference != *shown);
        ensure!(
            job.state() == JobState::Done
                || !self.is_sound(&view)
                || others.any(|it| self.is_sound(&it)),
            "checkpoint {shown} stays, because {name} can be resumed and has no other that is \
             whole. `towerctl delete {name}` removes the job with it"
        );
        self.catalog.remove(name, std::slice::from_ref(&view))?;
        self.job_mut(name)?.touch();
        Ok(view)
    }

    pub(super) fn prune(
        &mut self,
        job: Option<&JobName>,
        pruning: Pruning,
    ) -> Result<Vec<CheckpointView>> {
        let mut pruned = Vec::new();
        for name in self.one_or_all(job)? {
            let mut surplus = self.surplus(&name, History::Drop)?;
            if !surplus.is_empty() {
                let fallbacks = self.newest_and_best_sound(&name)?;
                surplus.retain(|view| !fallbacks.contains(&view.reference));
            }
            if pruning == Pruning::Remove {
                self.catalog.remove(&name, &surplus)?;
            }
            pruned.extend(surplus);
        }
        Ok(pruned)
    }

    /// Catalogues what the job has saved, and thins what that has made surplus.
    pub(super) fn take_new_checkpoints(&mut self, name: &JobName) -> Result<()> {
        let before = self.catalog.revision();
        let has_new = self.catalog.sync(name)?;
        if self.catalog.revision() != before {
            self.job_mut(name)?.touch();
        }
        // A job that ended while no supervisor ran has all its checkpoints catalogued at the start.
        let is_first_look = !std::mem::replace(&mut self.job_mut(name)?.live.was_thinned, true);
        if has_new || is_first_look {
            self.catalog.remove(name, &self.surplus(name, History::Thin)?)?;
        }
        Ok(())
    }

    /// Gives a finished job's best checkpoint the tag under which later phases look for it.
    /// Returns what the user should know if it keeps its holder.
    pub(super) fn tag_result(&mut self, name: &JobName) -> Result<Option<String>> {
        let job = self.job(name)?;
        let recipe = Pipeline::recipe();
        let of_phase = match &job.record.own_phase {
            Some(own) => own.tag.clone(),
            None => job.record.phase.as_ref().and_then(|phase| recipe.get(phase)?.tag.clone()),
        };
        let is_due = of_phase.is_some();
        let Some(tag) = &of_phase.or_else(|| recipe.sole(job.kind())?.tag.clone()) else {
            return Ok(None);
        };
        let best = self.catalog.find(&format!("{name}:best"))?.reference;
        let holder = self.catalog.find(tag).ok().map(|view| view.reference);
        match holder {
            Some(holder) if holder == best => Ok(None),
            Some(holder) if !is_due => {
                let text = format!(
                    "the tag {tag} stays with {holder}; `towerctl checkpoints tag {name}:best \
                     {tag}` moves it here"
                );
                job.note(EventKind::Note, &text);
                Ok(Some(text))
            }
            _ => {
                self.catalog.set_tag(tag, Some(best.clone()))?;
                self.job(name)?.note(EventKind::Note, format!("{best} is now tagged {tag}"));
                Ok(None)
            }
        }
    }

    fn surplus(&self, name: &JobName, history: History) -> Result<Vec<CheckpointView>> {
        Ok(retention::surplus(self.catalog.list(name)?, self.job(name)?.keep(), history))
    }

    /// What stands in for the job's newest and best checkpoints if those are damaged.
    fn newest_and_best_sound(&self, name: &JobName) -> Result<Vec<CheckpointRef>> {
        let by_step = self.catalog.list(name)?;
        let mut by_merit = by_step.clone();
        by_merit.sort_by(|left, right| left.merit().total_cmp(&right.merit()));
        let last_sound =
            |views: Vec<CheckpointView>| views.into_iter().rfind(|view| self.is_sound(view));
        Ok([by_step, by_merit]
            .into_iter()
            .filter_map(last_sound)
            .map(|view| view.reference)
            .collect())
    }

    fn is_sound(&self, view: &CheckpointView) -> bool {
        view.open(&self.home).and_then(|checkpoint| checkpoint.verify(&self.home)).is_ok()
    }

    fn one_or_all(&self, job: Option<&JobName>) -> Result<Vec<JobName>> {
        match job {
            Some(name) => self.job(name).map(|_| vec![name.clone()]),
            None => Ok(self.jobs.keys().cloned().collect()),
        }
    }
}
