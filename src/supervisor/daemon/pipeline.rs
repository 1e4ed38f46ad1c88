//! Starting each phase when its turn comes. The plan is on disk, so it outlives the supervisor.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use towerctl_run::{
    EventKind, Home, JobName, Phase, Settings,
    files::{self, Durability},
};
use towerctl_tower::data::check_job;

use super::{Message, Supervisor, admission::Company, data_stamps::Stamper, job::Stage};
use crate::{
    Error, PhaseState, Phases, PipelineView,
    protocol::{Caller, Naming, PipelineOrder, Submission},
};

/// `pipeline.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub preset: Option<String>,
    pub own_data: bool,
    /// The phases whose turn has not come.
    pub pending: BTreeMap<Phase, Settings>,
    pub halted: Option<String>,
    caller: Caller,
}

pub struct Pipeline {
    path: PathBuf,
    pub plan: Plan,
    /// Dropped whenever a job or a tag changes.
    pub view: Option<PipelineView>,
    pub stamper: Stamper,
    is_checking: bool,
}

/// The verdict on a phase's data: warnings, or why it cannot start.
pub struct Checked {
    phase: Phase,
    settings: Settings,
    verdict: Result<Vec<String>>,
}

impl Pipeline {
    pub fn load(home: &Home) -> Self {
        let path = home.path().join("pipeline.json");
        let lost = |error| Plan { halted: Some(format!("{error:#}")), ..Plan::default() };
        let plan = files::read_json(&path).map_or_else(lost, Option::unwrap_or_default);
        Self { path, plan, view: None, stamper: Stamper::default(), is_checking: false }
    }

    /// Gives up on the phases that build on `phase`. Others go on.
    pub fn halt(&mut self, phase: Phase, reason: String) {
        let mut lost = vec![phase];
        for &later in Phase::ALL {
            if later.needs().iter().any(|need| lost.contains(need)) {
                lost.push(later);
            }
        }
        self.change(|plan| {
            plan.pending.retain(|phase, _| !lost.contains(phase));
            plan.halted = Some(reason);
        });
    }

    pub fn forget_halt(&mut self) {
        self.change(|plan| plan.halted = None);
    }

    fn change(&mut self, change: impl FnOnce(&mut Plan)) {
        change(&mut self.plan);
        self.view = None;
        if let Err(error) = files::write_json(&self.path, &self.plan, Durability::Synced) {
            log!("{error:#}");
        }
    }
}

impl Supervisor {
    pub(super) fn take_order(&mut self, order: PipelineOrder) -> Result<()> {
        let PipelineOrder { phases, preset, mut settings, own_data, caller } = order;
        let mut plan =
            Plan { preset: Some(preset), own_data, halted: None, ..self.pipeline.plan.clone() };
        match phases {
            Phases::Remaining => (plan.pending, plan.caller) = (settings, caller),
            Phases::Only(Phase::Demos) if own_data => {}
            Phases::Only(phase) => {
                if let Some(job) = self.newest_job(phase).filter(|job| !job.state().is_finished()) {
                    let (name, state) = (job.run.job(), job.state());
                    bail!(Error::Invalid(format!(
                        "{name} is {state}: resume it, or stop it first"
                    )));
                }
                let settings = settings.remove(&phase).context("the phase has no settings")?;
                self.start_phase(phase, settings, caller)?;
                plan.pending.remove(&phase);
            }
        }
        files::write_json(&self.pipeline.path, &plan, Durability::Synced)?;
        self.pipeline.plan = plan;
        if phases == Phases::Remaining {
            let unfinished = (Phase::ALL.iter().filter_map(|&phase| self.newest_job(phase)))
                .filter(|job| !job.state().is_finished());
            for name in unfinished.map(|job| job.run.job().clone()).collect::<Vec<_>>() {
                self.resume(&name)?;
            }
        }
        Ok(())
    }

    /// Passes over pending phases that need no job, and has the data of those that do checked.
    pub(super) fn advance_pipeline(&mut self) {
        if self.pipeline.plan.pending.is_empty() || self.catalog.is_failing() {
            return;
        }
        self.pipeline.view = None;
        let (mut unsettled, mut due) = (Vec::new(), Vec::new());
        for view in self.pipeline_view().phases {
            let is_waiting = view.phase.needs().iter().any(|need| unsettled.contains(need));
            let needs_job = !matches!(view.state, PhaseState::Done | PhaseState::Running);
            match self.pipeline.plan.pending.get(&view.phase) {
                Some(settings) if !is_waiting && needs_job => {
                    due.push((view.phase, settings.clone()));
                }
                Some(_) if !is_waiting => {
                    self.pipeline.change(|plan| drop(plan.pending.remove(&view.phase)));
                }
                _ => {}
            }
            let is_pending = self.pipeline.plan.pending.contains_key(&view.phase);
            if is_waiting || is_pending || view.state == PhaseState::Running {
                unsettled.push(view.phase);
            }
        }
        if !due.is_empty() && !std::mem::replace(&mut self.pipeline.is_checking, true) {
            self.check_in_background(due);
        }
    }

    /// Reading a data set can take seconds. Phases that are due together come back together, so
    /// that they share the cores.
    fn check_in_background(&self, due: Vec<(Phase, Settings)>) {
        let (home, mailbox) = (self.home.clone(), self.mailbox.clone());
        std::thread::spawn(move || {
            let check = |(phase, settings)| {
                let verdict = check_job(&settings, &home);
                Checked { phase, settings, verdict }
            };
            mailbox.send(Message::Checked(due.into_iter().map(check).collect())).ok();
        });
    }

    pub(super) fn start_checked_phases(&mut self, checked: Vec<Checked>) {
        self.pipeline.is_checking = false;
        for Checked { phase, settings, verdict } in checked {
            // A new order may have come meanwhile.
            if self.pipeline.plan.pending.get(&phase) != Some(&settings) {
                continue;
            }
            let started = verdict.and_then(|warnings| {
                let name = self.start_phase(phase, settings, self.pipeline.plan.caller.clone())?;
                let job = self.job(&name)?;
                warnings.into_iter().for_each(|warning| job.note(EventKind::Warning, warning));
                Ok(())
            });
            match started {
                Ok(()) => self.pipeline.change(|plan| drop(plan.pending.remove(&phase))),
                Err(error) => self.pipeline.halt(phase, format!("{phase} cannot start: {error:#}")),
            }
        }
        self.advance();
    }

    /// A job that failed with the very same settings and inputs goes on from its last checkpoint.
    fn start_phase(&mut self, phase: Phase, settings: Settings, caller: Caller) -> Result<JobName> {
        let inputs = self.catalog.inputs_for(&settings).map_err(Error::invalid)?;
        let failed = self.newest_job(phase).filter(|job| {
            (job.record.stage, job.is_unreadable) == (Stage::Failed, false)
                && (&job.file.settings, &job.file.inputs) == (&settings, &inputs)
        });
        if let Some(run) = failed.map(|job| job.run.clone()) {
            caller.write(&run)?;
            return self.resume(run.job()).map(|_| run.job().clone());
        }
        let naming = Naming::Like(phase.name().to_owned());
        self.admit(
            Submission { naming, settings, command: Vec::new(), caller },
            Company::Phase(phase),
        )
    }
}
