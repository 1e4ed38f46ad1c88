//! Append-only files of JSON lines, which a crash at any byte leaves readable.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    ops::ControlFlow,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use crate::files;

/// Longer lines are passed over, so that no file can exhaust a reader's memory.
pub const MAX_LINE_BYTES: u64 = 1 << 20;

pub struct Appender {
    file: File,
    path: PathBuf,
}

impl Appender {
    pub fn open(path: &Path) -> Result<Self> {
        let mut appender = Self { file: files::open_append(path)?, path: path.to_owned() };
        // Close a line that a crash cut short, or it would swallow the next one.
        if let Some(last) = appender.file.metadata()?.len().checked_sub(1) {
            let mut byte = [0];
            appender.file.read_exact_at(&mut byte, last)?;
            if byte != *b"\n" {
                appender.write(b"\n")?;
            }
        }
        Ok(appender)
    }

    /// One write for the whole line, so that lines of several writers never interleave.
    pub fn append(&mut self, record: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        self.write(&line)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().with_context(|| format!("cannot sync {}", self.path.display()))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Reads the lines that a file has gained since the last call. It holds no descriptor in between.
#[derive(Clone, Debug)]
pub struct Follower {
    path: PathBuf,
    offset: u64,
}

impl Follower {
    pub fn new(path: PathBuf) -> Self {
        Self::from_offset(path, 0)
    }

    pub fn from_offset(path: PathBuf, offset: u64) -> Self {
        Self { path, offset }
    }

    /// Where the next unread line starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Passes each new line to `visit`, without its newline, until that breaks. A half-written
    /// last line waits for a later call, and a missing file has no lines yet.
    pub fn read_lines(
        &mut self,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> io::Result<()> {
        self.read_lines_to(|line, _| visit(line))
    }

    /// As [`Follower::read_lines`], with the offset at which each line ends.
    pub fn read_lines_to(
        &mut self,
        mut visit: impl FnMut(&[u8], u64) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut reader = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => BufReader::with_capacity(1 << 16, opened?),
        };
        reader.seek(SeekFrom::Start(self.offset))?;
        let mut line = Vec::new();
        let mut passed_over = 0;
        loop {
            line.clear();
            let length = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            match line.strip_suffix(b"\n") {
                None if length < MAX_LINE_BYTES => return Ok(()),
                None => passed_over += length,
                Some(content) => {
                    self.offset += passed_over + length;
                    if std::mem::take(&mut passed_over) == 0
                        && visit(content, self.offset).is_break()
                    {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Passes each new record to `visit`. Lines that a crash cut short are passed over.
    pub fn read_records<T: DeserializeOwned>(
        &mut self,
        mut visit: impl FnMut(T),
    ) -> io::Result<()> {
        self.read_lines(|line| {
            if let Ok(record) = serde_json::from_slice(line) {
                visit(record);
            }
            ControlFlow::Continue(())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_in_any_pieces_give_each_whole_line_once(
            pieces in vec(vec(prop_oneof![any::<u8>(), Just(b'\n')], 0..12), 0..8)
        ) {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            let mut follower = Follower::new(file.path().to_owned());
            let mut read = Vec::new();
            for piece in &pieces {
                file.write_all(piece).unwrap();
                let collect = |line: &[u8]| {
                    read.push(line.to_vec());
                    ControlFlow::Continue(())
                };
                follower.read_lines(collect).unwrap();
            }
            let written = pieces.concat();
            let mut whole: Vec<_> = written.split(|&byte| byte == b'\n').collect();
            whole.pop();
            prop_assert_eq!(read, whole);
        }
    }

    fn new_records(follower: &mut Follower) -> Vec<Vec<u32>> {
        let mut records = Vec::new();
        follower.read_records(|record| records.push(record)).unwrap();
        records
    }

    #[test]
    fn a_cut_line_harms_neither_its_readers_nor_the_next_writer() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.jsonl");
        std::fs::write(&path, "[1]\n[2,").unwrap();
        let mut follower = Follower::new(path.clone());
        assert_eq!(new_records(&mut follower), [[1]]);

        Appender::open(&path).unwrap().append(&[3]).unwrap();

        assert_eq!(new_records(&mut follower), [[3]]);
    }

    #[test]
    fn an_overlong_line_is_passed_over_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.jsonl");
        let padding = " ".repeat(2 * MAX_LINE_BYTES as usize);
        std::fs::write(&path, format!("[1]\n{padding}[2]\n[3]\n")).unwrap();
        assert_eq!(new_records(&mut Follower::new(path)), [[1], [3]]);
    }
}
