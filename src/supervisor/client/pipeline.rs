//! Ordering the phases of a pipeline, and saying what that order does.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::Context;
use towerctl_kinds::{Choices, DEFAULT_PRESET, Kind, Layers, Phase, PhaseName, Pipeline, Settings};
use towerctl_run::settings::Assignment;

use super::Client;
use crate::{
    Error, PhaseState, PhaseView, Phases, PipelineView,
    programs::{check_command, check_trainer},
    protocol::{Caller, PipelineOrder, Request},
};

/// Changed keys that a note lists for one phase. Another preset changes dozens.
const LISTED_KEYS: usize = 4;

pub enum WhichPipeline {
    /// The one that the home last ran, or else the recipe.
    Present,
    Recipe,
    File(PathBuf),
}

#[derive(Debug)]
pub struct PipelineStarted {
    /// Sentences on what runs, and on what became of the changes.
    pub notes: Vec<String>,
    /// Flaws in the user's data that do not stop it.
    pub warnings: Vec<String>,
}

type ByPhase<T> = BTreeMap<PhaseName, T>;

impl Client {
    /// Has the supervisor run phases of a pipeline. `preset` and `changes` alter what was chosen
    /// before, for the phases that are asked for.
    pub fn run_pipeline(
        &mut self,
        which: WhichPipeline,
        phases: &Phases,
        preset: Option<&str>,
        changes: &[Assignment],
    ) -> Result<PipelineStarted, Error> {
        let mut before = self.overview()?.pipeline;
        let file = match which {
            WhichPipeline::Present => before.file.clone(),
            WhichPipeline::Recipe => None,
            WhichPipeline::File(path) => Some(path),
        };
        if before.is_lost && preset.is_none() {
            return Err(Error::Invalid(format!(
                "{}. Restore it from a backup and run `towerctl supervisor stop`, or give --preset and your --set values again",
                before.halted.unwrap_or("pipeline.json cannot be read".to_owned())
            )));
        }
        let own = file.as_deref().map(Pipeline::read).transpose().map_err(Error::invalid)?;
        let pipeline = own.unwrap_or_else(|| Pipeline::recipe().clone());
        if let Phases::Only(name) = phases {
            pipeline.named(name.as_str()).map_err(Error::invalid)?;
        }
        if pipeline.file != before.file {
            let choices = before.shelved.remove(&pipeline.file.clone().unwrap_or_default());
            before =
                PipelineView { choices: choices.unwrap_or_default(), ..PipelineView::default() };
        }

        let choices = self.choose(&pipeline, &before.choices, phases, preset, changes)?;
        let mut settings = BTreeMap::new();
        for phase in &pipeline.phases {
            let job =
                choices[&phase.name].settings(&self.home, phase).map_err(|error| match pipeline
                    .file
                {
                    Some(_) => Error::Invalid(format!("in phase {}: {error}", phase.name)),
                    None => error.into(),
                })?;
            if phases.covers(&phase.name) {
                self.check_phase(phase, &job)?;
            }
            settings.insert(phase.name.clone(), job);
        }
        if pipeline.phases.iter().any(|phase| phase.kind != Kind::Exec) {
            check_trainer(&self.program)?;
        }
        // A phase refuses to make data beside the user's own.
        let refuses = |phase: &Phase| settings[&phase.name].task.check(&self.home).is_err();
        let own_data =
            pipeline.phases.iter().any(|phase| pipeline.makes_data(phase) && refuses(phase));
        let warnings = self.check_data(&pipeline, phases, &settings, own_data)?;
        let mut notes = self.describe_changes(&before, phases, &settings);

        notes.extend(describe_kept(&pipeline, &before.choices, &choices));
        let usual = Layers::load(&self.home, None)?.preset_name();
        if preset.is_none()
            && usual != DEFAULT_PRESET
            && choices.values().all(|it| it.preset != usual)
        {
            notes.push(format!(
                "config.toml names the preset {usual}: `--preset {usual}` changes to it."
            ));
        }

        let caller = Caller::this_process()?;
        let order =
            PipelineOrder { pipeline, phases: phases.clone(), choices, settings, own_data, caller };
        self.call::<()>(&Request::Pipeline(Box::new(order)))?;
        notes.insert(0, describe_start(&self.overview()?.pipeline, &before, phases));
        Ok(PipelineStarted { notes, warnings })
    }

