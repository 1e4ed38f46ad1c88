//! The form that starts, forks, evaluates or adjusts a job. Its rows and their help come from the
//! settings themselves, so a new job kind needs nothing here.

use std::{collections::BTreeMap, sync::Arc};

use crossterm::event::{KeyCode, KeyEvent};
use towerctl_kinds::{Checkpoint, Kind, Layers, ModelRole};
use towerctl_run::{
    BadName, CheckpointRef, JobName,
    settings::{Assignment, SettingsError},
};
use towerctl_supervisor::{CheckpointView, JobAction, JobView};

use super::{
    Reply,
    field::{Field, FieldKind},
    shell::check_line_breaks,
};
use crate::{
    feeds::{Launch, Operation, Presets},
    keys::Motion,
    store::Store,
    widgets::Scroll,
};

pub(super) const KIND: &str = "kind";
pub(super) const PRESET: &str = "preset";
const NAME: &str = "name";
const COMMAND: &str = "command";
/// The rows that a shell reads.
const SHELL_ROWS: [&str; 2] = [COMMAND, "guard.command"];
/// A new job's first questions, which would otherwise be pages down.
const FIRST: [&str; 3] = ["stop.updates", "stop.time", "device"];

enum FormKind {
    New { presets: Arc<Presets>, preset: usize },
    Fork(CheckpointRef, Layers),
    Evaluate(CheckpointRef, Layers),
    Adjust(JobName, BTreeMap<String, f64>),
}

pub(super) struct FormRow {
    pub key: &'static str,
    pub help: &'static str,
    /// What applies while nothing is typed.
    pub usual: String,
}

#[derive(Clone)]
pub(super) struct Problem {
    pub key: Option<String>,
    pub text: String,
}

pub struct Form {
    pub(super) title: String,
    purpose: FormKind,
    kind: Kind,
    pub(super) rows: Vec<FormRow>,
    /// By key, so that what was typed survives a change of kind or preset.
    pub(super) typed: BTreeMap<&'static str, Field>,
    pub(super) selected: usize,
    pub(super) scroll: Scroll,
    pub(super) problem: Option<Problem>,
    submitted: bool,
}

impl Form {
    pub fn new_job(store: &Store) -> Result<Self, String> {
        let presets = store.presets()?.clone();
        let kind =
            store.job().map(|job| job.kind).filter(|&kind| kinds().any(|known| known == kind));
        let purpose = FormKind::New { preset: presets.usual, presets };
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
        Ok(Self::new(format!("Fork {from}"), FormKind::Fork(from, layers), manifest.contents.kind))
    }

    pub fn evaluate(view: &CheckpointView, store: &Store) -> Result<Self, String> {
        let presets = store.presets()?;
        let from = view.reference.clone();
        if view.kind != Kind::Dqn && view.model.is_none_or(|model| model.role != ModelRole::Policy)
        {
            return Err(format!("{from} holds no policy, so it cannot play."));
        }
        let layers = presets.all[presets.usual].layers.clone();
        Ok(Self::new(format!("Evaluate {from}"), FormKind::Evaluate(from, layers), Kind::Eval))
    }

    pub fn adjust(job: &JobView) -> Result<Self, String> {
        if job.adjustable.is_empty() {
            return Err(format!("{} has no rate or weight to change.", job.name));
        }
        let purpose = FormKind::Adjust(job.name.clone(), job.adjustable.clone());
        Ok(Self::new(format!("Change {} from its next update on", job.name), purpose, job.kind))
    }

    fn new(title: String, purpose: FormKind, kind: Kind) -> Self {
        let mut form = Self {
            title,
            purpose,
            kind,
            rows: Vec::new(),
            typed: BTreeMap::new(),
            selected: 0,
            scroll: Scroll::default(),
            problem: None,
            submitted: false,
        };
        form.rows = form.rows();
        form
    }

    /// Whether it waits for the supervisor's answer.
    pub fn is_submitted(&self) -> bool {
        self.submitted
    }

