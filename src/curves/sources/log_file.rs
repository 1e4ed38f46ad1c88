//! One log of another program, and how far it has been read.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use towerctl_run::{jsonl::MAX_LINE_BYTES, python_json, record_checksum};

use super::{
    events, is_event_file,
    rows::{Columns, Row, RowSteps, visit_object},
};
use crate::vocabulary::is_result;

const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
/// This many bytes before the offset tell whether the file is still the one that was read.
const FINGERPRINT_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Events,
    Csv,
    JsonLines,
    /// An array of rows, or `trainer_state.json` with its `log_history`.
    JsonDocument,
    Text,
}

/// Whether a last line without its newline is whole.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// The program may be in the middle of it.
    Live,
    Final,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let mut head = Vec::new();
        File::open(path)?.take(1 << 16).read_to_end(&mut head)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if events::starts_like_events(&head) || (is_event_file(&name) && head.len() < 12) {
            return Ok(Self::Events);
        }
        ensure!(!head.contains(&0), "it is neither UTF-8 text nor a TensorBoard event file");
        let first_line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let is_row = |line: serde_json::Value| line.is_object() && line["log_history"].is_null();
        Ok(match name.rsplit('.').next() {
            _ if name == "progress.txt" => Self::Csv,
            Some("csv" | "tsv") => Self::Csv,
            Some("jsonl" | "ndjson") => Self::JsonLines,
            Some("json") if python_json::parse(first_line).is_ok_and(is_row) => Self::JsonLines,
            Some("json") => Self::JsonDocument,
            _ => Self::Text,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogFile {
    pub path: PathBuf,
    pub format: Format,
    pub offset: u64,
    fingerprint: [u8; 4],
    /// Of a CSV file.
    header: String,
    /// Rows to pass over, since they were read before the file was written anew with more columns.
    known_rows: u64,
    steps: RowSteps,
    /// Rows or records that could not be read.
    pub unread: usize,
}

impl LogFile {
    pub fn new(path: PathBuf, format: Format) -> Self {
        Self {
            path,
            format,
            offset: 0,
            fingerprint: record_checksum(&[]),
            header: String::new(),
            known_rows: 0,
            steps: RowSteps::default(),
            unread: 0,
        }
    }

    /// Opens the file. Returns whether it was begun anew, and so is read from its start again.
    pub fn open(&mut self) -> Result<(File, bool)> {
        let file = File::open(&self.path)?;
        if self.format == Format::JsonDocument
            || self.fingerprint_of(&file).ok() == Some(self.fingerprint)
        {
            return Ok((file, false));
        }
        // Loggers write a CSV file again when a column is added, and may be in the middle of that.
        let (header, _) = header_of(&file)?.unwrap_or_default();
        let fresh = Self::new(self.path.clone(), self.format);
        let mut known = self.header.trim_end().split(',');
        if self.format == Format::Csv
            && header != self.header
            && known.all(|it| header.contains(it))
        {
            *self = Self { known_rows: self.steps.rows, steps: self.steps.clone(), ..fresh };
            return Ok((file, false));
        }
        *self = fresh;
        Ok((file, true))
    }

    /// To be called after each reading.
    pub fn note_place(&mut self, file: &File) -> io::Result<()> {
        if self.format != Format::JsonDocument {
            self.fingerprint = self.fingerprint_of(file)?;
        }
        Ok(())
    }

    /// Visits the bytes that have been added, in pieces.
    pub fn read_text(
        &mut self,
        file: &File,
        reading: Reading,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = file.read_at(&mut buffer, self.offset)? {
            let whole = match memchr::memrchr2(b'\n', b'\r', &buffer[..length]) {
                Some(end) => end + 1,
                None if reading == Reading::Live && length < buffer.len() => break,
                None => length,
            };
            visit(&buffer[..whole])?;
            self.offset += whole as u64;
        }
        Ok(())
    }

    /// Visits the new rows, each with its step and whether the program gave that.
    pub fn read_rows(
        &mut self,
        file: &File,
        reading: Reading,
        mut visit: impl FnMut(&Row, (u64, bool)),
    ) -> Result<()> {
        let mut columns = None;
        if self.format == Format::Csv {
            let Some((header, end)) = header_of(file)? else { return Ok(()) };
            let name = self.path.file_name().unwrap_or_default().to_string_lossy();
            columns = Some(Columns::new(header.as_bytes(), &name)?);
            self.header = header;
            self.offset = self.offset.max(end);
        }
        let Self { format, offset, known_rows, steps, unread, .. } = self;
        if *format == Format::JsonDocument {
            *known_rows = steps.rows;
        }
        let is_csv = columns.is_some();
        let mut take = |row: Option<Row>| match row {
            Some(_) if *known_rows > 0 => *known_rows -= 1,
            Some(row) => {
                let place = steps.place(&row);
                *unread +=
                    usize::from(row.is_garbled || (place.is_none() && !row.values.is_empty()));
                // A log in JSON may open with the run's settings.
                let is_settings = |&(step, is_given): &(u64, bool)| {
                    !is_csv
                        && step == 0
                        && !is_given
                        && !row.values.iter().any(|(name, _)| is_result(name))
                };
                if let Some(place) = place.filter(|place| !is_settings(place)) {
                    visit(&row, place);
                }
            }
            None => *unread += 1,
        };
        if *format == Format::JsonDocument {
            let length = file.metadata()?.len();
            if length != *offset {
                rows_of_document(file)?
                    .iter()
                    .for_each(|it| visit_object(it, |row| take(Some(row))));
                *offset = length;
            }
            return Ok(());
        }
        each_block_of_lines(file, offset, reading, |lines| match &columns {
            Some(columns) => columns.each_row(lines, &mut take),
            None => {
                let lines = lines.split(|&byte| byte == b'\n');
                for line in lines.filter(|line| !line.trim_ascii().is_empty()) {
                    match python_json::parse(line) {
                        Ok(object) if object.is_object() => {
                            visit_object(&object, |row| take(Some(row)));
                        }
                        _ => take(None),
                    }
                }
            }
        })
    }

    fn fingerprint_of(&self, file: &File) -> io::Result<[u8; 4]> {
        let mut bytes = vec![0; self.offset.min(FINGERPRINT_BYTES) as usize];
        let start = self.offset - bytes.len() as u64;
        file.read_exact_at(&mut bytes, start).map(|()| record_checksum(&bytes))
    }
}

/// The last whole line before the numbers, which may have a title above it, and where it ends.
fn header_of(mut file: &File) -> io::Result<Option<(String, u64)>> {
    io::Seek::rewind(&mut file)?;
    let mut reader = BufReader::new(file.take(MAX_LINE_BYTES));
    let mut header = None;
    let mut end = 0;
    loop {
        let mut line = Vec::new();
        end += reader.read_until(b'\n', &mut line)? as u64;
        let line = String::from_utf8_lossy(&line);
        let text = line.trim_start_matches('\u{feff}');
        let mut cells = text.split([',', ';', '\t']).map(|cell| cell.trim().trim_matches('"'));
        let has_number = cells.clone().any(|cell| cell.parse::<f64>().is_ok());
        if !text.ends_with('\n') || (has_number && header.is_some()) {
            return Ok(header);
        } else if cells.any(|cell| !cell.is_empty()) && !text.starts_with('#') {
            header = Some((text.to_owned(), end));
        }
    }
}

/// Visits the whole lines from `offset` on, many at a time, and moves it past them.
fn each_block_of_lines(
    file: &File,
    offset: &mut u64,
    reading: Reading,
    mut visit: impl FnMut(&[u8]),
) -> Result<()> {
    let length = file.metadata()?.len();
    while *offset < length {
        let mut block = vec![0; (length - *offset).min(MAX_LINE_BYTES) as usize];
        file.read_exact_at(&mut block, *offset)?;
        let is_last = *offset + block.len() as u64 == length;
        let whole = match memchr::memrchr(b'\n', &block) {
            _ if is_last && reading == Reading::Final => block.len(),
            Some(newline) => newline + 1,
            None if is_last => break,
            None => anyhow::bail!("it has a line of over {} MiB", MAX_LINE_BYTES >> 20),
        };
        visit(&block[..whole]);
        *offset += whole as u64;
    }
    Ok(())
}

fn rows_of_document(file: &File) -> Result<Vec<serde_json::Value>> {
    let length = file.metadata()?.len();
    ensure!(length <= MAX_DOCUMENT_BYTES, "it is over {} MiB", MAX_DOCUMENT_BYTES >> 20);
    let mut text = vec![0; length as usize];
    file.read_exact_at(&mut text, 0)?;
    let mut document = python_json::parse(&text).context("it is not JSON")?;
    let rows = document.get_mut("log_history").map(serde_json::Value::take).unwrap_or(document);
    serde_json::from_value(rows).ok().context("it is neither a list nor has it a log_history")
}
