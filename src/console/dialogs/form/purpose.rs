//! What a form is opened for, and the operation that it comes to.

use std::{collections::BTreeMap, sync::Arc};

use ratatui::text::Span;
use towerctl_kinds::{Checkpoint, Kind, Layers, ModelRole, PhaseName, Settings};
use towerctl_run::{
    BadName, CheckpointRef, JobName,
    settings::{Assignment, SettingsError},
};
use towerctl_supervisor::{CheckpointView, JobAction, JobView, PhaseState, PhaseView, Phases};

use super::{
    Form, Problem,
    rows::{COMMAND, NAME},
};
use crate::{
    dialogs::status_pages,
    feeds::{Launch, Operation, Presets},
    format,
    rows::names,
    store::Store,
    theme,
    widgets::fact,
};

pub enum Purpose {
    New {
        presets: Arc<Presets>,
        preset: usize,
    },
    Fork(CheckpointRef, Layers),
    Evaluate(CheckpointRef, Layers),
    Phase {
        phase: PhaseName,
        preset: &'static str,
        layers: Layers,
    },
    /// With the present values of the first job, as for the next.
    Adjust(Vec<JobName>, Vec<Assignment>),
    Extend(Vec<JobName>, Vec<Assignment>),
}

impl Purpose {
    /// The only settings that a job which has begun can change.
    pub fn present_values(&self) -> &[Assignment] {
        match self {
            Self::Adjust(_, values) | Self::Extend(_, values) => values,
            _ => &[],
        }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Adjust(..) => "apply",
            Self::Extend(..) => "extend",
            _ => "start",
        }
    }
}

impl Form {
    pub fn new_job(store: &Store) -> Result<Self, String> {
        let presets = store.presets()?.clone();
        let kind =
            store.job().map(|job| job.kind).filter(|&kind| kinds().any(|known| known == kind));
        let purpose = Purpose::New { preset: presets.usual, presets };
        Ok(Self::new("New job".into(), purpose, kind.unwrap_or(Kind::Demos)))
    }

    pub fn fork(checkpoint: &Checkpoint) -> Result<Self, String> {
        let manifest = &checkpoint.manifest;
        let from = checkpoint.reference();
        if !manifest.can_fork() {
            return Err(format!(
                "{from} is not from a training job. To start from its weights, press n and set from."
            ));
        }
        let layers = Layers::stored(&manifest.settings);
        Ok(Self::new(format!("Fork {from}"), Purpose::Fork(from, layers), manifest.contents.kind))
    }

    pub fn evaluate(view: &CheckpointView, store: &Store) -> Result<Self, String> {
        let presets = store.presets()?;
        let from = view.reference.clone();
        if view.kind != Kind::Dqn && view.model.is_none_or(|model| model.role != ModelRole::Policy)
        {
            return Err(format!("{from} holds no policy, so it cannot play."));
        }
        let layers = presets.all[presets.usual].layers.clone();
        Ok(Self::new(format!("Evaluate {from}"), Purpose::Evaluate(from, layers), Kind::Eval))
    }

    pub fn phase(view: &PhaseView, preset: &'static str, settings: &Settings) -> Self {
        let phase = view.phase.clone();
        let title = format!("Start {phase} with preset {preset}");
        let layers = Layers::stored(settings.values());
        let mut form = Self::new(title, Purpose::Phase { phase, preset, layers }, settings.kind());
        form.notes.extend(status_pages::inputs(&view.inputs));
        if view.state == PhaseState::Done {
            let warning = "It is done. A new run makes later phases stale.";
            form.notes.push(fact("again", Span::styled(warning, theme::WARNING)));
        }
        form.notes.push(fact("data", "checking…"));
        form
    }

    pub fn show_data_check(&mut self, checked: &PhaseName, outcome: Result<Vec<String>, String>) {
        if let Purpose::Phase { phase, .. } = &self.purpose
            && let Some(last) = self.notes.last_mut().filter(|_| phase == checked)
        {
            let verdict = match outcome {
                Ok(warnings) if warnings.is_empty() => {
                    Span::styled("checked, no problem found", theme::GOOD)
                }
                Ok(warnings) => Span::styled(warnings.join(" "), theme::WARNING),
                Err(problem) => Span::styled(problem, theme::BAD),
            };
            *last = fact("data", verdict);
        }
    }

