//! A job's output, from its terminal to `output.log` and, for a command, to its curves.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    sync::mpsc::{self, Receiver},
};

use anyhow::Result;
use rustix::{
    pty::{self, OpenptFlags},
    termios::{self, OptionalActions, OutputModes, Winsize},
};
use towerctl_curves::LogParser;
use towerctl_run::{MetricLine, RunDir, files, jsonl::Appender};

/// The log is rotated at this size, and one earlier log is kept.
const ROTATE_BYTES: u64 = 256 << 20;
/// Longer lines are logged, but not searched for metrics.
const MAX_PARSED_LINE_BYTES: usize = 64 << 10;

/// The end that the keeper reads, and the device that the job writes to. Programs flush each line
/// to a terminal, where they would hold back kilobytes from a pipe.
pub fn open_terminal() -> io::Result<(File, File)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = pty::openpt(flags)?;
    pty::unlockpt(&terminal)?;
    let device = pty::ioctl_tiocgptpeer(&terminal, flags)?;
    // Other users may write to a terminal by default.
    rustix::fs::fchmod(&device, rustix::fs::Mode::from_raw_mode(0o600)).ok();
    let mut modes = termios::tcgetattr(&device)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&device, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&device, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((terminal.into(), device.into()))
}

/// Copies on a thread of its own. The channel closes when the last writer has gone.
pub fn pump(mut terminal: File, run: &RunDir, parser: Option<LogParser>) -> Receiver<()> {
    let (alive, drained) = mpsc::channel();
    let mut log = Log::new(run.clone(), ROTATE_BYTES);
    let mut curves = parser.map(|parser| Curves::new(run.clone(), parser));
    std::thread::spawn(move || {
        let _alive = alive;
        let mut buffer = vec![0; 1 << 16];
        loop {
            let bytes = match terminal.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => &buffer[..length],
            };
            log.write(bytes);
            curves.iter_mut().for_each(|curves| curves.read(bytes));
        }
        curves.iter_mut().for_each(Curves::end_line);
    });
    drained
}

struct Log {
    run: RunDir,
    rotate_bytes: u64,
    /// With its length.
    file: Option<(File, u64)>,
    lost_bytes: u64,
}

impl Log {
    fn new(run: RunDir, rotate_bytes: u64) -> Self {
        Self { run, rotate_bytes, file: None, lost_bytes: 0 }
    }

    /// On a full disk the output is dropped and counted, since a job must never wait for its log.
    fn write(&mut self, bytes: &[u8]) {
        match self.try_write(bytes) {
            Ok(()) => self.lost_bytes = 0,
            Err(_) => self.lost_bytes += bytes.len() as u64,
        }
    }

    fn try_write(&mut self, bytes: &[u8]) -> Result<()> {
        let (mut file, mut length) = self.file.take().map_or_else(|| self.open(), Ok)?;
        if length >= self.rotate_bytes {
            fs::rename(self.run.output_path(), self.run.rotated_output_path())?;
            (file, length) = self.open()?;
        }
        if self.lost_bytes > 0 {
            let note = format!("\n[towerctl: {} bytes could not be written]\n", self.lost_bytes);
            file.write_all(note.as_bytes())?;
        }
        file.write_all(bytes)?;
        self.file = Some((file, length + bytes.len() as u64));
        Ok(())
    }

    fn open(&self) -> Result<(File, u64)> {
        let file = files::open_append(&self.run.output_path())?;
        let length = file.metadata()?.len();
        Ok((file, length))
    }
}

struct Curves {
    run: RunDir,
    parser: LogParser,
    line: Vec<u8>,
    metrics: Option<Appender>,
}

impl Curves {
    fn new(run: RunDir, parser: LogParser) -> Self {
        Self { run, parser, line: Vec::new(), metrics: None }
    }

    fn read(&mut self, mut bytes: &[u8]) {
        // A progress bar ends its lines with a carriage return.
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            self.extend_line(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        self.extend_line(bytes);
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        if self.line.len() <= MAX_PARSED_LINE_BYTES {
            self.line.extend_from_slice(bytes);
        }
    }

    fn end_line(&mut self) {
        if self.line.len() <= MAX_PARSED_LINE_BYTES
            && let Some(parsed) = self.parser.parse(&self.line)
        {
            // Opened anew after a failed write, which closes the line that it cut short.
            let opened =
                self.metrics.take().or_else(|| Appender::open(&self.run.metrics_path()).ok());
            let line = MetricLine::now(parsed.step, parsed.values);
            self.metrics = opened.and_then(|mut file| file.append(&line).ok().map(|()| file));
        }
        self.line.clear();
    }
}

#[cfg(test)]
mod tests {
    use towerctl_run::Home;

    use super::*;

    #[test]
    fn the_log_rotates_and_owns_up_to_what_it_lost() {
        let folder = tempfile::tempdir().unwrap();
        let run = Home::at(folder.path()).run(&"job".parse().unwrap());
        let mut log = Log::new(run.clone(), 8);
        let read = |path| fs::read_to_string(path).unwrap();

        log.write(b"no folder");
        files::create_private_dir(run.path()).unwrap();
        log.write(b"12345678");
        assert_eq!(read(run.output_path()), "\n[towerctl: 9 bytes could not be written]\n12345678");

        for piece in ["abcd", "efgh", "last"] {
            log.write(piece.as_bytes());
        }
        assert_eq!(read(run.rotated_output_path()), "abcdefgh");
        assert_eq!(read(run.output_path()), "last");
    }
}
