//! Writing to a terminal or a pipe: lines, tables, JSON and figures.

use std::io::{self, ErrorKind, Write};

use anyhow::Result;
use bytesize::ByteSize;
use chrono::{DateTime, Local, Utc};
use serde::Serialize;
pub use towerctl_console::joined;
use unicode_width::UnicodeWidthStr;

/// `println!` that passes no escape sequence on, and returns an error on a closed pipe.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::output::line(&format!($($format)*))
    };
}

pub fn line(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", printable(text))?)
}

/// Progress that stays out of a command's result.
pub fn note(text: &str) {
    writeln!(io::stderr(), "{}", printable(text)).ok();
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        note(&format!("warning: {warning}"));
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// Aligned columns. Give the headings, if any, as the first row.
pub fn table(rows: impl IntoIterator<Item = impl Into<Vec<String>>>) -> Result<()> {
    let rows: Vec<Vec<_>> = rows.into_iter().map(Into::into).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(widest).collect();
    rows.iter().try_for_each(|row| {
        let padded = |(cell, width): (&String, &usize)| {
            format!("{cell}{}", " ".repeat(width - cell.width() + 2))
        };
        line(row.iter().zip(&widths).map(padded).collect::<String>().trim_end())
    })
}

/// A table under its headings.
pub fn headed<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    table([headings.map(String::from)].into_iter().chain(rows))
}

/// Names beside their values. Empty values are left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> Result<()> {
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    table(known.map(|(name, value)| [name.to_owned(), value]))
}

/// Text that cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let characters = anstream::adapter::strip_str(text).flat_map(str::chars);
    characters.filter(|&c| !c.is_control() || matches!(c, '\n' | '\t' | '\r')).collect()
}

/// Text for a CSV file, which a spreadsheet will not run as a formula.
pub fn escape_formula(text: &str) -> String {
    let text = printable(text);
    let is_formula =
        text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    if is_formula { format!("'{text}") } else { text }
}

/// A reader such as `head` has seen enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let of_csv = || match error.downcast_ref::<csv::Error>()?.kind() {
        csv::ErrorKind::Io(cause) => Some(cause),
        _ => None,
    };
    let cause = error.downcast_ref::<io::Error>().or_else(of_csv);
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

/// A table's cell for a value that may be missing.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// In order of first appearance.
pub fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    names.filter(|name| seen.insert(*name)).cloned().collect()
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

/// Four digits or so.
pub fn figure(value: f64) -> String {
    match value.abs() {
        magnitude if magnitude >= 1e12 || (magnitude > 0.0 && magnitude < 1e-3) => {
            format!("{value:.2e}")
        }
        magnitude if magnitude >= 1000.0 || value.fract() == 0.0 => format!("{value:.0}"),
        _ => format!("{value:.3}"),
    }
}

/// One unit, as in `38s` or `5d`.
pub fn span(seconds: f64) -> String {
    let units = [("d", 86_400.0), ("h", 3600.0), ("m", 60.0)];
    let fitting = units.into_iter().find(|(_, length)| seconds >= 2.0 * length);
    let (unit, length) = fitting.unwrap_or(("s", 1.0));
    format!("{:.0}{unit}", (seconds / length).max(0.0))
}

pub fn ago(time: DateTime<Utc>) -> String {
    format!("{} ago", span((Utc::now() - time).as_seconds_f64()))
}

pub fn local_time(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string()
}
