//! The types of value that a key can have. Each parser's error completes "expected".

use std::{fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use strum::VariantNames;

use super::Invalid;

/// The words that leave an optional setting without a value.
pub fn is_unset(text: &str) -> bool {
    matches!(text, "none" | "auto" | "")
}

pub fn optional<T, E: Into<Invalid<T>>>(
    parse: impl Fn(&str) -> Result<T, E>,
) -> impl Fn(&str) -> Result<Option<T>, Invalid<Option<T>>> {
    move |text| {
        (!is_unset(text)).then(|| parse(text)).transpose().map_err(|invalid| {
            let Invalid { expected, value } = invalid.into();
            Invalid { expected, value: value.map(Some) }
        })
    }
}

fn within<T: PartialOrd + Display>(
    value: Option<T>,
    range: &RangeInclusive<T>,
    noun: &str,
) -> Result<T, Invalid<T>> {
    match value {
        Some(value) if range.contains(&value) => Ok(value),
        value => Err(Invalid {
            expected: format!("{noun} from {} to {}", range.start(), range.end()),
            value,
        }),
    }
}

pub fn real(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, Invalid<f64>> {
    move |text| within(text.parse().ok(), &range, "a number")
}

/// One or more, as in `1 2` or `[1, 2]`.
pub fn reals(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<Vec<f64>, String> {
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

/// Takes `1000`, `1_000`, `1000.0` and `1e3` alike.
pub fn whole<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, Invalid<T>>
where
    T: TryFrom<u64> + PartialOrd + Display,
{
    move |text| {
        let text = text.replace('_', "");
        let exact = |value: &f64| value.fract() == 0.0 && (0.0..=2f64.powi(53)).contains(value);
        let value = text.parse().ok().or_else(|| Some(text.parse().ok().filter(exact)? as u64));
        within(value.and_then(|value| T::try_from(value).ok()), &range, "a whole number")
    }
}

pub fn choice<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("one of {}", T::VARIANTS.join(", ")))
}

pub fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("true or false".to_owned()),
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    // The parser reads 10M as months, where a user means minutes.
    let span = humantime::parse_duration(text).ok().filter(|_| !text.contains('M'));
    (span.filter(|span| !span.is_zero() && *span <= TEN_YEARS)).ok_or_else(|| {
        "a duration above zero with its unit, such as 20s, 10m, 2h or 14d".to_owned()
    })
}

/// A bare 8 would be bytes, where a user means gigabytes.
pub fn bytes(text: &str) -> Result<u64, String> {
    let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
    let size = text.parse::<bytesize::ByteSize>().ok().filter(|_| has_unit);
    size.map(|size| size.as_u64()).ok_or_else(|| "a size with its unit, such as 8GB".to_owned())
}

pub fn verbatim<T: for<'a> From<&'a str>>(text: &str) -> Result<T, String> {
    Ok(text.into())
}
