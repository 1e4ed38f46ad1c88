//! Appending points to `metrics.jsonl`, as fast as an event file can be read.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use anyhow::Result;
use towerctl_run::{Marker, MetricLine, Source, files};

use crate::{Latest, latest::LastPoint, per_curve::PerCurve};

const FLUSH_BYTES: usize = 128 << 10;
/// Points wait in memory up to this while the file cannot take them. Later ones are lost.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// Well below the longest line that a reader takes.
const MAX_VALUES_IN_LINE: usize = 1000;

pub struct MetricWriter {
    path: PathBuf,
    file: Option<File>,
    buffer: Vec<u8>,
    curves: PerCurve<Column>,
    /// Counts the lines.
    line: u64,
    /// The step and the source of the line that can still take values, and how many it has.
    open: Option<(u64, Source, usize)>,
    written_bytes: u64,
    failure: Option<anyhow::Error>,
    /// The last time that a curve's step fell: from where, and to where.
    pub last_fall: Option<(u64, u64)>,
}

struct Column {
    /// As in `,"loss":`.
    key: Vec<u8>,
    /// The last line that has it.
    line: u64,
    last: LastPoint,
}

impl MetricWriter {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            file: None,
            buffer: Vec::new(),
            curves: PerCurve::unabridged(),
            line: 0,
            open: None,
            written_bytes: 0,
            failure: None,
            last_fall: None,
        }
    }

    /// The number that [`Self::point`] takes. `None` past the limit on curves.
    pub(super) fn curve(&mut self, name: &str) -> Option<usize> {
        if MetricLine::RESERVED.contains(&name) {
            return self.curve(&format!("logged_{name}"));
        }
        self.curves.number(name, || Column {
            key: format!(",{}:", serde_json::Value::from(name)).into_bytes(),
            line: 0,
            last: LastPoint::default(),
        })
    }

    /// Points of one step share a line, with the time of the first.
    #[inline]
    pub(super) fn point(
        &mut self,
        curve: usize,
        source: Source,
        (step, time): (u64, Option<f64>),
        value: f64,
    ) {
        let last = &mut self.curves.items[curve].last;
        let before = last.track;
        if !last.take(source, step, value) {
            return;
        }
        if step < before.step && before.source == Some(source) {
            self.last_fall = Some((before.step, step));
        }
        match &mut self.open {
            Some((open_step, open_source, values))
                if (*open_step, *open_source) == (step, source)
                    && *values < MAX_VALUES_IN_LINE
                    && self.curves.items[curve].line != self.line =>
            {
                *values += 1;
            }
            _ => self.open_line(source, step, time),
        }
        let column = &mut self.curves.items[curve];
        column.line = self.line;
        self.buffer.extend_from_slice(&column.key);
        write_number(&mut self.buffer, value, source);
    }

    /// Says that the program has started again.
    pub fn restart(&mut self) {
        self.open_line(Source::Own, 0, None);
        self.buffer.extend_from_slice(br#","restarted":true"#);
        self.close_line();
        for column in &mut self.curves.items {
            column.last.track.mark(Marker::Restarted, 0);
        }
    }

    /// Of all the lines so far, whether they have reached the file or not.
    pub fn bytes(&self) -> u64 {
        self.written_bytes + self.buffer.len() as u64
    }

    /// Returns whether all is written. It holds back while the program is in the middle of a line
    /// of its own.
    pub fn flush(&mut self) -> bool {
        self.write_out(self.buffer.len() >= MAX_WAITING_BYTES);
        self.buffer.is_empty()
    }

    /// Writes everything, and returns the last points that this writer was given.
    pub fn finish(mut self) -> Result<Latest> {
        self.write_out(true);
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let as_stored = |column: &Column| {
            let mut text = Vec::new();
            let LastPoint { track, value } = column.last;
            write_number(&mut text, value, track.source.unwrap_or_default());
            LastPoint { track, value: serde_json::from_slice(&text).unwrap_or(value) }
        };
        Ok(Latest::of(self.curves.iter().map(|(name, column)| (name, as_stored(column)))))
    }

    fn open_line(&mut self, source: Source, step: u64, time: Option<f64>) {
        self.close_line();
        if self.buffer.len() >= FLUSH_BYTES && self.line.is_multiple_of(64) {
            self.flush();
        }
        self.line += 1;
        self.open = Some((step, source, 1));
        let buffer = &mut self.buffer;
        let mut digits = itoa::Buffer::new();
        buffer.extend_from_slice(br#"{"step":"#);
        buffer.extend_from_slice(digits.format(step).as_bytes());
        if let Some(time) = time.filter(|time| (0.0..1e12).contains(time)) {
            let milliseconds = (time * 1000.0) as u64;
            buffer.extend_from_slice(br#","time":"#);
            buffer.extend_from_slice(digits.format(milliseconds / 1000).as_bytes());
            buffer.push(b'.');
            buffer.extend([100, 10, 1].map(|unit| b'0' + (milliseconds / unit % 10) as u8));
        }
        if source != Source::Own {
            buffer.extend_from_slice(br#","via":""#);
            buffer.extend_from_slice(<&str>::from(source).as_bytes());
            buffer.push(b'"');
        }
    }

    #[inline]
    fn close_line(&mut self) {
        if self.open.take().is_some() {
            self.buffer.extend_from_slice(b"}\n");
        }
    }

    fn write_out(&mut self, is_urgent: bool) {
        self.close_line();
        if !self.buffer.is_empty()
            && let Err(error) = self.try_write(is_urgent)
        {
            self.failure = Some(error.context(format!("cannot write {}", self.path.display())));
        }
        if is_urgent {
            self.buffer.clear();
        }
    }

    fn try_write(&mut self, is_urgent: bool) -> Result<()> {
        let mut file = self.file.take().map_or_else(|| files::open_append(&self.path), Ok)?;
        if !ends_in_newline(&file)? {
            if !is_urgent {
                return Ok(());
            }
            file.write_all(b"\n")?;
        }
        // After a write that was cut short, the same lines come again and roll the first ones back.
        file.write_all(&self.buffer)?;
        self.written_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        self.file = Some(file);
        Ok(())
    }
}

fn ends_in_newline(file: &File) -> io::Result<bool> {
    let mut byte = *b"\n";
    if let Some(last) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut byte, last)?;
    }
    Ok(byte == *b"\n")
}

/// An event file's 0.1 is in single precision, where a double would show 0.10000000149011612.
#[inline]
fn write_number(buffer: &mut Vec<u8>, value: f64, source: Source) {
    let mut digits = zmij::Buffer::new();
    if !value.is_finite() {
        buffer.extend(format!("\"{value}\"").bytes());
    } else if source == Source::Events && f64::from(value as f32) == value {
        buffer.extend_from_slice(digits.format_finite(value as f32).as_bytes());
    } else {
        buffer.extend_from_slice(digits.format_finite(value).as_bytes());
    }
}
