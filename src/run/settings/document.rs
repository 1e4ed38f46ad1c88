//! Turning a TOML file or a `key=value` argument into entries that remember where they came from.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use toml::de::{DeTable, DeValue};

use super::SettingsError;

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Line {
        file: Arc<str>,
        number: usize,
    },
    File(Arc<str>),
    Variable(&'static str),
    /// Typed as `--set` or in a form.
    Typed,
    /// Kept from an earlier job.
    Stored,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, number } => write!(formatter, "{file}:{number}"),
            Self::File(file) => formatter.write_str(file),
            Self::Variable(name) => formatter.write_str(name),
            Self::Typed => formatter.write_str("bad setting"),
            Self::Stored => formatter.write_str("the job's stored settings"),
        }
    }
}

/// `key=value`. The key may start with a scope, as in `exec.stop.time=2h`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub key: String,
    pub value: String,
}

impl Assignment {
    pub fn new(key: impl Into<String>, value: impl ToString) -> Self {
        Self { key: key.into(), value: value.to_string() }
    }
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("write it as key=value")?;
        Ok(Self::new(key.trim(), value.trim()))
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Which jobs it applies to. Empty for all.
    pub scope: &'static str,
    pub key: String,
    pub text: String,
    pub origin: Origin,
}

impl Entry {
    /// `path` is a key, after the longest of `scopes` that it starts with, if any.
    pub fn new(path: &str, text: String, origin: Origin, scopes: &'static [String]) -> Self {
        // TOML cannot hold a key and a table of one name, so such a key goes under `[shared]`.
        let path = path.strip_prefix("shared.").unwrap_or(path);
        let split = |scope: &'static String| {
            Some((scope.as_str(), path.strip_prefix(scope)?.strip_prefix('.')?))
        };
        let scoped = scopes.iter().filter_map(split).max_by_key(|(scope, _)| scope.len());
        let (scope, key) = scoped.unwrap_or(("", path));
        Self { scope, key: key.to_owned(), text, origin }
    }

    pub fn error(&self, problem: String) -> SettingsError {
        SettingsError { origin: self.origin.clone(), key: Some(self.key.clone()), problem }
    }
}

/// The entries of a TOML document, in the order of its lines.
pub fn parse_document(
    file: &str,
    source: &str,
    scopes: &'static [String],
) -> Result<Vec<Entry>, SettingsError> {
    let file: Arc<str> = file.into();
    let origin_of = |offset: usize| {
        let number = 1 + source.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Origin::Line { file: file.clone(), number }
    };
    let table = DeTable::parse(source).map_err(|error| SettingsError {
        origin: origin_of(error.span().map_or(0, |span| span.start)),
        key: None,
        problem: error.message().to_owned(),
    })?;

    let mut leaves = Vec::new();
    collect_leaves("", table.get_ref(), &mut leaves);
    leaves.sort_by_key(|&(offset, ..)| offset);
    let entries = leaves.into_iter().map(|(offset, path, value)| {
        let entry = |text| Entry::new(&path, text, origin_of(offset), scopes);
        let problem = || format!("{path:?} takes a number, a list of numbers, a word or text");
        text_of(value).map(entry).ok_or_else(|| entry(String::new()).error(problem()))
    });
    entries.collect()
}

fn collect_leaves<'a>(
    prefix: &str,
    table: &'a DeTable<'a>,
    leaves: &mut Vec<(usize, String, &'a DeValue<'a>)>,
) {
    for (key, value) in table {
        let path = format!("{prefix}{}", key.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) => collect_leaves(&format!("{path}."), inner, leaves),
            leaf => leaves.push((key.span().start, path, leaf)),
        }
    }
}

fn text_of(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(number.to_string()),
        DeValue::Float(number) => Some(number.to_string()),
        DeValue::Boolean(truth) => Some(truth.to_string()),
        DeValue::Array(items) => {
            let numbers = items.iter().map(|item| match item.get_ref() {
                number @ (DeValue::Integer(_) | DeValue::Float(_)) => text_of(number),
                _ => None,
            });
            Some(numbers.collect::<Option<Vec<_>>>()?.join(" ")).filter(|text| !text.is_empty())
        }
        DeValue::Datetime(time) => Some(time.to_string()),
        DeValue::Table(_) => None,
    }
}
