//! A mirror of a job's metrics as TensorBoard event files.

use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result};
use prost::Message;

use crate::{MetricLine, files};

/// `tensorflow.Event`, as far as scalars need it.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, or a zero would be left out and read as no scalar at all.
    #[prost(float, optional, tag = "2")]
    value: Option<f32>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// The status on which TensorBoard drops what it has read from this step on.
const START: i32 = 1;

/// One launch's event file. A new one each time, since a reader stops at a record that was cut.
pub struct TensorBoard(File);

impl TensorBoard {
    /// Whatever earlier launches wrote past `step` is abandoned.
    pub fn begin(folder: &Path, step: u64) -> Result<Self> {
        files::create_private_dir(folder)?;
        // Files are read in the order of their names.
        let launch = folder.read_dir()?.count();
        let name = format!("events.out.tfevents.{launch:06}.towerctl");
        let mut board = Self(files::open_append(&folder.join(name))?);
        let event = || Event::at(&MetricLine::now(step + 1, Vec::new()));
        board.write(&Event { file_version: Some("brain.Event:2".into()), step: 0, ..event() })?;
        board.write(&Event { session_log: Some(SessionLog { status: START }), ..event() })?;
        Ok(board)
    }

    pub fn append(&mut self, line: &MetricLine) -> Result<()> {
        let scalars = line.values.iter();
        let values = scalars
            .map(|(name, value)| Scalar { tag: name.to_string(), value: Some(*value as f32) })
            .collect();
        self.write(&Event { summary: Some(Summary { values }), ..Event::at(line) })
    }

    /// A record is its length and its bytes, each followed by a masked checksum.
    fn write(&mut self, event: &Event) -> Result<()> {
        let payload = event.encode_to_vec();
        let mut record = Vec::new();
        for part in [&(payload.len() as u64).to_le_bytes()[..], &payload] {
            record.extend(part);
            record.extend(record_checksum(part));
        }
        self.0.write_all(&record).context("cannot write the TensorBoard file")
    }
}

pub fn record_checksum(part: &[u8]) -> [u8; 4] {
    crc32c::crc32c(part).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

impl Event {
    fn at(line: &MetricLine) -> Self {
        let wall_time = line.time.unwrap_or_else(|| chrono::Utc::now().timestamp() as f64);
        Self { wall_time, step: line.step.try_into().unwrap_or(i64::MAX), ..Self::default() }
    }
}
