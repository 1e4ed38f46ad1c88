//! Starting each phase when its turn comes. The plan is on disk, so it outlives the supervisor.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use towerctl_kinds::{Choices, Phase, Settings};
use towerctl_run::{
    EventKind, Home, JobName,
    files::{self, Durability},
};

use super::{
    Message, Supervisor, admission::Membership, data_stamps::Stamper, job::Stage,
    loading::is_copy_of,
};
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
    #[serde(default)]
    pub choices: BTreeMap<Phase, Choices>,
    /// Kept only while a phase is pending, since its variables may be secret.
    caller: Caller,
    /// Where the home was when this was written, by which a copy knows that it is one.
    place: Option<PathBuf>,
    /// The file cannot be read, so it stays as it is until a new order replaces it.
    #[serde(skip)]
    pub is_lost: bool,
}

pub struct Pipeline {
    path: PathBuf,
    pub plan: Plan,
    /// Dropped whenever a job or a tag changes.
    pub view: Option<PipelineView>,
    pub stamper: Stamper,
    is_checking: bool,
    is_unsaved: bool,
}

/// The verdict on a phase's data: warnings, or why it cannot start.
pub struct Checked {
    phase: Phase,
    settings: Settings,
    verdict: Result<Vec<String>>,
}

impl Plan {
    fn write(&mut self, path: &Path) -> Result<()> {
        if self.pending.is_empty() {
            self.caller = Caller::default();
        }
        self.place = path.parent().map(Path::to_owned);
        files::write_json(path, self, Durability::Synced)
    }
}

impl Pipeline {
    pub fn load(home: &Home) -> Self {
        let path = home.path().join("pipeline.json");
        let lost =
            |error| Plan { halted: Some(format!("{error:#}")), is_lost: true, ..Plan::default() };
        let plan = files::read_json(&path).map_or_else(lost, Option::unwrap_or_default);
        let mut pipeline = Self {
            path,
            plan,
            view: None,
            stamper: Stamper::default(),
            is_checking: false,
            is_unsaved: false,
        };
        let plan = &pipeline.plan;
        let is_copy = plan.place.as_ref().and_then(|original| is_copy_of(original, home.path()));
        if is_copy == Some(true) && !plan.pending.is_empty() {
            let reason = "this home is a copy; `towerctl pipeline` goes on here";
            pipeline.change(|plan| {
                plan.pending.clear();
                plan.halted = Some(reason.to_owned());
            });
        } else if plan.pending.is_empty() && !plan.caller.variables.is_empty() {
            pipeline.change(|_| ());
        }
        pipeline
    }

    /// Writes a plan that the disk had no room for.
    pub fn catch_up(&mut self) {
        if self.is_unsaved {
            self.is_unsaved = self.plan.write(&self.path).is_err();
        }
    }

    /// Gives up on the phases that build on `phase`. Others go on.
    pub fn halt(&mut self, phase: Phase, reason: String) {
        let mut lost = vec![phase];
        for later in Phase::all() {
            if later.needs().any(|need| lost.contains(&need)) {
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
        if !self.plan.is_lost
            && let Err(error) = self.plan.write(&self.path)
        {
            self.is_unsaved = true;
            log!("{error:#}");
        }
    }
}

impl Supervisor {
    pub(super) fn take_order(&mut self, order: PipelineOrder) -> Result<()> {
        let PipelineOrder { phases, choices, mut settings, own_data, caller } = order;
        let ordered = choices.iter().rfind(|(phase, _)| phases.covers(**phase));
        let preset = ordered.map(|(_, chosen)| chosen.preset.clone());
        let mut plan = Plan {
            preset,
            choices,
            own_data,
            halted: None,
            is_lost: false,
            ..self.pipeline.plan.clone()
        };
        match phases {
            Phases::Remaining => {
                plan.pending = settings;
                plan.caller = caller.clone();
            }
            Phases::Only(phase) if own_data && phase.makes_data() => {}
            Phases::Only(phase) => {
                if let Some(job) = self.newest_job(phase).filter(|job| !job.state().is_finished()) {
                    let name = job.run.job();
                    let state = job.state();
                    bail!(Error::Invalid(format!(
                        "{name} is {state}: resume it, or stop it first"
                    )));
                }
                let settings = settings.remove(&phase).context("the phase has no settings")?;
                self.start_phase(phase, settings, caller.clone())?;
                plan.pending.remove(&phase);
            }
        }
        plan.write(&self.pipeline.path)?;
        self.pipeline.plan = plan;
        if phases == Phases::Remaining {
            let unfinished = (Phase::all().filter_map(|phase| self.newest_job(phase)))
                .filter(|job| !job.state().is_finished());
            for name in unfinished.map(|job| job.run.job().clone()).collect::<Vec<_>>() {
                self.resume(&name, Some(caller.clone()))?;
            }
        }
        Ok(())
    }

    /// Release 0.1.0 stored a pipeline's settings, and not what the user had chosen.
    pub(super) fn recover_choices(&mut self) {
        let plan = &self.pipeline.plan;
        let Some(preset) = plan.preset.as_ref().filter(|_| plan.choices.is_empty()) else { return };
        let recover = |phase: Phase| {
            let job = self.newest_job(phase).filter(|job| job.unreadable.is_none());
            let settings = plan.pending.get(&phase).or(job.map(|job| &job.file.settings));
            Some((phase, Choices::leading_to(settings, &self.home, preset, phase).ok()?))
        };
        let choices = Phase::all().filter_map(recover).collect();
        self.pipeline.change(|plan| plan.choices = choices);
    }

    /// Passes over pending phases that need no job, and has the data of those that do checked.
    pub(super) fn advance_pipeline(&mut self) {
        if self.pipeline.plan.pending.is_empty() || self.catalog.is_failing() {
            return;
        }
        self.pipeline.view = None;
        let mut unsettled = Vec::new();
        let mut due = Vec::new();
        for view in self.pipeline_view().phases {
            let is_waiting = view.phase.needs().any(|need| unsettled.contains(&need));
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
        let home = self.home.clone();
        let mailbox = self.mailbox.clone();
        std::thread::spawn(move || {
            let check = |(phase, settings): (Phase, Settings)| {
                let verdict = settings.task.check(&home);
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
            job.record.stage == Stage::Failed
                && job.unreadable.is_none()
                && (&job.file.settings, &job.file.inputs) == (&settings, &inputs)
        });
        if let Some(job) = failed {
            let name = job.run.job().clone();
            caller.write(&job.run, &job.file)?;
            return self.resume(&name, None).map(|_| name);
        }
        let naming = Naming::Like(phase.name().to_owned());
        self.admit(
            Submission { naming, settings, command: Vec::new(), caller },
            Membership::Phase(phase),
        )
    }
}
