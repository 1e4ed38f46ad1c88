//! JSON as Python's programs write it: with bare `NaN` and `Infinity`, and with nested objects.

use serde_json::Value;

const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// The bare words become strings, which [`number`] reads.
pub fn parse(json: &[u8]) -> serde_json::Result<Value> {
    let mut rest = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let mut strict = Vec::with_capacity(rest.len());
    let mut is_in_string = false;
    while let Some(&byte) = rest.first() {
        let bare = || NON_FINITE.into_iter().find(|word| rest.starts_with(word.as_bytes()));
        if !is_in_string && let Some(word) = bare() {
            strict.extend(format!("\"{word}\"").bytes());
            rest = &rest[word.len()..];
            continue;
        }
        is_in_string ^= byte == b'"';
        let (taken, after) = rest.split_at(if byte == b'\\' { rest.len().min(2) } else { 1 });
        strict.extend(taken);
        rest = after;
    }
    serde_json::from_slice(&strict)
}

/// A number, also where it is quoted.
pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// Visits the fields of an object, and those of nested ones under names such as `val/loss`.
pub fn flatten(object: &Value, visit: &mut dyn FnMut(&str, &Value)) {
    for (name, value) in object.as_object().into_iter().flatten() {
        if value.is_object() {
            flatten(value, &mut |inner, value| visit(&format!("{name}/{inner}"), value));
        } else {
            visit(name, value);
        }
    }
}
