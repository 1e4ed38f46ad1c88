//! Reading one job's keys from the entries that apply to it.

use std::collections::BTreeMap;

use super::{Entry, Field, Origin, SettingsError};

pub type Read<T> = Result<T, SettingsError>;

/// Why a text is refused.
pub struct Invalid<T> {
    /// Completes "expected".
    pub expected: String,
    /// If it is only out of range.
    pub value: Option<T>,
}

impl<T> From<String> for Invalid<T> {
    fn from(expected: String) -> Self {
        Self { expected, value: None }
    }
}

pub struct Reader<'a> {
    entries: BTreeMap<&'a str, &'a Entry>,
    /// The keys that the job takes. Any other reads as its default.
    fields: Vec<Field>,
}

impl<'a> Reader<'a> {
    /// Of two entries for one key, the later wins.
    pub fn new(entries: Vec<&'a Entry>, fields: Vec<Field>) -> Self {
        let taken = entries.into_iter().filter(|entry| fields.iter().any(|it| it.key == entry.key));
        Self { entries: taken.map(|entry| (entry.key.as_str(), entry)).collect(), fields }
    }

    pub fn takes(&self, key: &str) -> bool {
        self.fields.iter().any(|field| field.key == key)
    }

    /// The entry in force, unless the key has its default.
    pub fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.entries.get(key).copied()
    }

    /// Every key that the job takes, with its text.
    pub fn values(&self) -> BTreeMap<String, String> {
        let value = |field: &Field| (field.key.into(), self.text(field.key, field.default).into());
        self.fields.iter().map(value).collect()
    }

    /// A stored value was in range when it was stored, and stays valid if the range has changed.
    pub fn get<T, E: Into<Invalid<T>>>(
        &self,
        key: &str,
        default: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Read<T> {
        let is_stored = self.entry(key).is_some_and(|entry| entry.origin == Origin::Stored);
        parse(self.text(key, default)).map_err(Into::into).or_else(|Invalid { expected, value }| {
            value
                .filter(|_| is_stored)
                .ok_or_else(|| self.refuse(key, &format!("expected {expected}")))
        })
    }

    /// A rule that ties `key` to other settings. A job that is only read back is past such rules.
    pub fn require(&self, holds: bool, key: &str, rule: &str) -> Read<()> {
        let is_read_back = self.entries.values().all(|entry| entry.origin == Origin::Stored);
        if holds || is_read_back { Ok(()) } else { Err(self.refuse(key, rule)) }
    }

    fn text<'b>(&'b self, key: &str, default: &'b str) -> &'b str {
        self.entry(key).map_or(default, |entry| &entry.text)
    }

    fn refuse(&self, key: &str, reason: &str) -> SettingsError {
        let default = self.fields.iter().find(|field| field.key == key).map(|field| field.default);
        SettingsError {
            origin: self.entry(key).map_or(Origin::Typed, |entry| entry.origin.clone()),
            key: Some(key.to_owned()),
            problem: format!(
                "{key} is {:?}: {reason}",
                self.text(key, default.unwrap_or_default())
            ),
        }
    }
}
