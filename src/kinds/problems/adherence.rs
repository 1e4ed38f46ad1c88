//! Patients' daily adherence to treatment, from a table that a spreadsheet has saved.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

const COLUMNS: [&str; 2] = ["EnrollmentDate", "AdherenceString"];
/// A history must be longer than this many days.
const SHORT_HISTORY: usize = 30;
/// All that a spreadsheet keeps of what it takes for a number.
const SIGNIFICANT_DIGITS: usize = 15;
/// A title or a `sep=` line may come before the headings.
const MAX_TITLE_ROWS: usize = 10;
const DATE_FORMATS: [&str; 13] = [
    "%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%Y", "%d.%m.%y",
    "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y",
];

/// The chance that a patient keeps to what they did the day before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Habit {
    pub stays_lapsed: f64,
    pub stays_adhering: f64,
}

struct Row {
    line: u64,
    enrolled: String,
    history: String,
}

/// One for each patient who has a long enough history, and enrolled `before` that day.
pub fn read_habits(path: &Path, before: Option<NaiveDate>) -> Result<Vec<Habit>> {
    habits(&super::read(path)?, before).with_context(|| path.display().to_string())
}

fn habits(table: &[u8], before: Option<NaiveDate>) -> Result<Vec<Habit>> {
    let mut rows = rows(table)?;
    rows.iter().try_for_each(Row::check_digits)?;
    rows.retain(|row| row.history.len() > SHORT_HISTORY);
    ensure!(!rows.is_empty(), "no AdherenceString has more than {SHORT_HISTORY} digits");
    if let Some(cutoff) = before {
        let mut is_early = enrolled_before(&rows, cutoff)?.into_iter();
        rows.retain(|_| is_early.next() == Some(true));
        ensure!(!rows.is_empty(), "nobody enrolled before {cutoff}: change enrolled_before");
    }
    if let Some(row) = rows
        .iter()
        .find(|row| row.history.bytes().skip(SIGNIFICANT_DIGITS).all(|digit| digit == b'0'))
    {
        bail!(row.rounded());
    }
    rows.retain(|row| row.days().len() > 1);
    let shows = |day| rows.iter().any(|row| row.days().contains(&day));
    ensure!(shows(0) && shows(1), "it must show both misses, as 6, and doses, as 1, 4, 5, 8 or 9");
    Ok(rows.iter().map(Row::habit).collect())
}

/// Case does not matter, nor what stands between the words.
fn is_named(heading: &[u8], name: &str) -> bool {
    let letters = heading.iter().copied().filter(u8::is_ascii_alphanumeric);
    Vec::from_iter(letters).eq_ignore_ascii_case(name.as_bytes())
}

fn rows(table: &[u8]) -> Result<Vec<Row>> {
    // Other columns may be in any code page, and are never looked at.
    let text =
        |cell: &[u8]| String::from_utf8_lossy(cell).trim_matches(['\'', '"', '=']).to_owned();
    for delimiter in *b",;\t" {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = reader.from_reader(table).into_byte_records();
        let columns = |headings: csv::ByteRecord| {
            let find = |name: &str| headings.iter().position(|heading| is_named(heading, name));
            find(COLUMNS[0]).zip(find(COLUMNS[1]))
        };
        let found = records.by_ref().take(MAX_TITLE_ROWS).flatten().find_map(columns);
        let Some((enrolled, history)) = found else { continue };
        let row = |record: csv::Result<csv::ByteRecord>| {
            let record = record?;
            let cell = |column| text(record.get(column).unwrap_or_default());
            let line = record.position().map_or(0, csv::Position::record) + 1;
            Ok(Row { line, enrolled: cell(enrolled), history: cell(history) })
        };
        return records.map(row).collect();
    }
    bail!(
        "one of its first rows must name the columns {}. Save it as CSV UTF-8",
        COLUMNS.join(" and ")
    )
}

