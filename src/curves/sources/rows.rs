//! Logs with named fields: the rows of a CSV file, and JSON objects.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use towerctl_run::{python_json, whole_number};

use super::counting::{Count, Laps};
use crate::vocabulary::{Counter, counter, is_among, is_bookkeeping, is_clock, is_held_out};

/// A `time` below this is a duration, and no date.
const EARLIEST_TIME: f64 = 1e9;
const MAX_COLUMNS: usize = 1 << 14;

/// One row's points. A name may have a prefix such as `val/`, which is that of the whole row.
#[derive(Default)]
pub struct Row<'a> {
    pub prefix: String,
    pub time: Option<f64>,
    pub values: Vec<(&'a str, f64)>,
    /// A number in it cannot be read for sure.
    pub is_garbled: bool,
    counts: Vec<Count>,
    has_fractional_epoch: bool,
    /// For Stable-Baselines3's monitor, the length of the episode.
    length: Option<u64>,
}

/// What a field's name makes of it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Value,
    Counter(Counter, bool),
    Clock,
    /// Says whether the row is of training or of validation.
    Split,
    Rank,
    Nothing,
}

impl Role {
    fn of(name: &str) -> Self {
        match counter(name) {
            Some((counter, is_plural)) => Self::Counter(counter, is_plural),
            None if is_clock(name) => Self::Clock,
            None if is_among("phase mode split stage", name) => Self::Split,
            None if is_among("rank local_rank", name) => Self::Rank,
            None if name.is_empty() || name.starts_with("Unnamed: ") => Self::Nothing,
            None if is_bookkeeping(name) => Self::Nothing,
            None => Self::Value,
        }
    }
}

impl<'a> Row<'a> {
    fn add(&mut self, name: &'a str, role: Role, number: Option<f64>, text: &str) {
        match (role, number) {
            (Role::Clock, Some(time)) if time >= EARLIEST_TIME => {
                let is_in_milliseconds = time >= 1000.0 * EARLIEST_TIME;
                self.time = Some(if is_in_milliseconds { time / 1000.0 } else { time });
            }
            (Role::Value | Role::Clock, Some(value)) => self.values.push((name, value)),
            (Role::Counter(counter, is_plural), Some(value)) => {
                let count = |value| Count { counter, is_plural, value, total: None };
                self.counts.extend(whole_number(value).map(count));
                self.has_fractional_epoch |= counter == Counter::Epoch && value.fract() != 0.0;
                self.is_garbled |= counter != Counter::Epoch && whole_number(value).is_none();
            }
            (Role::Value | Role::Counter(..), None) => self.is_garbled |= is_local_number(text),
            (Role::Split, None) if is_held_out(text) => self.prefix += &format!("{text}/"),
            (Role::Rank, Some(rank @ 1.0..)) => self.prefix.insert_str(0, &format!("rank{rank}/")),
            _ => {}
        }
    }
}

/// As a spreadsheet writes 1,024, which may be one or a thousand. An address or a date is none.
fn is_local_number(text: &str) -> bool {
    let is_separator = |c: char| c.is_whitespace() || ",.".contains(c);
    let groups: Vec<_> = text.trim_start_matches(['-', '−']).split(is_separator).collect();
    let is_digits = |group: &&str| !group.is_empty() && group.chars().all(char::is_numeric);
    let inner = groups.get(1..groups.len() - 1).unwrap_or_default();
    groups.iter().all(is_digits) && inner.iter().all(|group| group.len() == 3)
}

/// Gives each row of one file its step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowSteps {
    /// Rows so far.
    pub rows: u64,
    episode_steps: u64,
    has_steps: bool,
    has_fractional_epochs: bool,
    /// By the rows' prefix.
    laps: BTreeMap<String, Laps>,
}

