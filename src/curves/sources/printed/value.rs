//! A number as programs print it.

use towerctl_run::whole_number;

/// What Python shows around a number.
const WRAPPERS: [&str; 7] = ["tensor", "Tensor", "tf.Tensor", "array", "Array", "np.", "numpy."];
const MAX_NESTING: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub number: f64,
    /// If it is written without a point or an exponent.
    pub integer: Option<u64>,
    /// The 600 of `100/600`.
    pub total: Option<u64>,
}

/// The number that `text` starts with, and what follows it. `None` for anything that only starts
/// like one: a date, a version, a list, a number with a unit, or one that was cut.
pub fn value(text: &str) -> Option<(Value, &str)> {
    nested_value(text, 0)
}

fn nested_value(text: &str, depth: u8) -> Option<(Value, &str)> {
    let value = |inner| (depth < MAX_NESTING).then(|| nested_value(inner, depth + 1))?;
    if let Some(quote) = text.chars().next().filter(|c| "'\"".contains(*c)) {
        let (found, rest) = plain(&text[1..])?;
        return Some((found, rest.strip_prefix(quote)?));
    } else if let Some(inner) = text.strip_prefix('[') {
        let (found, rest) = value(inner.trim_start())?;
        return Some((found, rest.trim_start().strip_prefix(']')?));
    } else if WRAPPERS.iter().any(|wrapper| text.starts_with(wrapper)) {
        let open = text.find(|c: char| !c.is_alphanumeric() && c != '.')?;
        let (found, rest) = value(text[open..].strip_prefix('(')?)?;
        return rest.starts_with([',', ')']).then(|| (found, after_group(&text[open..])));
    }
    plain(text)
}

/// What follows the brackets that `text` starts with.
pub fn after_group(text: &str) -> &str {
    let mut depth = 0;
    for (index, c) in text.char_indices() {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        if depth == 0 {
            return &text[index + c.len_utf8()..];
        }
    }
    ""
}

fn plain(text: &str) -> Option<(Value, &str)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let mut rest = after_digits(unsigned);
    let leading = unsigned.len() - rest.len();
    // 1,234 is one number. In 0,234 and 1,23 the comma may be a decimal mark.
    while (1..=3).contains(&leading)
        && !unsigned.starts_with('0')
        && let Some(group) = rest.strip_prefix(',')
        && group.len() - after_digits(group).len() == 3
    {
        rest = &group[3..];
    }
    let whole_end = rest.len();
    if let Some(fraction) = rest.strip_prefix('.').filter(|it| !it.starts_with('.')) {
        rest = after_digits(fraction);
    }
    if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
        let digits = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
        rest = Some(after_digits(digits)).filter(|after| after.len() < digits.len())?;
    }
    if rest.len() == unsigned.len() {
        // nan and inf.
        rest = unsigned.trim_start_matches(char::is_alphabetic);
    }
    let written = &text[..text.len() - rest.len()];
    let number: f64 = written.parse().or_else(|_| written.replace(',', "").parse()).ok()?;
    // The point of `Step: 5000.` ends a sentence.
    let is_integer = whole_end - rest.len().min(whole_end) <= usize::from(written.ends_with('.'));
    let integer = whole_number(number).filter(|_| is_integer && leading > 0);

    let mut total = None;
    if let Some(after) = rest.trim_start_matches(' ').strip_prefix('/')
        && let (digits, after) = split_count(after.trim_start())
        && let Ok(all) = digits.replace(',', "").parse()
    {
        total = Some(all);
        rest = after;
    }
    let rest = rest.strip_prefix('%').unwrap_or(rest);
    let mut next = rest.chars();
    let goes_on = match (next.next(), next.next()) {
        (Some('.'), Some('.')) => true,
        (Some(',' | ':'), Some(c)) => c.is_ascii_digit(),
        (Some('.' | '-' | '/'), Some(c)) => c.is_alphanumeric(),
        (Some(c), _) => c.is_alphanumeric() || "_…".contains(c),
        (None, _) => false,
    };
    (!goes_on).then_some((Value { number, integer, total }, rest))
}

/// Digits with their separators, and the rest.
fn split_count(text: &str) -> (&str, &str) {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    text.split_at(text[..text.len() - rest.len()].trim_end_matches(',').len())
}

fn after_digits(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_whole_or_not_at_all() {
        for (text, expected) in [
            ("-1.5e-3,", Some(-1.5e-3)),
            ("1,234,567 ", Some(1_234_567.0)),
            ("91.2%", Some(91.2)),
            ("tensor(0.9, device='cuda:0')", Some(0.9)),
            ("array([24.], dtype=float32)", Some(24.0)),
            ("'0.25'", Some(0.25)),
            ("0.5. Next", Some(0.5)),
            ("-inf", Some(f64::NEG_INFINITY)),
            ("0,5", None),
            ("1.2.3", None),
            ("12:30:00", None),
            ("2030-01-01", None),
            ("35ms", None),
            ("0.31.ckpt", None),
            ("0.07...", None),
            ("1e", None),
            ("[1, 2]", None),
            ("tensor([1., 2.])", None),
            ("information", None),
        ] {
            assert_eq!(value(text).map(|(value, _)| value.number), expected, "{text}");
        }
    }
}