    fn choose(
        &self,
        pipeline: &Pipeline,
        before: &ByPhase<Choices>,
        phases: &Phases,
        preset: Option<&str>,
        changes: &[Assignment],
    ) -> Result<ByPhase<Choices>, Error> {
        let layers = Layers::load(&self.home, preset)?;
        for change in changes {
            match pipeline.scope_of(&change.key) {
                Some((phase, key)) => layers
                    .clone()
                    .with(&[Assignment::new(key, &change.value)])
                    .check_typed_for([phase]),
                None => layers
                    .clone()
                    .with(std::slice::from_ref(change))
                    .check_typed_for(&pipeline.phases),
            }?;
        }
        // These name the phases that they are for, whichever is started.
        let is_scoped = |change: &Assignment| {
            let head = change.key.split_once('.').map_or("", |(head, _)| head);
            pipeline
                .phases
                .iter()
                .any(|phase| phase.scope() == Some(head) || phase.kind.name() == head)
        };
        let mut choices = BTreeMap::new();
        for phase in &pipeline.phases {
            let is_covered = phases.covers(&phase.name);
            let mut own: Vec<_> =
                changes.iter().map(|change| (pipeline.scope_of(&change.key), change)).collect();
            // A key for this phase alone wins over one for all.
            own.sort_by_key(|(scope, _)| scope.is_some());
            let own = own.into_iter().filter_map(|(scope, change)| match scope {
                Some((named, key)) => {
                    (named.name == phase.name).then(|| Assignment::new(key, &change.value))
                }
                None => (is_covered || is_scoped(change)).then(|| change.clone()),
            });
            let earlier = before.get(&phase.name);
            let preset = preset.filter(|_| is_covered || earlier.is_none());
            let chosen = Choices::new(earlier, &self.home, phase, preset, &Vec::from_iter(own))?;
            choices.insert(phase.name.clone(), chosen);
        }
        Ok(choices)
    }

    /// What can be known before the phases that it needs have run.
    fn check_phase(&mut self, phase: &Phase, settings: &Settings) -> Result<(), Error> {
        self.check_memory(settings)?;
        let checked = check_command(settings, &phase.command, &phase.folder).map(drop);
        checked.with_context(|| format!("in phase {}", phase.name)).map_err(Error::invalid)
    }

    fn check_data(
        &mut self,
        pipeline: &Pipeline,
        phases: &Phases,
        settings: &ByPhase<Settings>,
        own_data: bool,
    ) -> Result<Vec<String>, Error> {
        let all = pipeline.phases.iter();
        let mut readers: Vec<_> = match phases {
            // The supervisor checks the others as their turn comes, when their data exists.
            Phases::Remaining if !own_data => Vec::new(),
            Phases::Remaining => all
                .filter(|phase| phase.tag.as_ref().is_some_and(|tag| self.find(tag).is_err()))
                .collect(),
            Phases::Only(name)
                if own_data && pipeline.get(name).is_some_and(|it| pipeline.makes_data(it)) =>
            {
                all.filter(|phase| phase.data.as_ref() == Some(name)).collect()
            }
            Phases::Only(name) => all.filter(|phase| phase.name == *name).collect(),
        };
        // Labels are made from recordings, so missing recordings are named first.
        readers.sort_by_key(|phase| phase.kind != Kind::Clone);
        let mut warnings = Vec::new();
        for phase in readers {
            warnings.extend(settings[&phase.name].task.check(&self.home).map_err(Error::invalid)?);
        }
        warnings.sort();
        warnings.dedup();
        Ok(warnings)
    }