impl RowSteps {
    /// The step, and whether the program gave it. Rows are counted until one has a counter, and
    /// after that a row without one has no place.
    pub fn place(&mut self, row: &Row) -> Option<(u64, bool)> {
        self.rows += 1;
        self.has_fractional_epochs |= row.has_fractional_epoch;
        if let Some(length) = row.length {
            self.episode_steps = self.episode_steps.saturating_add(length);
            return Some((self.episode_steps, true));
        }
        let is_step = |(count, _): &(Count, _)| {
            count.counter != Counter::Epoch || !self.has_fractional_epochs
        };
        let step = match Count::finest(&row.counts).filter(is_step) {
            _ if row.is_garbled && row.counts.is_empty() => return None,
            Some((count, None)) => count.value,
            Some((count, epoch)) => {
                self.laps.entry(row.prefix.clone()).or_default().place(epoch, count)
            }
            None => return (!self.has_steps).then_some((self.rows - 1, false)),
        };
        self.has_steps = true;
        Some((step, true))
    }
}

/// The header of a CSV file.
pub struct Columns {
    names: Vec<(String, Role)>,
    delimiter: u8,
    is_monitor: bool,
}

impl Columns {
    /// `file_name` names the curve of a file that TensorBoard has exported.
    pub fn new(header: &[u8], file_name: &str) -> Result<Self> {
        let occurrences = |delimiter: &u8| memchr::memchr_iter(*delimiter, header).count();
        let delimiter = b"\t;,".iter().copied().max_by_key(occurrences).unwrap_or(b',');
        let record =
            reader(header, delimiter).into_records().next().transpose()?.unwrap_or_default();
        let mut names: Vec<_> = record.iter().map(str::to_owned).collect();
        ensure!(names.len() <= MAX_COLUMNS, "it has over {MAX_COLUMNS} columns");
        ensure!(
            !names.iter().all(|name| name.parse::<f64>().is_ok()),
            "its first line must name the columns, and holds only numbers"
        );
        if names == ["Wall time", "Step", "Value"]
            && let Some((_, tag)) = file_name.trim_end_matches(".csv").split_once("-tag-")
        {
            names[2] = tag.to_owned();
        }
        let is_monitor =
            ["r", "l", "t"].iter().all(|name| names.iter().any(|it| it.eq_ignore_ascii_case(name)));
        if is_monitor {
            names.iter_mut().for_each(|name| name.make_ascii_lowercase());
        }
        let with_role = |name: String| {
            let role = if is_monitor && name == "t" { Role::Nothing } else { Role::of(&name) };
            (name, role)
        };
        Ok(Self { names: names.into_iter().map(with_role).collect(), delimiter, is_monitor })
    }

    /// Visits the rows of whole `lines`. One with too many or too few cells is `None`.
    pub fn each_row(&self, lines: &[u8], mut visit: impl FnMut(Option<Row>)) {
        let mut reader = reader(lines, self.delimiter);
        let mut record = csv::ByteRecord::new();
        while reader.read_byte_record(&mut record).unwrap_or(false) {
            // A spreadsheet may pad a row, or end a file with empty ones.
            let filled = record.iter().rposition(|cell| !cell.is_empty()).map(|last| last + 1);
            let fits = |filled| filled <= self.names.len() && record.len() >= self.names.len();
            if let Some(filled) = filled {
                visit(fits(filled).then(|| self.row(&record)));
            }
        }
    }

    fn row(&self, record: &csv::ByteRecord) -> Row<'_> {
        let mut row = Row::default();
        for ((name, role), cell) in self.names.iter().zip(record) {
            let text = str::from_utf8(cell).unwrap_or_default();
            // Where a semicolon separates the cells, a comma is the decimal mark.
            let with_comma =
                || (self.delimiter == b';').then(|| text.replace(',', ".").parse().ok());
            row.add(name, *role, text.parse().ok().or_else(|| with_comma()?), text);
        }
        let length = row.values.iter().find(|(name, _)| self.is_monitor && *name == "l");
        row.length = length.and_then(|&(_, length)| whole_number(length));
        row
    }
}

fn reader(text: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
    builder.delimiter(delimiter).from_reader(text)
}

/// Visits the row that a JSON object stands for.
pub fn visit_object(object: &Value, visit: impl FnOnce(Row)) {
    let mut fields = Vec::new();
    python_json::flatten(object, &mut |name, value| {
        let text = value.as_str().unwrap_or_default().to_owned();
        fields.push((name.to_owned(), python_json::number(value), text));
    });
    let mut row = Row::default();
    for (name, number, text) in &fields {
        row.add(name, Role::of(name), *number, text);
    }
    visit(row);
}
