//! The scalars of a TensorBoard event file.
//!
//! A record is a length and an `Event` message, each followed by a checksum. The field numbers are
//! those of TensorFlow's event.proto, summary.proto and tensor.proto. The messages are walked in
//! place, since a decoder would allocate for every point and read every image.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use anyhow::{Result, ensure};
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use towerctl_run::record_checksum;

const HEADER_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;
/// Of a longer record only the small fields are read. An image or a graph is skipped on the disk.
const LARGE_BYTES: u64 = 16 << 10;
/// Reads start small after a large record, and grow while the records are small.
const READ_BYTES: Range<usize> = 2 << 10..256 << 10;

const SUMMARY: u32 = 5;
const SUMMARY_VALUE: u32 = 1;

pub trait Visitor {
    /// Before the scalars of each event. `time` is in seconds since 1970.
    fn event(&mut self, time: f64);
    fn scalar(&mut self, tag: &[u8], step: u64, time: f64, value: f64);
}

pub fn starts_like_events(head: &[u8]) -> bool {
    head.first_chunk().and_then(record_length).is_some()
}

/// Visits the whole records from `offset` on, and moves it past them. A cut one is not yet written.
/// Returns how many records were damaged.
pub fn read(file: &File, offset: &mut u64, visitor: &mut impl Visitor) -> Result<usize> {
    let length = file.metadata()?.len();
    let mut buffer = Vec::new();
    let mut size = READ_BYTES.start;
    let mut damaged = 0;
    // By their first byte. Most records have one of a few lengths, whose checksums are then known.
    let mut sound_headers = [None; 256];
    loop {
        buffer.resize(size.min(length.saturating_sub(*offset) as usize), 0);
        file.read_exact_at(&mut buffer, *offset)?;
        size = (2 * size).min(READ_BYTES.end);
        let mut rest = &buffer[..];
        while let Some((header, after)) = rest.split_first_chunk::<HEADER_BYTES>() {
            let known = &mut sound_headers[usize::from(header[0])];
            if *known != Some(*header) {
                ensure!(record_length(header).is_some(), "it is damaged from byte {offset} on");
                *known = Some(*header);
            }
            let bytes = u64::from_le_bytes(*header.first_chunk().expect("a header has 12 bytes"));
            let start = *offset + HEADER_BYTES as u64;
            let end = start.saturating_add(bytes).saturating_add(CHECKSUM_BYTES as u64);
            if end > length {
                return Ok(damaged);
            } else if let Some((event, after)) = after.split_at_checked(bytes as usize)
                && let Some((checksum, after)) = after.split_first_chunk()
            {
                let is_sound = bytes > LARGE_BYTES || record_checksum(event) == *checksum;
                damaged += usize::from(!is_sound || visit_event(event, visitor).is_none());
                *offset = end;
                rest = after;
            } else {
                if bytes > LARGE_BYTES {
                    let event = small_fields(file, start..start + bytes, &[SUMMARY, SUMMARY_VALUE]);
                    damaged +=
                        usize::from(event.ok().and_then(|it| visit_event(&it, visitor)).is_none());
                    *offset = end;
                    size = READ_BYTES.start;
                }
                break;
            }
        }
        if length.saturating_sub(*offset) < HEADER_BYTES as u64 {
            return Ok(damaged);
        }
    }
}

fn record_length(header: &[u8; HEADER_BYTES]) -> Option<u64> {
    let (length, checksum) = header.split_first_chunk()?;
    (record_checksum(length) == checksum).then(|| u64::from_le_bytes(*length))
}

/// The message at `bytes` without its large fields. Those along `path` are thinned in turn.
fn small_fields(file: &File, mut bytes: Range<u64>, path: &[u32]) -> io::Result<Vec<u8>> {
    let read = |range: Range<u64>| {
        let mut buffer = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut buffer, range.start).map(|()| buffer)
    };
    let mut message = Vec::new();
    while !bytes.is_empty() {
        let head = read(bytes.start..bytes.end.min(bytes.start + 20))?;
        let mut rest = &head[..];
        let (number, wire_type) = decode_key(&mut rest)?;
        let length = match wire_type {
            WireType::LengthDelimited => decode_varint(&mut rest)?,
            WireType::Varint => decode_varint(&mut rest).map(|_| 0)?,
            WireType::SixtyFourBit => 8,
            _ => 4,
        };
        let start = bytes.start + (head.len() - rest.len()) as u64;
        let end = start.saturating_add(length);
        if end > bytes.end {
            return Err(io::ErrorKind::InvalidData.into());
        } else if length <= LARGE_BYTES {
            message.extend(read(bytes.start..end)?);
        } else if let [outer, inner @ ..] = path
            && *outer == number
            && !inner.is_empty()
        {
            let thinned = small_fields(file, start..end, inner)?;
            encode_key(number, wire_type, &mut message);
            encode_varint(thinned.len() as u64, &mut message);
            message.extend(thinned);
        }
        bytes.start = end;
    }
    Ok(message)
}

