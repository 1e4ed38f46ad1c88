//! What a user has chosen for a phase of the pipeline, which holds until they choose otherwise.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use towerctl_run::{
    Home,
    settings::{Assignment, GUARD_COMMAND, Origin, SettingsError},
};

use crate::{Layers, Phase, Settings};

/// config.toml is no part of it: that is read anew, since to edit it is to choose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    pub preset: String,
    /// From `OBS_TOWER_*`, which the next login may lack. Texts by key.
    variables: BTreeMap<String, String>,
    /// From `--set`.
    typed: BTreeMap<String, String>,
}

impl Choices {
    /// The `earlier` ones under this process's variables and what the user has now typed. Another
    /// preset drops what was typed for the last one.
    pub fn new(
        earlier: Option<&Self>,
        home: &Home,
        phase: &Phase,
        preset: Option<&str>,
        changes: &[Assignment],
    ) -> Result<Self, SettingsError> {
        let preset = preset.or(earlier.map(|earlier| &*earlier.preset));
        let layers = Layers::load(home, preset)?.with(changes);
        let preset = layers.preset_name().to_owned();

        let mut variables = earlier.map(|earlier| earlier.variables.clone()).unwrap_or_default();
        variables.extend(layers.given(phase, |origin| matches!(origin, Origin::Variable(_))));
        let same_preset = earlier.filter(|earlier| earlier.preset == preset);
        let mut typed = same_preset.map(|earlier| earlier.typed.clone()).unwrap_or_default();
        typed.extend(layers.given(phase, |origin| *origin == Origin::Typed));
        Ok(Self { preset, variables, typed })
    }

    /// Those that lead from `preset` to `settings`, for a plan that stored only the result.
    pub fn leading_to(
        settings: Option<&Settings>,
        home: &Home,
        preset: &str,
        phase: &Phase,
    ) -> Result<Self, SettingsError> {
        let mut choices = Self::new(None, home, phase, Some(preset), &[])?;
        let usual = choices.settings(home, phase)?;
        for (key, _, text) in settings.iter().flat_map(|settings| usual.differences(settings)) {
            choices.typed.insert(key.to_owned(), text.to_owned());
        }
        // A job that is done no longer knows its own.
        choices.typed.retain(|key, text| key != GUARD_COMMAND || text != "none");
        Ok(choices)
    }

    /// Each key with its text.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().chain(&self.typed).map(|(key, text)| (key.as_str(), text.as_str()))
    }

    pub fn settings(&self, home: &Home, phase: &Phase) -> Result<Settings, SettingsError> {
        self.under(&Layers::load(home, Some(&self.preset))?, phase)
    }

    /// The same without reading files, where `layers` are those of its preset.
    pub fn under(&self, layers: &Layers, phase: &Phase) -> Result<Settings, SettingsError> {
        let kept = self.variables.iter().chain(&self.typed);
        let kept: Vec<_> = kept.map(|(key, text)| Assignment::new(key, text)).collect();
        layers.phase(phase, &kept)
    }
}
