//! Changing the settings of a job that has begun.

use anyhow::Result;
use serde_json::json;
use towerctl_run::{
    Event, EventKind, RunDir, SettingValue,
    settings::{Assignment, Elapsed, SettingsError, Stop},
};

use crate::{RunFile, Settings};

/// Changes one setting, in run.toml too, so that the change outlasts a crash. Returns the event that
/// tells of it, or of its refusal.
pub fn adjust(
    run: &RunDir,
    file: &mut RunFile,
    key: &str,
    value: &SettingValue,
    elapsed: Elapsed,
) -> Result<Event> {
    let event = |kind, text| Event::new(kind, elapsed.updates, text);
    let before = file.settings.values().get(key).cloned().unwrap_or_default();
    match file.settings.adjusted(&[Assignment::new(key, value)], elapsed) {
        Ok(changed) => file.settings = changed,
        Err(SettingsError { problem, .. }) => {
            return Ok(event(EventKind::Warning, format!("{key} was not changed: {problem}")));
        }
    }
    file.write(run)?;
    let text = format!("{key} changed from {before} to {value}");
    Ok(event(EventKind::Adjusted, text).with("key", key).with("value", json!(value)))
}

impl Settings {
    /// The learning rate of the job's next update, if it follows `rate` and `final_rate`.
    pub fn rate_after(&self, elapsed: Elapsed) -> Option<f64> {
        let share_done = self.shared.stop.share_done(elapsed).unwrap_or(0.0);
        Some(self.task.needs().rate?.at(share_done))
    }

    /// The settings after `changes`, for a job that has come this far. The rate never jumps unasked:
    /// under a new stop rule it falls on from where it is, to reach `final_rate` at the new end.
    pub fn adjusted(
        &self,
        changes: &[Assignment],
        elapsed: Elapsed,
    ) -> Result<Self, SettingsError> {
        let changed = self.with(changes)?;
        let falls = self.task.needs().rate.is_some_and(|rate| rate.last.is_some());
        let Some(present) = self.rate_after(elapsed).filter(|_| falls) else { return Ok(changed) };
        let sets = |keys: &[&str]| changes.iter().any(|change| keys.contains(&change.key.as_str()));
        if sets(&["rate"]) {
            changed.with(&[Assignment::new("final_rate", "none")])
        } else if sets(&Stop::KEYS) {
            let hold = changed.shared.stop.share_done(elapsed).unwrap_or(0.0);
            changed.with(&[Assignment::new("rate", present), Assignment::new("rate_hold", hold)])
        } else {
            Ok(changed)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, Layers};

    fn changes(text: &str) -> Vec<Assignment> {
        text.split(' ').map(|change| change.parse().unwrap()).collect()
    }

    fn after(updates: u64) -> Elapsed {
        Elapsed { updates, ..Elapsed::default() }
    }

    #[test]
    fn a_falling_rate_goes_on_from_where_it_is() {
        let first = changes("rate=1 final_rate=0.2 stop.updates=100");
        let settings = Layers::preset("quick").unwrap().with(&first).job(Kind::Clone).unwrap();
        for (made_at, change, expected) in [
            (50, "stop.updates=250", [(50, 0.6), (150, 0.4), (250, 0.2)]),
            (50, "stop.updates=60", [(50, 0.6), (55, 0.4), (60, 0.2)]),
            (50, "stop.updates=none", [(50, 0.6), (100, 0.6), (999, 0.6)]),
            (100, "stop.updates=200", [(100, 0.2), (150, 0.2), (200, 0.2)]),
            (100, "stop.updates=200 rate=0.5", [(100, 0.5), (150, 0.5), (200, 0.5)]),
        ] {
            let adjusted = settings.adjusted(&changes(change), after(made_at)).unwrap();
            for (updates, rate) in expected {
                let found = adjusted.rate_after(after(updates)).unwrap();
                assert!((found - rate).abs() < 1e-12, "{change}: {found} after {updates}");
            }
        }
    }
}
