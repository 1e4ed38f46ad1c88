//! Starting each phase when its turn comes.

use anyhow::{Context, Result, bail, ensure};
use towerctl_kinds::{Choices, Phase, PhaseName, Pipeline, Settings};
use towerctl_run::{EventKind, JobName};

use super::{
    Message, Supervisor,
    job::{OwnPhase, Stage},
};
use crate::{
    Error, PhaseState, Phases, Schedule,
    protocol::{Caller, Naming, PipelineOrder, Submission},
};

/// The verdict on a phase's data: warnings, or why it cannot start.
pub struct Checked {
    phase: PhaseName,
    settings: Settings,
    verdict: Result<Vec<String>>,
}

impl Supervisor {
    pub(super) fn take_order(&mut self, order: PipelineOrder) -> Result<()> {
        let PipelineOrder { pipeline, phases, choices, mut settings, own_data, caller } = order;
        let present = self.pipeline_view();
        if present.file != pipeline.file && present.is_active() {
            let name =
                present.file.map_or("the recipe".to_owned(), |file| file.display().to_string());
            bail!(Error::Invalid(format!(
                "a home runs one pipeline at a time, and {name} is under way. Wait for it, stop its \
                 jobs, or use another --home"
            )));
        }
        let mut plan = self.pipeline.plan.clone();
        plan.turn_to(pipeline.clone());
        let ordered = pipeline.phases.iter().rfind(|phase| phases.covers(&phase.name));
        plan.preset = ordered.and_then(|phase| Some(choices.get(&phase.name)?.preset.clone()));
        plan.choices = choices;
        plan.own_data = own_data;
        plan.halted = None;
        plan.is_lost = false;
        if let Phases::Only(name) = &phases {
            let phase = pipeline.named(name.as_str())?;
            if !(own_data && pipeline.makes_data(phase)) {
                if let Some(job) =
                    self.newest_job(&pipeline, name).filter(|job| !job.state().is_finished())
                {
                    let text = format!(
                        "{} is {}: resume it, or stop it first",
                        job.run.job(),
                        job.state()
                    );
                    bail!(Error::Invalid(text));
                }
                let settings = settings.remove(name).context("the phase has no settings")?;
                self.start_phase(&pipeline, phase, settings, caller)?;
                plan.pending.remove(name);
            }
            return self.pipeline.replace(plan);
        }
        plan.pending = settings;
        plan.caller = caller.clone();
        self.pipeline.replace(plan)?;
        let newest =
            pipeline.phases.iter().filter_map(|phase| self.newest_job(&pipeline, &phase.name));
        let unfinished = newest.filter(|job| !job.state().is_finished());
        for name in unfinished.map(|job| job.run.job().clone()).collect::<Vec<_>>() {
            self.resume(&name, Some(caller.clone()))?;
        }
        Ok(())
    }

    /// Release 0.1.0 stored a pipeline's settings, and not what the user had chosen.
    pub(super) fn recover_choices(&mut self) {
        let plan = &self.pipeline.plan;
        let Some(preset) = plan.preset.as_ref().filter(|_| plan.choices.is_empty()) else { return };
        let recover = |phase: &Phase| {
            let job = self
                .newest_job(plan.pipeline(), &phase.name)
                .filter(|job| job.unreadable.is_none());
            let settings = plan.pending.get(&phase.name).or(job.map(|job| &job.file.settings));
            Some((
                phase.name.clone(),
                Choices::leading_to(settings, &self.home, preset, phase).ok()?,
            ))
        };
        let choices = plan.pipeline().phases.iter().filter_map(recover).collect();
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
            let is_waiting = view.definition.needs.iter().any(|need| unsettled.contains(need));
            let needs_job = !matches!(view.state, PhaseState::Done | PhaseState::Running);
            match self.pipeline.plan.pending.get(&view.phase) {
                Some(settings) if !is_waiting && needs_job => {
                    due.push((view.phase.clone(), settings.clone()));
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
    fn check_in_background(&self, due: Vec<(PhaseName, Settings)>) {
        let home = self.home.clone();
        let mailbox = self.mailbox.clone();
        std::thread::spawn(move || {
            let check = |(phase, settings): (PhaseName, Settings)| {
                let verdict = settings.task.check(&home);
                Checked { phase, settings, verdict }
            };
            mailbox.send(Message::Checked(due.into_iter().map(check).collect())).ok();
        });
    }

    pub(super) fn start_checked_phases(&mut self, checked: Vec<Checked>) {
        self.pipeline.is_checking = false;
        let pipeline = self.pipeline.plan.pipeline().clone();
        for Checked { phase, settings, verdict } in checked {
            // A new order may have come meanwhile.
            if self.pipeline.plan.pending.get(&phase) != Some(&settings) {
                continue;
            }
            let started = verdict.and_then(|warnings| {
                let caller = self.pipeline.plan.caller.clone();
                let name =
                    self.start_phase(&pipeline, pipeline.named(phase.as_str())?, settings, caller)?;
                let job = self.job(&name)?;
                warnings.into_iter().for_each(|warning| job.note(EventKind::Warning, warning));
                Ok(())
            });
            match started {
                Ok(()) => self.pipeline.change(|plan| drop(plan.pending.remove(&phase))),
                Err(error) => {
                    self.pipeline.halt(&phase, format!("{phase} cannot start: {error:#}"));
                }
            }
        }
        self.advance();
    }

    /// A job that failed with the very same settings and inputs goes on from its last checkpoint.
    fn start_phase(
        &mut self,
        pipeline: &Pipeline,
        phase: &Phase,
        settings: Settings,
        mut caller: Caller,
    ) -> Result<JobName> {
        let own = |file| OwnPhase { file, digest: phase.digest(), tag: phase.tag.clone() };
        let own = pipeline.file.clone().map(own);
        if own.is_some() {
            ensure!(phase.folder.is_dir(), "{} is gone", phase.folder.display());
            caller = caller.in_directory(&phase.folder);
        }
        let inputs = self.catalog.inputs_for(&settings).map_err(Error::invalid)?;
        let failed = self.newest_job(pipeline, &phase.name).filter(|job| {
            // What a command has saved came from what its predecessors had made then.
            let ran_since = |need| {
                self.newest_job(pipeline, need)
                    .is_some_and(|it| it.record.launched > job.record.launched)
            };
            job.record.stage == Stage::Failed
                && job.unreadable.is_none()
                && (&job.file.settings, &job.file.inputs) == (&settings, &inputs)
                && job.record.own_phase == own
                && (own.is_none() || !phase.needs.iter().any(ran_since))
        });
        if let Some(job) = failed {
            let name = job.run.job().clone();
            caller.write(&job.run, &job.file)?;
            return self.resume(&name, None).map(|_| name);
        }
        let submission = Submission {
            naming: Naming::Like(phase.name.to_string()),
            settings,
            command: phase.command.clone(),
            caller,
            schedule: Schedule::default(),
            group: None,
        };
        self.admit(submission, Some((phase.name.clone(), own)))
    }
}
