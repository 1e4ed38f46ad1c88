//! A job's output, from its terminal to `output.log` and, for a command, to its curves.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    sync::mpsc::{self, Receiver},
};

use anyhow::Result;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    pty::{self, OpenptFlags},
    termios::{self, OptionalActions, OutputModes, Winsize},
};
use towerctl_run::{RunDir, files};

use super::printed::PrintedCurves;

/// The log is rotated at this size, and one earlier log is kept.
const ROTATE_BYTES: u64 = 256 << 20;
/// Programs cut their progress bars, numbers included, to the terminal's width.
pub const COLUMNS: u16 = 240;
/// Output that pauses for this long has its curves brought up to date.
const QUIET: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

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
    let size = Winsize { ws_row: 50, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&device, size)?;
    Ok((terminal.into(), device.into()))
}

/// Copies on a thread of its own. The channel closes when the last writer has gone.
pub fn pump(mut terminal: File, run: &RunDir, mut curves: Option<PrintedCurves>) -> Receiver<()> {
    let (alive, drained) = mpsc::channel();
    let mut log = Log::new(run.clone(), ROTATE_BYTES);
    std::thread::spawn(move || {
        let _alive = alive;
        let mut buffer = vec![0; 1 << 16];
        loop {
            if let Some(curves) = curves.as_mut().filter(|curves| curves.is_behind())
                && poll(&mut [PollFd::new(&terminal, PollFlags::IN)], Some(&QUIET)) == Ok(0)
            {
                curves.catch_up();
                continue;
            }
            let bytes = match terminal.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => &buffer[..length],
            };
            log.write(bytes);
            if let Some(curves) = &mut curves {
                curves.read(bytes);
            }
        }
        if let Some(curves) = curves {
            curves.finish();
        }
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
