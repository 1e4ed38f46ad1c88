//! Which rows a form has, and which of them it shows.

use towerctl_kinds::Kind;
use towerctl_run::settings::Assignment;

use super::{Form, Purpose};
use crate::log::Filter;

pub const KIND: &str = "kind";
pub const PRESET: &str = "preset";
pub const NAME: &str = "name";
pub const COMMAND: &str = "command";
/// It stands between the common settings and the others.
pub const SEARCH: &str = "more…";

pub struct FormRow {
    pub key: &'static str,
    pub help: &'static str,
    /// What applies while nothing is typed.
    pub usual: String,
    pub is_common: bool,
}

impl FormRow {
    fn common(key: &'static str, help: &'static str, usual: &str) -> Self {
        Self { key, help, usual: usual.to_owned(), is_common: true }
    }

    pub fn is_setting(&self) -> bool {
        ![KIND, PRESET, NAME, COMMAND, SEARCH].contains(&self.key)
    }
}

pub fn is_choice(key: &str) -> bool {
    key == KIND || key == PRESET
}

impl Form {
    pub(super) fn all_rows(&self) -> Vec<FormRow> {
        let mut rows = Vec::new();
        if let Purpose::New { presets, preset } = &self.purpose {
            let preset = presets.all[*preset].layers.preset_name();
            rows.push(FormRow::common(KIND, self.kind.summary(), self.kind.name()));
            rows.push(match self.kind {
                Kind::Exec => FormRow::common(
                    COMMAND,
                    "A shell command line. It runs in the console's directory.",
                    "",
                ),
                _ => FormRow::common(PRESET, "What the settings below start from.", preset),
            });
        }
        if matches!(self.purpose, Purpose::New { .. } | Purpose::Fork(..) | Purpose::Evaluate(..)) {
            rows.push(FormRow::common(
                NAME,
                "The job's name. auto picks one that is free.",
                "auto",
            ));
        }
        let (common, others): (Vec<_>, Vec<_>) =
            self.settings().into_iter().partition(|row| row.is_common);
        rows.extend(common);
        if !others.is_empty() {
            let usual = format!("type to search {} other settings", others.len());
            let help =
                "Words to look for in the settings' names and help. Enter goes to the best match.";
            rows.push(FormRow { key: SEARCH, help, usual, is_common: false });
            rows.extend(others);
        }
        rows
    }

    /// A row that holds a value stays in view, whatever is searched for.
    pub(super) fn shown_rows(&self) -> Vec<&FormRow> {
        let search = self.search();
        let is_shown = |row: &&FormRow| {
            let is_kept = row.key == self.selected || !self.text(row.key).is_empty();
            let is_found = || search.accepts_text(&format!("{} {}", row.key, row.help));
            row.is_common || row.key == SEARCH || is_kept || (self.is_unfolded && is_found())
        };
        self.rows.iter().filter(is_shown).collect()
    }

    pub(super) fn can_search(&self) -> bool {
        self.rows.iter().any(|row| row.key == SEARCH)
    }

    /// The shortest name that holds the words, or else the first help that does.
    pub(super) fn best_match(&self) -> Option<&'static str> {
        let search = self.search();
        let settings = || self.rows.iter().filter(|row| row.is_setting());
        let named =
            settings().filter(|row| search.accepts_text(row.key)).min_by_key(|row| row.key.len());
        let described =
            || settings().find(|row| search.accepts_text(&format!("{} {}", row.key, row.help)));
        named.or_else(described).map(|row| row.key)
    }

    fn search(&self) -> Filter {
        Filter::parse(self.text(SEARCH), &[]).unwrap_or_default()
    }

    fn settings(&self) -> Vec<FormRow> {
        let fields = self.kind.fields();
        let Some(layers) = self.layers() else {
            let row = |Assignment { key, value }: &Assignment| {
                let field = fields.iter().find(|field| field.key == key)?;
                Some(FormRow::common(field.key, field.help, value))
            };
            return self.purpose.present_values().iter().filter_map(row).collect();
        };
        // The usual values depend on what the job works on.
        let subject = self.kind.subject_key().map(|key| Assignment::new(key, self.text(key)));
        let resolved = layers.clone().with(subject.as_slice()).job(self.kind);
        let resolved = resolved.or_else(|_| layers.job(self.kind));
        let values = resolved.map(|settings| settings.values().clone()).unwrap_or_default();
        // A checkpoint brings its own inputs.
        let has_inputs = matches!(self.purpose, Purpose::Fork(..) | Purpose::Evaluate(..));
        let is_offered = |key: &str| {
            (values.is_empty() || values.contains_key(key))
                && !(has_inputs && ["from", "classifier", "prior"].contains(&key))
        };
        let common = self.kind.common();
        let mut rows =
            Vec::from_iter(fields.iter().filter(|it| is_offered(it.key)).map(|field| FormRow {
                key: field.key,
                help: field.help,
                usual: values.get(field.key).cloned().unwrap_or_default(),
                is_common: common.contains(&field.key),
            }));
        rows.sort_by_key(|row| common.iter().position(|&key| key == row.key));
        rows
    }
}
