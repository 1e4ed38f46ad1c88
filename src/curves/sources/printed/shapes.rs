//! Output that is more than a plain line: progress bars, tables, JSON, and the user's own pattern.

use std::{str::FromStr, sync::LazyLock};

use regex::Regex;
use towerctl_run::{python_json, whole_number};

use super::{
    line::{Field, Line},
    value::{Value, value},
};
use crate::{sources::counting::Count, vocabulary::Counter};

/// As in `Epoch 1:  30%|███   | 3/10 [00:01<00:02, 3.1it/s, loss=0.5]`, or `3it [00:01, 3.1it/s]`.
static TQDM: LazyLock<Regex> = LazyLock::new(|| {
    let count =
        r"(?:\d+%\|[^|]*\|\s*)?(?<count>[\d.]+[kMGT]?)(?:/(?<total>[\d.]+[kMGT]?|\?)|[a-zA-Z]*)";
    let rate = r"\[\d+:\d\d[^,\]]*, *[^,\]]+";
    Regex::new(&format!("{count} {rate}")).expect("the pattern is valid")
});
/// As in `10/10 ━━━━━━━━ 0s 2ms/step - loss: 0.3`, or `3/10 [===>....] - ETA: 1s - loss: 0.3`.
static KERAS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(\d+)/(\d+) .*(?:s/step|s/epoch|s/sample|ETA: \S+| - \d+s) - ")
        .expect("the pattern is valid")
});

pub struct Bar<'a> {
    pub line: Line,
    /// What was printed behind it on the same line.
    pub rest: &'a str,
}

pub fn tqdm_bar(text: &str) -> Option<Bar<'_>> {
    let found = TQDM.captures(text.contains(" [").then_some(text)?)?;
    let whole = found.get_match();
    let after = &text[whole.end()..];
    // A bar that is wider than its terminal is cut, perhaps within a number.
    let closed = super::value::after_group(&text[whole.start() + whole.as_str().rfind('[')?..]);
    let is_closed = text[..text.len() - closed.len()].ends_with(']');
    let postfix = match is_closed {
        true => after.get(..after.len().checked_sub(closed.len() + 1)?)?,
        false => after.rsplit_once(", ").map_or("", |(whole, _)| whole),
    };
    let mut line = Line::parse(&format!("{} | {postfix}", &text[..whole.start()]));
    let total = found.name("total").and_then(|total| total.as_str().parse().ok());
    let count = found["count"].parse().ok().map(|count| Count::new(Counter::Step, count, total));
    line.counts.extend(count);
    Some(Bar { line, rest: closed })
}

/// The numbers of a bar of Keras's, and whether it is full. They are means over the epoch so far.
pub fn keras_bar(text: &str) -> Option<(Line, bool)> {
    let found = KERAS.captures(text.contains(" - ").then_some(text)?)?;
    let numbers = text.find(" - ").map(|start| &text[start..])?;
    Some((Line::parse(numbers), found[1] == found[2]))
}

pub fn json_object(text: &str) -> Option<Line> {
    let object = python_json::parse(text.starts_with("{\"").then_some(text)?.as_bytes()).ok()?;
    let mut line = Line::default();
    python_json::flatten(&object, &mut |name, field| {
        if let Some(number) = python_json::number(field) {
            line.add(name, Value { number, integer: whole_number(number), total: None });
        }
    });
    Some(line)
}

/// The rows so far of a table of names and values, as Stable-Baselines3 prints them.
#[derive(Default)]
pub struct Table {
    /// As in `rollout/`.
    section: String,
    line: Option<Line>,
}

impl Table {
    /// Whether `text` is a row.
    pub fn add_row(&mut self, text: &str) -> bool {
        let bars = ['|', '│'];
        let cells = text.trim().strip_prefix(bars).and_then(|row| row.strip_suffix(bars));
        let Some((name, cell)) = cells.and_then(|cells| cells.split_once(bars)) else {
            return false;
        };
        if cell.contains(bars) || name.contains(['=', ':']) {
            return false;
        }
        let line = self.line.get_or_insert_default();
        let section = if name.starts_with("   ") { self.section.as_str() } else { "" };
        match value(cell.trim()) {
            None if name.trim_end().ends_with('/') => {
                // The log starts within a section, whose name is lost.
                if self.section.is_empty() {
                    line.fields.clear();
                }
                name.trim().clone_into(&mut self.section);
            }
            // A name that was cut may stand for two.
            Some((mut found, "")) if !name.trim_end().ends_with("...") => {
                found.integer = whole_number(found.number);
                line.add(&format!("{section}{}", name.trim()), found);
            }
            _ => {}
        }
        true
    }

    pub fn take(&mut self) -> Option<Line> {
        self.section.clear();
        self.line.take()
    }
}

/// A regular expression of the user's. Each named group is a curve, but for `step` and `rank`.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl FromStr for Pattern {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl Pattern {
    pub(super) fn read(&self, text: &str) -> Option<Line> {
        let found = self.0.captures(text)?;
        let mut line = Line::default();
        for name in self.0.capture_names().flatten() {
            let number = found.name(name).and_then(|group| value(group.as_str().trim()));
            let Some((Value { number, .. }, _)) = number else { continue };
            match (name, whole_number(number)) {
                ("step", step) => line.counts.push(Count::new(Counter::Total, step?, None)),
                ("rank", rank) => line.rank = rank?,
                _ => line.fields.push(Field::new(name, number)),
            }
        }
        Some(line)
    }
}
