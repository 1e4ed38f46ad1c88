//! The state of each phase, which follows from the jobs and the tags alone.

use towerctl_kinds::{Kind, Phase};
use towerctl_run::{Inputs, Role};

use super::{
    Supervisor,
    job::{Job, Stage},
};
use crate::{CheckpointView, PhaseState, PhaseView, PipelineView};

impl Supervisor {
    pub(super) fn pipeline_view(&mut self) -> PipelineView {
        let view = self.pipeline.view.take().unwrap_or_else(|| {
            let mut phases = Vec::new();
            for phase in Phase::all() {
                phases.push(self.phase_view(phase, &phases));
            }
            let plan = &self.pipeline.plan;
            PipelineView {
                phases,
                preset: plan.preset.clone(),
                choices: plan.choices.clone(),
                is_lost: plan.is_lost,
                halted: plan.halted.clone(),
            }
        });
        self.pipeline.view.insert(view).clone()
    }

    pub(super) fn newest_job(&self, phase: Phase) -> Option<&Job> {
        let serving = self.jobs.values().filter(|job| job.phase_served() == Some(phase));
        serving.max_by_key(|job| (!job.state().is_finished(), job.file.created))
    }

    fn phase_view(&self, phase: Phase, earlier: &[PhaseView]) -> PhaseView {
        let newest = self.newest_job(phase);
        let result = phase.tag().and_then(|tag| self.catalog.find(tag).ok());
        let maker = match &result {
            Some(result) => self.jobs.get(&result.reference.job),
            None => newest.filter(|job| phase.tag().is_none() && job.record.stage == Stage::Done),
        };
        let has_result =
            |view: &PhaseView| matches!(view.state, PhaseState::Done | PhaseState::Stale);
        let lacking: Vec<_> = (earlier.iter())
            .filter(|view| phase.needs().any(|need| need == view.phase) && !has_result(view))
            .map(|view| view.phase.name())
            .collect();
        let setback = newest.and_then(|job| setback(phase, job));
        let (state, reason) = if newest.is_some_and(|job| !job.state().is_finished()) {
            (PhaseState::Running, None)
        } else if let Some(job) = newest.filter(|job| job.record.owes_tag) {
            (PhaseState::Running, job.record.reason.clone())
        } else if phase.makes_data() && self.pipeline.plan.own_data {
            (PhaseState::Done, Some("your own data set is used, and only checked".to_owned()))
        } else if let Some(maker) = maker {
            match self.change_since(phase, maker, result.as_ref()) {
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
            phase,
            state,
            reason,
            pending: self.pipeline.plan.pending.contains_key(&phase),
            job: job.map(|job| job.run.job().clone()),
            inputs: job.map_or_else(|| self.usual_inputs(phase), |job| job.file.inputs.clone()),
            result: result.map(|result| result.reference),
        }
    }

    /// What `maker` would read differently if it started now.
    fn change_since(
        &self,
        phase: Phase,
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
        let learns_from_demos = maker.kind() != Kind::Import && !self.pipeline.plan.own_data;
        let demos = self.newest_job(phase.data()?).filter(|_| learns_from_demos)?;
        (demos.record.stage == Stage::Done && demos.file.created > result?.created)
            .then(|| format!("{} has recorded more demonstrations since", demos.run.job()))
    }

    fn usual_inputs(&self, phase: Phase) -> Inputs {
        let tagged =
            |(role, maker): (Role, Phase)| Some((role, self.catalog.tagged(maker.tag()?)?.clone()));
        phase.inputs().filter_map(tagged).collect()
    }
}

fn setback(phase: Phase, job: &Job) -> Option<String> {
    let name = job.run.job();
    match (job.record.stage, phase.tag()) {
        (Stage::Failed, _) => Some(format!("{name} failed: {}", job.record.reason.as_ref()?)),
        (Stage::Stopped, None) => Some(format!("{name} was stopped")),
        (Stage::Stopped, Some(tag)) => Some(format!(
            "{name} was stopped; to go on with what it learnt, tag {name}:best as {tag}"
        )),
        _ => None,
    }
}
