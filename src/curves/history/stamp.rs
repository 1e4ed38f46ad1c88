//! Telling whether a metrics file has only grown, at a cost that does not grow with it.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

/// Spread evenly, from the file's first bytes to its last.
const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 4096;

/// A file at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    /// An inode's number is used again once it is free. Some file systems keep no such time.
    created: Option<SystemTime>,
    /// The inode's change time in seconds and nanoseconds, which no program can set back.
    changed: (i64, i64),
    pub length: u64,
    /// Of the samples.
    checksum: u32,
}

impl Stamp {
    /// `None` if there is no such file.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        let Some((file, metadata)) = open(path)? else { return Ok(None) };
        Self::of_open(&file, &metadata)
    }

    /// The file's present stamp, if it still starts with the bytes that it had.
    ///
    /// The one change that can pass unseen is an edit in place that moves no byte and misses every
    /// sample, in a file that has also grown.
    pub fn renewed(self, path: &Path) -> io::Result<Option<Self>> {
        let Some((file, metadata)) = open(path)? else { return Ok(None) };
        if metadata.ino() != self.inode || metadata.created().ok() != self.created {
            return Ok(None);
        }
        if metadata.len() <= self.length {
            let is_untouched =
                metadata.len() == self.length && change_time(&metadata) == self.changed;
            return Ok(is_untouched.then_some(self));
        }
        // In this order, a rewrite between the two fails one check or the next.
        let present = Self::of_open(&file, &metadata)?;
        let has_same_start = checksum(&file, self.length)? == Some(self.checksum);
        Ok(present.filter(|_| has_same_start))
    }

    fn of_open(file: &File, metadata: &Metadata) -> io::Result<Option<Self>> {
        Ok(checksum(file, metadata.len())?.map(|checksum| Self {
            inode: metadata.ino(),
            created: metadata.created().ok(),
            changed: change_time(metadata),
            length: metadata.len(),
            checksum,
        }))
    }
}

fn open(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let metadata = file.metadata()?;
    Ok(Some((file, metadata)))
}

fn change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Of samples of the first `length` bytes. `None` if the file has just been cut shorter than that.
fn checksum(file: &File, length: u64) -> io::Result<Option<u32>> {
    let mut sample = vec![0; length.min(SAMPLE_BYTES) as usize];
    let last_start = length - sample.len() as u64;
    let mut checksum = 0;
    for index in 0..SAMPLES {
        match file.read_exact_at(&mut sample, last_start * index / (SAMPLES - 1)) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
        checksum = crc32c::crc32c_append(checksum, &sample);
    }
    Ok(Some(checksum))
}