    /// A line for each phase whose settings have changed.
    fn describe_changes(
        &self,
        before: &PipelineView,
        phases: &Phases,
        settings: &ByPhase<Settings>,
    ) -> Vec<String> {
        let lines = before.phases.iter().filter_map(|view| {
            let phase = &view.phase;
            let earlier = before.choices.get(phase)?.settings(&self.home, &view.definition).ok()?;
            let mut changes: Vec<_> = (earlier.differences(settings.get(phase)?))
                .map(|(key, old, new)| (!key.starts_with("stop."), format!("{key} {old} → {new}")))
                .collect();
            changes.sort();
            let listed = changes.iter().take(LISTED_KEYS).map(|(_, text)| text.as_str());
            let mut line = format!("{phase}: {}", Vec::from_iter(listed).join(", "));
            if changes.len() > LISTED_KEYS {
                line += &format!(" and {} more", changes.len() - LISTED_KEYS);
            }
            line += match view.state {
                _ if *phases == Phases::Only(phase.clone()) => ".",
                PhaseState::Done => ". It is done, so that holds when it runs again.",
                PhaseState::Running => {
                    ". Its job keeps the old values, so that holds for the next."
                }
                _ => ".",
            };
            (!changes.is_empty()).then_some(line)
        });
        lines.collect()
    }
}

/// Which of the values that the user gave earlier still hold, and which no longer do.
fn describe_kept(
    pipeline: &Pipeline,
    before: &ByPhase<Choices>,
    after: &ByPhase<Choices>,
) -> Vec<String> {
    let [before, after] = [before, after].map(|choices| as_typed(pipeline, choices));
    let (kept, dropped): (Vec<_>, Vec<_>) =
        before.into_iter().partition(|value| after.contains(value));
    let lists = [("Kept from earlier", kept), ("No longer set", dropped)];
    let lists = lists.into_iter().filter(|(_, values)| !values.is_empty());
    lists.map(|(heading, values)| format!("{heading}: {}.", values.join(" "))).collect()
}

/// Each value as `--set` takes it: after its phase, unless all phases with that key share it.
fn as_typed(pipeline: &Pipeline, choices: &ByPhase<Choices>) -> BTreeSet<String> {
    let is_shared = |key: &str, text: &str| {
        let has_key = |phase: &Phase| phase.kind.fields().iter().any(|field| field.key == key);
        let mut others = choices.iter().filter(|(name, _)| pipeline.get(name).is_some_and(has_key));
        others.all(|(_, other)| other.values().any(|value| value == (key, text)))
    };
    let mut typed = BTreeSet::new();
    for (phase, chosen) in choices {
        for (key, text) in chosen.values() {
            let scope = if is_shared(key, text) { String::new() } else { format!("{phase}.") };
            typed.insert(format!("{scope}{key}={text}"));
        }
    }
    typed
}

fn describe_start(after: &PipelineView, before: &PipelineView, phases: &Phases) -> String {
    let is_done = |view: &PhaseView| view.state == PhaseState::Done;
    let mut presets: Vec<_> = (after.phases.iter())
        .filter(|view| {
            phases.covers(&view.phase) && (*phases != Phases::Remaining || !is_done(view))
        })
        .filter_map(|view| Some(after.choices.get(&view.phase)?.preset.as_str()))
        .collect();
    presets.dedup();
    // A preset hardly bears on a command.
    let has_preset = after.phases.iter().any(|view| view.definition.kind != Kind::Exec);
    let with =
        if has_preset { format!(" with preset {}", presets.join(" and ")) } else { String::new() };
    let name =
        after.file.as_ref().map(|file| format!(" of {}", file.display())).unwrap_or_default();
    match phases {
        Phases::Only(phase) => format!("Started {phase}{name}{with}."),
        Phases::Remaining if after.phases.iter().all(is_done) => {
            "Nothing starts, since every phase is done. `towerctl pipeline --phase PHASE` runs one \
             again, and `towerctl pipeline` then those that build on it."
                .to_owned()
        }
        Phases::Remaining if before.choices == after.choices => {
            format!("The pipeline{name} goes on{with}.")
        }
        Phases::Remaining => format!("Started the pipeline{name}{with}."),
    }
}