#[derive(Clone, Copy)]
enum Field<'a> {
    Varint(u64),
    Double(f64),
    Float(f32),
    Bytes(&'a [u8]),
}

/// Visits each field of a message with its number. `None` if the message is malformed.
#[inline(always)]
fn each_field<'a>(mut message: &'a [u8], mut visit: impl FnMut(u64, Field<'a>)) -> Option<()> {
    while !message.is_empty() {
        let key = decode_varint(&mut message).ok()?;
        let field = match key & 7 {
            0 => Field::Varint(decode_varint(&mut message).ok()?),
            1 => Field::Double(f64::from_le_bytes(*message.split_off(..8)?.first_chunk()?)),
            2 => {
                let length = decode_varint(&mut message).ok()?;
                Field::Bytes(message.split_off(..length as usize)?)
            }
            5 => Field::Float(f32::from_le_bytes(*message.split_off(..4)?.first_chunk()?)),
            _ => return None,
        };
        visit(key >> 3, field);
    }
    Some(())
}

#[inline]
fn visit_event(event: &[u8], visitor: &mut impl Visitor) -> Option<()> {
    let mut time = f64::NAN;
    let mut step = 0;
    let mut summary: &[u8] = &[];
    each_field(event, |number, field| match (number, field) {
        (1, Field::Double(seconds)) => time = seconds,
        (2, Field::Varint(number)) => step = number,
        (5, Field::Bytes(bytes)) => summary = bytes,
        _ => {}
    })?;
    visitor.event(time);
    each_field(summary, |number, field| {
        if let (1, Field::Bytes(value)) = (number, field)
            && let Some((tag, value)) = scalar(value)
            && step.cast_signed() >= 0
        {
            visitor.scalar(tag, step, time, value);
        }
    })
}

/// The tag and the number of a summary's value, if it is a scalar.
#[inline]
fn scalar(value: &[u8]) -> Option<(&[u8], f64)> {
    let mut tag = None;
    let mut simple = None;
    let mut tensor = None;
    let mut metadata: &[u8] = &[];
    each_field(value, |number, field| match (number, field) {
        (1, Field::Bytes(bytes)) => tag = Some(bytes),
        (2, Field::Float(number)) => simple = Some(f64::from(number)),
        (8, Field::Bytes(bytes)) => tensor = Some(bytes),
        (9, Field::Bytes(bytes)) => metadata = bytes,
        _ => {}
    })?;
    // The plugin's name may come only with a tag's first value.
    let plugin = || first_field(metadata).and_then(first_field);
    let is_scalar = |_: &&[u8]| plugin().is_none_or(|name| name == b"scalars");
    tag.zip(simple.or_else(|| only_element(tensor.filter(is_scalar)?)))
}

fn first_field(message: &[u8]) -> Option<&[u8]> {
    let mut found = None;
    each_field(message, |number, field| {
        if let (1, Field::Bytes(bytes)) = (number, field) {
            found = Some(bytes);
        }
    })?;
    found
}

/// The value of a tensor that holds a single number.
fn only_element(tensor: &[u8]) -> Option<f64> {
    const FLOAT: u64 = 1;
    const DOUBLE: u64 = 2;
    const INT32: u64 = 3;
    const INT64: u64 = 9;
    let mut data_type = 0;
    let mut data = None;
    each_field(tensor, |number, field| match (number, field) {
        (1, Field::Varint(number)) => data_type = number,
        // As raw content, or in the list of its type.
        (4..=7 | 10, _) => data = Some((number == 4, field)),
        _ => {}
    })?;
    Some(match (data_type, data?) {
        (FLOAT, (_, Field::Float(number))) => number.into(),
        (DOUBLE, (_, Field::Double(number))) => number,
        (INT32 | INT64, (_, Field::Varint(number))) => number.cast_signed() as f64,
        (FLOAT, (_, Field::Bytes(bytes))) => f32::from_le_bytes(bytes.try_into().ok()?).into(),
        (DOUBLE, (_, Field::Bytes(bytes))) => f64::from_le_bytes(bytes.try_into().ok()?),
        (INT32, (true, Field::Bytes(bytes))) => i32::from_le_bytes(bytes.try_into().ok()?).into(),
        (INT64, (true, Field::Bytes(bytes))) => i64::from_le_bytes(bytes.try_into().ok()?) as f64,
        (INT32 | INT64, (false, Field::Bytes(mut packed))) => {
            let number = decode_varint(&mut packed).ok().filter(|_| packed.is_empty())?;
            number.cast_signed() as f64
        }
        _ => return None,
    })
}
