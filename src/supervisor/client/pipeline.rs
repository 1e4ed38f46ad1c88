//! Ordering phases of the recipe, and saying what that order does.

use std::collections::{BTreeMap, BTreeSet};

use towerctl_kinds::{Choices, DEFAULT_PRESET, Kind, Layers, Phase, Settings};
use towerctl_run::settings::Assignment;

use super::Client;
use crate::{
    Error, PhaseState, PhaseView, Phases, PipelineView,
    programs::check_trainer,
    protocol::{Caller, PipelineOrder, Request},
};

/// Changed keys that a note lists for one phase. Another preset changes dozens.
const LISTED_KEYS: usize = 4;

#[derive(Debug)]
pub struct PipelineStarted {
    /// Sentences on what runs, and on what became of the changes.
    pub notes: Vec<String>,
    /// Flaws in the user's data that do not stop it.
    pub warnings: Vec<String>,
}

impl Client {
    /// Has the supervisor run phases of the recipe. `preset` and `changes` alter what was chosen
    /// before, for the phases that are asked for.
    pub fn run_pipeline(
        &mut self,
        phases: Phases,
        preset: Option<&str>,
        changes: &[Assignment],
    ) -> Result<PipelineStarted, Error> {
        let before = self.overview()?.pipeline;
        if before.is_lost && preset.is_none() {
            return Err(Error::Invalid(format!(
                "{}. Restore it from a backup and run `towerctl supervisor stop`, or give --preset and your --set values again",
                before.halted.unwrap_or("pipeline.json cannot be read".to_owned())
            )));
        }
        // These name the phases that they are for, whichever is started.
        let is_scoped = |change: &&Assignment| {
            let head = change.key.split_once('.').map_or("", |(head, _)| head);
            Phase::all().any(|phase| phase.name() == head || phase.kind().name() == head)
        };
        let scoped: Vec<_> = changes.iter().filter(is_scoped).cloned().collect();
        let mut choices = BTreeMap::new();
        let mut settings = BTreeMap::new();
        for phase in Phase::all() {
            let earlier = before.choices.get(&phase);
            let chosen = match phases.covers(phase) {
                true => Choices::new(earlier, &self.home, phase, preset, changes)?,
                false => Choices::new(
                    earlier,
                    &self.home,
                    phase,
                    preset.filter(|_| earlier.is_none()),
                    &scoped,
                )?,
            };
            settings.insert(phase, chosen.settings(&self.home, phase)?);
            choices.insert(phase, chosen);
        }
        check_trainer(&self.program)?;
        for (_, job) in settings.iter().filter(|(phase, _)| phases.covers(**phase)) {
            self.check_memory(job)?;
        }
        // A phase refuses to make data beside the user's own.
        let own_data = settings
            .iter()
            .any(|(phase, job)| phase.makes_data() && job.task.check(&self.home).is_err());
        let warnings = self.check_data(phases, &settings, own_data)?;
        let mut notes = self.describe_changes(&before, phases, &settings);

        notes.extend(describe_kept(&before.choices, &choices));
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
        let order = PipelineOrder { phases, choices, settings, own_data, caller };
        self.call::<()>(&Request::Pipeline(Box::new(order)))?;
        notes.insert(0, describe_start(&self.overview()?.pipeline, &before, phases));
        Ok(PipelineStarted { notes, warnings })
    }

    fn check_data(
        &mut self,
        phases: Phases,
        settings: &BTreeMap<Phase, Settings>,
        own_data: bool,
    ) -> Result<Vec<String>, Error> {
        let mut readers = match phases {
            // The supervisor checks the others as their turn comes, when their data exists.
            Phases::Remaining if !own_data => Vec::new(),
            Phases::Remaining => {
                let is_due = |phase: &Phase| phase.tag().is_some_and(|tag| self.find(tag).is_err());
                Phase::all().filter(is_due).collect()
            }
            Phases::Only(maker) if own_data && maker.makes_data() => {
                Phase::all().filter(|phase| phase.data() == Some(maker)).collect()
            }
            Phases::Only(phase) => vec![phase],
        };
        // Labels are made from recordings, so missing recordings are named first.
        readers.sort_by_key(|phase| phase.kind() != Kind::Clone);
        let mut warnings = Vec::new();
        for phase in readers {
            warnings.extend(settings[&phase].task.check(&self.home).map_err(Error::invalid)?);
        }
        warnings.sort();
        warnings.dedup();
        Ok(warnings)
    }

    /// A line for each phase whose settings have changed.
    fn describe_changes(
        &self,
        before: &PipelineView,
        phases: Phases,
        settings: &BTreeMap<Phase, Settings>,
    ) -> Vec<String> {
        let lines = before.phases.iter().filter_map(|view| {
            let phase = view.phase;
            let earlier = before.choices.get(&phase)?.settings(&self.home, phase).ok()?;
            let mut changes: Vec<_> = (earlier.differences(&settings[&phase]))
                .map(|(key, old, new)| (!key.starts_with("stop."), format!("{key} {old} → {new}")))
                .collect();
            changes.sort();
            let listed = changes.iter().take(LISTED_KEYS).map(|(_, text)| text.as_str());
            let mut line = format!("{phase}: {}", Vec::from_iter(listed).join(", "));
            if changes.len() > LISTED_KEYS {
                line += &format!(" and {} more", changes.len() - LISTED_KEYS);
            }
            line += match view.state {
                _ if phases == Phases::Only(phase) => ".",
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
    before: &BTreeMap<Phase, Choices>,
    after: &BTreeMap<Phase, Choices>,
) -> Vec<String> {
    let [before, after] = [before, after].map(as_typed);
    let (kept, dropped): (Vec<_>, Vec<_>) =
        before.into_iter().partition(|value| after.contains(value));
    let lists = [("Kept from earlier", kept), ("No longer set", dropped)];
    let lists = lists.into_iter().filter(|(_, values)| !values.is_empty());
    lists.map(|(heading, values)| format!("{heading}: {}.", values.join(" "))).collect()
}

/// Each value as `--set` takes it: after its phase, unless all phases with that key share it.
fn as_typed(choices: &BTreeMap<Phase, Choices>) -> BTreeSet<String> {
    let is_shared = |key: &str, text: &str| {
        let has_key = |phase: &Phase| phase.kind().fields().iter().any(|field| field.key == key);
        let mut others = choices.iter().filter(|(phase, _)| has_key(phase));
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

fn describe_start(after: &PipelineView, before: &PipelineView, phases: Phases) -> String {
    let is_done = |view: &PhaseView| view.state == PhaseState::Done;
    let mut presets: Vec<_> = (after.phases.iter())
        .filter(|view| phases.covers(view.phase) && (phases != Phases::Remaining || !is_done(view)))
        .filter_map(|view| Some(after.choices.get(&view.phase)?.preset.as_str()))
        .collect();
    presets.dedup();
    let presets = presets.join(" and ");
    match phases {
        Phases::Only(phase) => format!("Started {phase} with preset {presets}."),
        Phases::Remaining if after.phases.iter().all(is_done) => {
            "Nothing starts, since every phase is done. `towerctl pipeline --phase PHASE` runs one \
             again, and `towerctl pipeline` then those that build on it."
                .to_owned()
        }
        Phases::Remaining if before.choices == after.choices => {
            format!("The pipeline goes on with preset {presets}.")
        }
        Phases::Remaining => format!("Started the pipeline with preset {presets}."),
    }
}
