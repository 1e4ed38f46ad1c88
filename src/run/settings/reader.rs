//! Reading one key's text as the type and range that the key calls for.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use strum::VariantNames;

use super::{SettingsError, document::Entry};

pub(super) type Read<T> = Result<T, SettingsError>;

/// The words that leave an optional setting without a value.
pub(super) fn is_unset(text: &str) -> bool {
    matches!(text, "none" | "auto" | "")
}

pub(super) struct Reader<'a>(BTreeMap<&'a str, &'a Entry>);

impl<'a> Reader<'a> {
    /// Of two entries for one key, the later wins.
    pub fn new(entries: Vec<&'a Entry>) -> Self {
        Self(entries.into_iter().map(|entry| (entry.key.as_str(), entry)).collect())
    }

    pub fn into_values(self) -> BTreeMap<String, String> {
        self.0.into_values().map(|entry| (entry.key.clone(), entry.text.clone())).collect()
    }

    pub fn text(&self, key: &str) -> &str {
        &self.0[key].text
    }

    /// `parse` returns the value, or what was expected instead.
    pub fn get<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Read<T> {
        parse(&self.0[key].text)
            .map_err(|expected| self.refuse(key, &format!("expected {expected}")))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Read<Option<T>> {
        self.get(key, |text| if is_unset(text) { Ok(None) } else { parse(text).map(Some) })
    }

    /// A rule that ties `key` to other settings.
    pub fn require(&self, holds: bool, key: &str, rule: &str) -> Read<()> {
        if holds { Ok(()) } else { Err(self.refuse(key, rule)) }
    }

    fn refuse(&self, key: &str, reason: &str) -> SettingsError {
        let entry = self.0[key];
        entry.error(format!("{key} is {:?}: {reason}", entry.text))
    }
}

pub(super) fn real(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> {
    move |text| {
        let expected = || format!("a number from {} to {}", range.start(), range.end());
        text.parse().ok().filter(|value| range.contains(value)).ok_or_else(expected)
    }
}

/// One or more, as in `1 2` or `[1, 2]`.
pub(super) fn reals(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<Vec<f64>, String> {
    move |text| {
        // 0,5 is one number in half the world, and two in the rest.
        let items = text.trim_matches(['[', ']']).split_whitespace();
        let items = items.map(|item| real(range.clone())(item.trim_end_matches(',')));
        let numbers = items.collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty());
        numbers.ok_or_else(|| {
            format!("numbers from {} to {}, with spaces between", range.start(), range.end())
        })
    }
}

/// What presets call any file that stands in for a built-in subject.
pub(super) const FILE: &str = "file";

pub(super) fn is_file(text: &str) -> bool {
    text.to_ascii_lowercase().ends_with(".toml")
}

/// One of `names`, or [`FILE`] for the path of a TOML file.
pub(super) fn file_or(names: &[&'static str]) -> impl Fn(&str) -> Result<&'static str, String> {
    move |text| {
        let name = names.iter().copied().find(|&name| name == text);
        (name.or(is_file(text).then_some(FILE)))
            .ok_or_else(|| format!("one of {}, or the path of a .toml file", names.join(", ")))
    }
}

/// Takes `1000`, `1_000`, `1000.0` and `1e3` alike.
pub(super) fn whole<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String>
where
    T: TryFrom<u64> + PartialOrd + Display,
{
    move |text| {
        let text = text.replace('_', "");
        let exact = |value: &f64| value.fract() == 0.0 && (0.0..=2f64.powi(53)).contains(value);
        let value = text.parse().ok().or_else(|| Some(text.parse().ok().filter(exact)? as u64));
        (value.and_then(|value| T::try_from(value).ok()).filter(|value| range.contains(value)))
            .ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
    }
}

pub(super) fn choice<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("one of {}", T::VARIANTS.join(", ")))
}

pub(super) fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("true or false".to_owned()),
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    // The parser reads 10M as months, where a user means minutes.
    let span = humantime::parse_duration(text).ok().filter(|_| !text.contains('M'));
    (span.filter(|span| !span.is_zero() && *span <= TEN_YEARS)).ok_or_else(|| {
        "a duration above zero with its unit, such as 20s, 10m, 2h or 14d".to_owned()
    })
}

/// A bare 8 would be bytes, where a user means gigabytes.
pub(super) fn bytes(text: &str) -> Result<u64, String> {
    let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
    let size = text.parse::<bytesize::ByteSize>().ok().filter(|_| has_unit);
    size.map(|size| size.as_u64()).ok_or_else(|| "a size with its unit, such as 8GB".to_owned())
}

pub(super) fn verbatim<T: for<'a> From<&'a str>>(text: &str) -> Result<T, String> {
    Ok(text.into())
}