/// The order of day and month is whichever fits every row.
fn enrolled_before(rows: &[Row], cutoff: NaiveDate) -> Result<Vec<bool>> {
    let is_early = |row: &Row, format| {
        let (date, rest) = NaiveDate::parse_and_remainder(&row.enrolled, format).ok()?;
        let is_whole = rest.is_empty() || rest.starts_with([' ', 'T']);
        (is_whole && date.year() >= 1900).then_some(date < cutoff)
    };
    let mut formats = DATE_FORMATS.to_vec();
    for row in rows {
        formats.retain(|format| is_early(row, format).is_some());
        let Row { line, enrolled, .. } = row;
        ensure!(!formats.is_empty(), "row {line}: write the date {enrolled:?} as in 2017-03-31");
    }
    let decide = |row: &Row| {
        let (first, Row { line, enrolled, .. }) = (is_early(row, formats[0]), row);
        ensure!(
            formats.iter().all(|format| is_early(row, format) == first),
            "row {line}: {enrolled:?} could be day or month first. Write dates as in 2017-03-31"
        );
        Ok(first == Some(true))
    };
    rows.iter().map(decide).collect()
}

impl Row {
    fn check_digits(&self) -> Result<()> {
        let Self { line, history, .. } = self;
        ensure!(!history.to_ascii_uppercase().contains("E+"), self.rounded());
        let all_digits = history.bytes().all(|digit| digit.is_ascii_digit());
        ensure!(all_digits, "row {line}: AdherenceString must be one digit for each day");
        Ok(())
    }

    fn rounded(&self) -> String {
        let Self { line, history, .. } = self;
        format!(
            "row {line}: a spreadsheet has rounded AdherenceString to {history}, it seems. Import \
             the original again with that column as text, or else remove the row"
        )
    }

    /// 0 for a miss and 1 for a dose. Other digits are passed over.
    fn days(&self) -> Vec<usize> {
        let known = self.history.bytes().filter(|digit| b"614589".contains(digit));
        known.map(|digit| usize::from(digit != b'6')).collect()
    }

    /// Each count starts at 1.
    fn habit(&self) -> Habit {
        let mut counts = [[1.0; 2]; 2];
        self.days().windows(2).for_each(|pair| counts[pair[0]][pair[1]] += 1.0);
        let stays = |state: usize| counts[state][state] / (counts[state][0] + counts[state][1]);
        Habit { stays_lapsed: stays(0), stays_adhering: stays(1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 29 doses, two misses, a day without a record and a dose.
    const HISTORY: &str = "441589444444444444444444444446624";

    fn read(table: &[u8]) -> Result<Vec<Habit>, String> {
        let pieces: Vec<_> = table.split(|&byte| byte == b'#').collect();
        habits(&pieces.join(HISTORY.as_bytes()), NaiveDate::from_ymd_opt(2017, 8, 1))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn every_way_of_saving_gives_the_same_patient() {
        let expected = Habit { stays_lapsed: 2.0 / 4.0, stays_adhering: 29.0 / 31.0 };
        for table in [
            &b"EnrollmentDate,AdherenceString\n2017-07-31,#\n2017-08-01,#\n2016-01-01,446\n"[..],
            b"\xef\xbb\xbfEnrollmentDate;Name;AdherenceString\r\n31.07.2017;Ren\xe9;\"#\"\r\n;;\r\n",
            b"id, adherencestring ,ENROLLMENTDATE\r1,'#,7/31/17 0:00\r2,'#,8/2/17 0:00",
            b"EnrollmentDate\tAdherenceString\n31-Jul-17\t\"=\"\"#\"\"\"\n\n",
            b"Enrollment Date,Adherence  string\n2017-07-31,#\n",
            b"enrollment_date,\"Adherence\xc2\xa0String\"\n2017-07-31,#\n",
            b"sep=,\nOur patients\nEnrollmentDate,AdherenceString\n2/3/2016,#\n",
        ] {
            assert_eq!(read(table), Ok(vec![expected]), "{}", table.escape_ascii());
        }
    }

    #[test]
    fn what_is_lost_or_ambiguous_gets_a_message() {
        for (rows, expected) in [
            ("2017-01-01,4.41589E+32", "row 2: a spreadsheet has rounded"),
            ("2017-01-01,441589444444444000000000000000000", "has rounded"),
            ("2017-01-01,#x", "one digit for each day"),
            ("3/9/2017,#", "could be day or month first"),
            ("2017-01-01,#\nsoon,#", "row 3: write the date \"soon\""),
            ("2024-01-01,#", "change enrolled_before"),
            ("2017-01-01,10110111011101101111011101110111", "both misses, as 6"),
            ("", "more than 30 digits"),
        ] {
            let error = read(format!("{}\n{rows}", COLUMNS.join(",")).as_bytes()).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
        assert!(read(b"date,doses\n").unwrap_err().contains("must name the columns"));
    }
}
