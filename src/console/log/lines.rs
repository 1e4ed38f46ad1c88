//! Walking a file's lines in either direction, in fixed memory however long they are.

use std::{borrow::Cow, fs::File, io, ops::Range, os::unix::fs::FileExt, path::Path};

const BLOCK_BYTES: u64 = 64 * 1024;
/// How much of a longer line is shown and searched.
pub const MAX_LINE_BYTES: u64 = 4096;

/// A file at the length that it had when opened.
pub struct Lines {
    file: File,
    pub length: u64,
    block: Vec<u8>,
    block_start: u64,
}

impl Lines {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { length: file.metadata()?.len(), file, block: Vec::new(), block_start: 0 })
    }

    /// Just past the last newline before `end`.
    pub fn start_before(&mut self, mut end: u64) -> io::Result<u64> {
        while end > 0 {
            let within = self.load(end - 1)?;
            if let Some(found) = memchr::memrchr(b'\n', &self.block[..=within]) {
                return Ok(self.block_start + found as u64 + 1);
            }
            end = self.block_start;
        }
        Ok(0)
    }

    /// The first newline from `start` on, or `None` if that line is unfinished.
    pub fn newline_from(&mut self, mut start: u64) -> io::Result<Option<u64>> {
        while start < self.length {
            let within = self.load(start)?;
            if let Some(found) = memchr::memchr(b'\n', &self.block[within..]) {
                return Ok(Some(start + found as u64));
            }
            start = self.block_start + self.block.len() as u64;
        }
        Ok(None)
    }

    pub fn bytes(&self, range: Range<u64>) -> io::Result<Cow<'_, [u8]>> {
        let length = (range.end - range.start) as usize;
        let within = range.start.checked_sub(self.block_start).map(|within| within as usize);
        if let Some(bytes) = within.and_then(|within| self.block.get(within..within + length)) {
            return Ok(bytes.into());
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes.into())
    }

    /// A line of output. Of a long one: the last redraws if it is a progress bar, else its start.
    pub fn visible(&self, line: Range<u64>) -> io::Result<Cow<'_, [u8]>> {
        let length = line.end - line.start;
        if length <= MAX_LINE_BYTES {
            return self.bytes(line);
        }
        let tail = self.bytes(line.end - MAX_LINE_BYTES..line.end)?;
        if let Some(redraw) = memchr::memchr(b'\r', &tail[..tail.len() - 1]) {
            return Ok(tail[redraw..].to_vec().into());
        }
        let note = format!("[cut from {}] ", crate::format::bytes(length));
        Ok([note.as_bytes(), &self.bytes(line.start..line.start + MAX_LINE_BYTES)?].concat().into())
    }

    /// Holds the block that `offset` is in, and returns its index there.
    fn load(&mut self, offset: u64) -> io::Result<usize> {
        let start = offset - offset % BLOCK_BYTES;
        if start != self.block_start || self.block.is_empty() {
            self.block.resize(BLOCK_BYTES.min(self.length - start) as usize, 0);
            self.file.read_exact_at(&mut self.block, start)?;
            self.block_start = start;
        }
        Ok((offset - start) as usize)
    }
}
