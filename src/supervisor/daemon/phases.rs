//! The state of each phase, which follows from the jobs, the tags and the files alone.

use chrono::{DateTime, Utc};
use towerctl_kinds::{Kind, Phase, PhaseName, Pipeline};
use towerctl_run::{Inputs, Role};

use super::{
    Supervisor,
    job::{Job, Stage},
};
use crate::{CheckpointView, PhaseState, PhaseView, PipelineView};

impl Supervisor {
    pub(super) fn pipeline_view(&mut self) -> PipelineView {
        let view = self.pipeline.view.take().unwrap_or_else(|| {
            let plan = &self.pipeline.plan;
            let mut phases = Vec::new();
            for phase in &plan.pipeline().phases {
                phases.push(self.phase_view(phase, &phases));
            }
            PipelineView {
                file: plan.pipeline().file.clone(),
                phases,
                preset: plan.preset.clone(),
                choices: plan.choices.clone(),
                shelved: plan.shelved.clone(),
                is_lost: plan.is_lost,
                halted: plan.halted.clone(),
            }
        });
        self.pipeline.view.insert(view).clone()
    }

    pub(super) fn newest_job(&self, pipeline: &Pipeline, phase: &PhaseName) -> Option<&Job> {
        let serves = |job: &&Job| job.phase_served(pipeline).is_some_and(|it| it.name == *phase);
        self.jobs
            .values()
            .filter(serves)
            .max_by_key(|job| (!job.state().is_finished(), job.file.created))
    }

    fn phase_view(&self, phase: &Phase, earlier: &[PhaseView]) -> PhaseView {
        let plan = &self.pipeline.plan;
        let pipeline = plan.pipeline();
        let newest = self.newest_job(pipeline, &phase.name);
        let result = phase.tag.as_ref().and_then(|tag| self.catalog.find(tag).ok());
        // A user's tag may be one that another pipeline or an older job has given.
        let result = result.filter(|it| {
            pipeline.file.is_none() || newest.is_some_and(|job| *job.run.job() == it.reference.job)
        });
        let maker = match &result {
            Some(result) => self.jobs.get(&result.reference.job),
            None => newest.filter(|job| phase.tag.is_none() && job.record.stage == Stage::Done),
        };
        let needed = || earlier.iter().filter(|view| phase.needs.contains(&view.phase));
        let lacking =
            needed().filter(|view| !matches!(view.state, PhaseState::Done | PhaseState::Stale));
        let lacking: Vec<_> = lacking.map(|view| view.phase.as_str()).collect();
        let setback = newest.and_then(|job| setback(phase, job));
        let (state, reason) = if newest.is_some_and(|job| !job.state().is_finished()) {
            (PhaseState::Running, None)
        } else if let Some(job) = newest.filter(|job| job.record.owes_tag) {
            (PhaseState::Running, job.record.reason.clone())
        } else if pipeline.makes_data(phase) && plan.own_data {
            (PhaseState::Done, Some("your own data set is used, and only checked".to_owned()))
        } else if let Some(maker) = maker {
            let change = self.change_since(phase, maker, result.as_ref());
            match change.or_else(|| self.change_to_own_phase(phase, maker, needed())) {
                Some(change) => (PhaseState::Stale, Some(change)),
                None => (PhaseState::Done, setback),
            }
        } else if lacking.is_empty() {
            (PhaseState::Ready, setback)
        } else {
            (PhaseState::Blocked, Some(format!("needs {}", lacking.join(" and "))))
        };
        let job = newest.or(maker);
        PhaseView {
            phase: phase.name.clone(),
            definition: phase.clone(),
            state,
            reason,
            pending: plan.pending.contains_key(&phase.name),
            job: job.map(|job| job.run.job().clone()),
            inputs: job.map_or_else(|| self.usual_inputs(phase), |job| job.file.inputs.clone()),
            result: result.map(|result| result.reference),
        }
    }

    /// What `maker` would read differently if it started now.
    fn change_since(
        &self,
        phase: &Phase,
        maker: &Job,
        result: Option<&CheckpointView>,
    ) -> Option<String> {
        let now = self.catalog.inputs_for(&maker.file.settings).unwrap_or_default();
        // By id, since a job may have been renamed.
        let id_then = |role| maker.file.inputs.get(role).map(|input| &input.id);
        let mut changed = now.iter().filter(|(role, input)| id_then(role) != Some(&input.id));
        if let Some((role, input)) = changed.next_back() {
            return Some(format!("its {role} input is now {input}"));
        }
        let stamps = &maker.record.data;
        let settings = &maker.file.settings;
        if let Some(set) = self.pipeline.stamper.changed(stamps, settings, &self.home) {
            return Some(format!("the {set} have changed since"));
        }
        let plan = &self.pipeline.plan;
        let learns_from_demos = maker.kind() != Kind::Import && !plan.own_data;
        let demos =
            self.newest_job(plan.pipeline(), phase.data.as_ref()?).filter(|_| learns_from_demos)?;
        (demos.record.stage == Stage::Done && demos.file.created > result?.created)
            .then(|| format!("{} has recorded more demonstrations since", demos.run.job()))
    }

    /// Nothing says what a command reads, so whatever it waits for or watches counts.
    fn change_to_own_phase<'a>(
        &self,
        phase: &Phase,
        maker: &Job,
        mut needed: impl Iterator<Item = &'a PhaseView>,
    ) -> Option<String> {
        let own = maker.record.own_phase.as_ref()?;
        let launched = maker.record.launched?;
        let as_written = self.pipeline.as_written().get(&phase.name).unwrap_or(phase);
        let has_changed = |path: &&std::path::PathBuf| {
            let modified = path.metadata().and_then(|file| file.modified());
            modified.is_ok_and(|time| DateTime::<Utc>::from(time) > launched)
        };
        if as_written.digest() != own.digest {
            return Some("its command or its settings have changed since".to_owned());
        } else if let Some(path) = as_written.watched.iter().find(has_changed) {
            let path = path.strip_prefix(&phase.folder).unwrap_or(path);
            return Some(format!("{} has changed since", path.display()));
        }
        needed.find_map(|view| {
            let job = self.jobs.get(view.job.as_ref()?)?;
            match view.state {
                PhaseState::Stale => Some(format!("{} is stale", view.phase)),
                _ => (job.record.launched? > launched)
                    .then(|| format!("{} has run since", view.phase)),
            }
        })
    }

    fn usual_inputs(&self, phase: &Phase) -> Inputs {
        let pipeline = self.pipeline.plan.pipeline();
        let tagged = |(role, maker): (&Role, _)| {
            Some((*role, self.catalog.tagged(pipeline.get(maker)?.tag.as_ref()?)?.clone()))
        };
        phase.inputs.iter().filter_map(tagged).collect()
    }
}

fn setback(phase: &Phase, job: &Job) -> Option<String> {
    let name = job.run.job();
    match (job.record.stage, &phase.tag) {
        (Stage::Failed, _) => Some(format!("{name} failed: {}", job.record.reason.as_ref()?)),
        (Stage::Stopped, None) => Some(format!("{name} was stopped")),
        (Stage::Stopped, Some(tag)) => Some(format!(
            "{name} was stopped; to go on with what it learnt, tag {name}:best as {tag}"
        )),
        _ => None,
    }
}