    pub fn adjust(jobs: &[&JobView]) -> Result<Self, String> {
        let kind = jobs[0].kind;
        let values = values_of(jobs[0], &kind.adjustable())
            .ok_or(format!("{} has nothing to change.", jobs[0].name))?;
        let title = format!("Change {} from the next update on", whom(jobs));
        Ok(Self::new(title, Purpose::Adjust(names(jobs), values), kind).naming(jobs))
    }

    pub fn extend(jobs: &[&JobView]) -> Result<Self, String> {
        let JobView { name, kind, state, step, .. } = jobs[0];
        let values =
            values_of(jobs[0], &kind.extendable()).ok_or(format!("{name} cannot be extended."))?;
        if state.is_live() {
            return Err(format!("{name} is {state}. Press c to change its stop rule."));
        }
        let purpose = Purpose::Extend(names(jobs), values);
        let mut form = Self::new(format!("Extend {}", whom(jobs)), purpose, *kind).naming(jobs);
        let time = format::duration(jobs[0].status.active_seconds);
        form.notes.push(format!(
            "{name} has had {step} updates in {time}, which count toward the new stop rule. It keeps its optimizer and its curves. A falling rate goes on from where it is."
        ).into());
        Ok(form)
    }

    fn naming(mut self, jobs: &[&JobView]) -> Self {
        self.notes.extend((jobs.len() > 1).then(|| fact("jobs", format::some_of(&names(jobs)))));
        self
    }

    /// What lies under the typed values, for a job that is yet to be made.
    pub(super) fn layers(&self) -> Option<&Layers> {
        match &self.purpose {
            Purpose::New { presets, preset } => Some(&presets.all[*preset].layers),
            Purpose::Fork(_, layers)
            | Purpose::Evaluate(_, layers)
            | Purpose::Phase { layers, .. } => Some(layers),
            Purpose::Adjust(..) | Purpose::Extend(..) => None,
        }
    }

    /// What Enter would submit, checked as the command line checks it.
    pub(super) fn operation(&self) -> Result<Option<Operation>, Problem> {
        let fault = |key: &str, text: String| Problem { key: Some(key.to_owned()), text };
        let keys = self.rows.iter().filter(|row| row.is_setting()).map(|row| row.key);
        let changes: Vec<_> = keys
            .filter(|key| !self.text(key).is_empty())
            .map(|key| Assignment::new(key, self.text(key)))
            .collect();
        let base = self.layers().cloned().unwrap_or_else(|| Layers::stored(&BTreeMap::new()));
        let settings = (base.with(&changes).job(self.kind))
            .map_err(|SettingsError { key, problem, .. }| Problem { key, text: problem })?;
        let name = Some(self.text(NAME)).filter(|name| !["", "auto"].contains(name));
        let name = name
            .map(str::parse)
            .transpose()
            .map_err(|error: BadName| fault(NAME, error.to_string()))?;

        let launch = match &self.purpose {
            Purpose::New { .. } if self.kind != Kind::Exec => Launch::Job(settings.into()),
            Purpose::New { .. } => match self.text(COMMAND) {
                "" => return Err(fault(COMMAND, "Type the command to run.".into())),
                line => Launch::Exec(line.to_owned(), changes),
            },
            Purpose::Fork(from, _) => Launch::Fork(from.clone(), changes),
            Purpose::Evaluate(from, _) => Launch::Evaluate(from.clone(), changes),
            Purpose::Phase { phase, preset, .. } => {
                return Ok(Some(Operation::Pipeline(Phases::Only(phase.clone()), preset, changes)));
            }
            Purpose::Adjust(..) if changes.is_empty() => return Ok(None),
            Purpose::Adjust(jobs, _) => {
                return Ok(Some(Operation::Act(jobs.clone(), JobAction::Adjust(changes))));
            }
            Purpose::Extend(jobs, _) => {
                return Ok(Some(Operation::Act(jobs.clone(), JobAction::Extend(changes))));
            }
        };
        Ok(Some(Operation::Launch(name, launch)))
    }
}

pub fn kinds() -> impl Iterator<Item = Kind> {
    Kind::startable().chain([Kind::Exec])
}

/// In the order of `keys`. `None` if the job has none of them.
fn values_of(job: &JobView, keys: &[&str]) -> Option<Vec<Assignment>> {
    let value = |key: &&str| job.adjustable.iter().find(|value| value.key == *key).cloned();
    Some(Vec::from_iter(keys.iter().filter_map(value))).filter(|values| !values.is_empty())
}

fn whom(jobs: &[&JobView]) -> String {
    match jobs {
        [only] => only.name.to_string(),
        _ => format!("{} jobs", jobs.len()),
    }
}