    pub fn refuse(&mut self, text: String) {
        self.submitted = false;
        self.problem = Some(Problem { key: None, text });
    }

    pub(super) fn is_adjustment(&self) -> bool {
        matches!(self.purpose, FormKind::Adjust(..))
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Reply {
        let row = self.rows[self.selected].key;
        let mut go = |motion: Motion| {
            self.selected = motion.within(self.selected, self.rows.len(), self.scroll.page());
        };
        match key.code {
            KeyCode::Esc => return Reply::Close,
            _ if self.submitted => {}
            KeyCode::Enter => return self.submit(),
            KeyCode::Up | KeyCode::BackTab => go(Motion::Up),
            KeyCode::Down | KeyCode::Tab => go(Motion::Down),
            KeyCode::PageUp => go(Motion::PageUp),
            KeyCode::PageDown => go(Motion::PageDown),
            code if is_choice(row) => match code {
                KeyCode::Char('k') => go(Motion::Up),
                KeyCode::Char('j') => go(Motion::Down),
                KeyCode::Left | KeyCode::Char('h') => self.choose(row, -1),
                KeyCode::Right | KeyCode::Char('l' | ' ') => self.choose(row, 1),
                _ => {}
            },
            _ => self.edit(|field| field.press(key)),
        }
        Reply::Stay
    }

    pub(super) fn paste(&mut self, text: &str) {
        if self.submitted {
            return;
        }
        if is_choice(self.rows[self.selected].key) {
            let text = "Nothing was pasted: this row is a choice. Move to one that takes text.";
            self.problem = Some(Problem { key: None, text: text.into() });
        } else {
            self.edit(|field| field.paste(text));
        }
    }

    pub(super) fn text(&self, key: &str) -> &str {
        self.typed.get(key).map_or("", Field::text)
    }

    fn edit(&mut self, change: impl FnOnce(&mut Field)) {
        let key = self.rows[self.selected].key;
        let content = if SHELL_ROWS.contains(&key) { FieldKind::Command } else { FieldKind::Line };
        change(self.typed.entry(key).or_insert_with(|| Field::new(content, "")));
        if Some(key) == self.kind.subject_key() {
            self.rows = self.rows();
        }
        // A row that is merely still empty is not worth an error yet.
        let is_typed = |problem: &Problem| problem.key.as_deref() != Some(COMMAND);
        self.problem =
            self.check_pastes().err().or_else(|| self.operation().err().filter(is_typed));
    }

    /// Finds a paste that was refused, or whose line breaks are in doubt.
    fn check_pastes(&self) -> Result<(), Problem> {
        for FormRow { key, .. } in &self.rows {
            let fault = |text| Problem { key: Some((*key).to_owned()), text };
            if let Some(refusal) = self.typed.get(key).and_then(Field::refusal) {
                return Err(fault(refusal.to_owned()));
            }
            if SHELL_ROWS.contains(key) {
                check_line_breaks(self.text(key)).map_err(fault)?;
            }
        }
        Ok(())
    }

    fn choose(&mut self, row: &str, by: isize) {
        let FormKind::New { presets, preset } = &mut self.purpose else { return };
        let cycle = |index: usize, count: usize| (index + count).saturating_add_signed(by) % count;
        if row == PRESET {
            *preset = cycle(*preset, presets.all.len());
        } else {
            let kinds: Vec<_> = kinds().collect();
            self.kind = kinds
                [cycle(kinds.iter().position(|&kind| kind == self.kind).unwrap_or(0), kinds.len())];
        }
        self.rows = self.rows();
        self.problem = None;
    }

    fn submit(&mut self) -> Reply {
        match self.check_pastes().and_then(|()| self.operation()) {
            Ok(Operation::Act(_, changes)) if changes.is_empty() => Reply::Close,
            Ok(operation) => {
                self.submitted = true;
                self.problem = None;
                Reply::Submit(operation.into())
            }
            Err(problem) => {
                let at_fault =
                    self.rows.iter().position(|row| Some(row.key) == problem.key.as_deref());
                self.selected = at_fault.unwrap_or(self.selected);
                self.problem = Some(problem);
                Reply::Stay
            }
        }
    }

    fn layers(&self) -> Option<&Layers> {
        match &self.purpose {
            FormKind::New { presets, preset } => Some(&presets.all[*preset].layers),
            FormKind::Fork(_, layers) | FormKind::Evaluate(_, layers) => Some(layers),
            FormKind::Adjust(..) => None,
        }
    }

    fn rows(&self) -> Vec<FormRow> {
        let row = |key, help, usual: &str| FormRow { key, help, usual: usual.to_owned() };
        let settings = self.kind.fields().into_iter();
        let Some(layers) = self.layers() else {
            let FormKind::Adjust(_, values) = &self.purpose else { return Vec::new() };
            return settings
                .filter_map(|field| {
                    Some(row(field.key, field.help, &values.get(field.key)?.to_string()))
                })
                .collect();
        };
        let is_new = matches!(self.purpose, FormKind::New { .. });
        let mut rows = Vec::new();
        if is_new {
            rows.push(row(KIND, self.kind.summary(), self.kind.name()));
            rows.push(match self.kind {
                Kind::Exec => {
                    row(COMMAND, "A shell command line. It runs in the console's directory.", "")
                }
                _ => row(PRESET, "What the settings below start from.", layers.preset_name()),
            });
        }
        rows.push(row(NAME, "The job's name. auto picks one that is free.", "auto"));
        // A checkpoint brings its own inputs.
        let mut offered: Vec<_> = settings
            .filter(|field| is_new || !["from", "classifier", "prior"].contains(&field.key))
            .collect();
        offered.sort_by_key(|field| {
            FIRST.iter().position(|&key| is_new && key == field.key).unwrap_or(FIRST.len())
        });
        // The usual values depend on what the job works on.
        let subject = self.kind.subject_key().map(|key| Assignment::new(key, self.text(key)));
        let resolved = layers.clone().with(subject.as_slice()).job(self.kind);
        let resolved = resolved.or_else(|_| layers.job(self.kind));
        let values = resolved.map(|settings| settings.values().clone()).unwrap_or_default();
        offered.retain(|field| values.is_empty() || values.contains_key(field.key));
        rows.extend(offered.into_iter().map(|field| {
            row(field.key, field.help, values.get(field.key).map_or("", |text| text))
        }));
        rows
    }

    /// What Enter would submit, checked as the command line checks it.
    fn operation(&self) -> Result<Operation, Problem> {
        let fault = |key: &str, text: String| Problem { key: Some(key.to_owned()), text };
        let keys = self.rows.iter().map(|row| row.key).filter(|key| ![NAME, COMMAND].contains(key));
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
            FormKind::New { .. } if self.kind != Kind::Exec => Launch::Job(settings.into()),
            FormKind::New { .. } => match self.text(COMMAND) {
                "" => return Err(fault(COMMAND, "Type the command to run.".into())),
                line => Launch::Exec(line.to_owned(), changes),
            },
            FormKind::Fork(from, _) => Launch::Fork(from.clone(), changes),
            FormKind::Evaluate(from, _) => Launch::Evaluate(from.clone(), changes),
            FormKind::Adjust(job, _) => {
                let adjust = |Assignment { key, value }| match value.parse() {
                    Ok(value) => Ok(JobAction::Adjust { key, value }),
                    Err(_) => Err(fault(&key, format!("{key} takes a number."))),
                };
                return Ok(Operation::Act(
                    job.clone(),
                    changes.into_iter().map(adjust).collect::<Result<_, _>>()?,
                ));
            }
        };
        Ok(Operation::Launch(name, launch))
    }
}

pub(super) fn is_choice(key: &str) -> bool {
    key == KIND || key == PRESET
}

fn kinds() -> impl Iterator<Item = Kind> {
    Kind::startable().chain([Kind::Exec])
}
