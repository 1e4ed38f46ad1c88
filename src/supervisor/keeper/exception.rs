//! The line of a Python traceback that says what went wrong.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

const TAIL_BYTES: u64 = 64 << 10;
const MAX_CHARACTERS: usize = 300;

/// From the last `bytes` of the log, which this launch has written.
pub fn last_in(log: &Path, bytes: u64) -> Option<String> {
    let file = File::open(log).ok()?;
    let length = file.metadata().ok()?.len();
    let mut tail = vec![0; bytes.min(TAIL_BYTES).min(length) as usize];
    let start = length - tail.len() as u64;
    file.read_exact_at(&mut tail, start).ok()?;
    find(&anstream::adapter::strip_str(&String::from_utf8_lossy(&tail)).to_string())
}

fn find(output: &str) -> Option<String> {
    let mut found = None;
    let mut is_in_traceback = false;
    for line in output.lines() {
        let line =
            line.strip_prefix("[rank").and_then(|it| Some(it.split_once("]: ")?.1)).unwrap_or(line);
        if line.contains("Traceback (most recent call last)") || line.starts_with("  File \"") {
            is_in_traceback = true;
        } else if is_in_traceback && line.starts_with(char::is_alphabetic) {
            is_in_traceback = false;
            // torchrun ends with its own, which only says that a rank has failed.
            if found.is_none() || !line.contains("ChildFailedError") {
                found = Some(line.trim_end());
            }
        }
    }
    Some(found?.chars().filter(|c| !c.is_control()).take(MAX_CHARACTERS).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ranks_exception_comes_before_its_launchers() {
        let output = "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"a.py\", line 1\n\
                      [rank1]: ValueError: bad shape\nW0101 closing\nTraceback (most recent call last):\n  \
                      File \"run.py\", line 9\nerrors.ChildFailedError: \n=====\n";
        assert_eq!(find(output).unwrap(), "ValueError: bad shape");
        assert_eq!(find("Error: none of Python's\n"), None);
    }
}
