//! Files that the PyTorch reader does not take as they are, rewritten into ones that it does.
//!
//! It needs a dict at the top, and storages apart from the pickle. Opcodes are only moved here,
//! and never run. Their sizes are those of Python's `pickletools`.

use std::{
    fs::File,
    io::{Cursor, Read, Write},
    path::Path,
};

use anyhow::{Context, Result};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::foreign::Container;

const STOP: u8 = b'.';
const POLICY: &str = "policy.pth";
/// In `torch.save`'s older format, the pickles that come before the one with the contents.
const HEADER_PICKLES: usize = 3;

/// A copy of a `torch.save` file that holds a tuple or a list, with a dict around that.
pub fn with_dict_at_top(file: &[u8], container: Container) -> Result<Vec<u8>> {
    if container != Container::Zip {
        let (header, rest) = split_pickles(file, HEADER_PICKLES)?;
        let (contents, rest) = split_pickles(rest, 1)?;
        return Ok([header, &in_dict(contents)?, rest].concat());
    }
    let mut archive = ZipArchive::new(Cursor::new(file))?;
    let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = entry.name()?.into_owned();
        if name.ends_with("data.pkl") {
            let mut pickle = Vec::new();
            entry.take(file.len() as u64).read_to_end(&mut pickle)?;
            add(&mut copy, &name, &in_dict(&pickle)?)?;
        } else {
            drop(entry);
            copy.raw_copy_file(archive.by_index_raw(index)?)?;
        }
    }
    Ok(copy.finish()?.into_inner())
}

/// What `torch.save` would have made of the tensors in a plain pickle. There each storage is a
/// call on a string of bytes, which is a small file of the older format.
pub fn as_archive(mut pickle: &[u8]) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let mut rewritten = Vec::new();
    // The opcodes of that call which are yet to come.
    let mut dropped: &[u8] = &[];
    loop {
        let (opcode, argument) = next_opcode(&mut pickle)?;
        if Container::starting(argument) == Container::Legacy {
            let key = rewritten.len().to_string();
            let (reference, data) = storage(argument, &key)?;
            add(&mut archive, &format!("archive/data/{key}"), data)?;
            // POP takes the function off the stack.
            rewritten.extend([b"0", &reference[..]].concat());
            dropped = b"\x85R";
        } else if dropped.first() == opcode.first() {
            dropped = &dropped[1..];
        } else if opcode[0] != b'\x95' {
            rewritten.extend(opcode);
        }
        if opcode == [STOP] {
            break;
        }
    }
    add(&mut archive, "archive/data.pkl", &rewritten)?;
    Ok(archive.finish()?.into_inner())
}

/// Whether it is a model that Stable-Baselines3 has saved.
pub fn holds_policy(path: &Path) -> bool {
    let archive = File::open(path).ok().and_then(|file| ZipArchive::new(file).ok());
    archive.is_some_and(|archive| archive.index_for_name(POLICY).is_some())
}

pub fn policy_in(file: &[u8]) -> Result<Vec<u8>> {
    let mut policy = Vec::new();
    ZipArchive::new(Cursor::new(file))?
        .by_name(POLICY)?
        .take(file.len() as u64)
        .read_to_end(&mut policy)?;
    Ok(policy)
}

/// The opcodes that refer to the storage in `file` as `key`, and its data.
fn storage<'a>(file: &'a [u8], key: &str) -> Result<(Vec<u8>, &'a [u8])> {
    let (_, mut contents) = split_pickles(file, HEADER_PICKLES)?;
    let (_, rest) = split_pickles(contents, 2)?;
    let (count, data) = rest.split_first_chunk().context("a storage is cut short")?;
    let class = loop {
        if let (opcode @ [b'c', ..], _) = next_opcode(&mut contents)? {
            break opcode;
        }
    };
    let rest = format!("V{key}\nVcpu\nI{}\ntQ", u64::from_le_bytes(*count));
    Ok(([b"(Vstorage\n", class, rest.as_bytes()].concat(), data))
}

fn in_dict(mut pickle: &[u8]) -> Result<Vec<u8>> {
    let mut wrapped = b"\x80\x02}Vitems\n".to_vec();
    loop {
        match next_opcode(&mut pickle)?.0 {
            [STOP] => return Ok([&wrapped[..], b"s."].concat()),
            [b'\x80' | b'\x95', ..] => {}
            opcode => wrapped.extend(opcode),
        }
    }
}

/// The first `count` pickles, and what follows them.
fn split_pickles(bytes: &[u8], count: usize) -> Result<(&[u8], &[u8])> {
    let mut rest = bytes;
    for _ in 0..count {
        while next_opcode(&mut rest)?.0 != [STOP] {}
    }
    Ok(bytes.split_at(bytes.len() - rest.len()))
}

/// Takes one opcode off `pickle`. Returns all its bytes, and those of a string that it carries.
fn next_opcode<'a>(pickle: &mut &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
    let sizes = || {
        let (code, after) = pickle.split_first()?;
        let counted = |width: usize| {
            let length =
                after.get(..width)?.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
            Some((width, length))
        };
        let lines = |count: usize| Some((memchr::memchr_iter(b'\n', after).nth(count - 1)? + 1, 0));
        match code {
            b'K' | b'h' | b'q' | 0x80 | 0x82 => Some((1, 0)),
            b'M' | 0x83 => Some((2, 0)),
            b'J' | b'j' | b'r' | 0x84 => Some((4, 0)),
            b'G' | 0x95 => Some((8, 0)),
            b'U' | b'C' | 0x8a | 0x8c => counted(1),
            b'T' | b'X' | b'B' | 0x8b => counted(4),
            0x8d | 0x8e | 0x96 => counted(8),
            b'F' | b'I' | b'L' | b'P' | b'S' | b'V' | b'g' | b'p' => lines(1),
            b'c' | b'i' => lines(2),
            _ => Some((0, 0)),
        }
    };
    let whole = sizes().and_then(|(head, string)| {
        let opcode = pickle.split_off(..string.checked_add(head + 1)?)?;
        Some((opcode, &opcode[head + 1..]))
    });
    whole.context("its pickle ends too soon")
}

fn add(archive: &mut ZipWriter<Cursor<Vec<u8>>>, name: &str, content: &[u8]) -> Result<()> {
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    archive.start_file(name, stored)?;
    Ok(archive.write_all(content)?)
}
