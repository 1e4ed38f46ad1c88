//! The X display that games render on: the user's own, or a private Xvfb.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io, thread};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use towerctl_run::files::{self, Durability};
use towerctl_run::process::Process;

use super::connection::Fault;
use crate::workers::Interrupts;

const START_LIMIT: Duration = Duration::from_secs(60);

pub struct Display {
    /// For Xvfb's log and cookie.
    folder: PathBuf,
    inherited: Option<String>,
    private: Option<Xvfb>,
}

struct Xvfb {
    process: Process,
    name: String,
    authority: PathBuf,
}

impl Display {
    pub fn new(folder: &Path) -> Self {
        let inherited = env::var("DISPLAY").ok().filter(|name| !name.is_empty());
        Self { folder: folder.to_owned(), inherited, private: None }
    }

    /// Points `game` at a display, starting Xvfb or replacing a dead one if need be.
    pub fn attach(&mut self, game: &mut Command, interrupts: &Interrupts) -> Result<()> {
        // A display that SSH forwards has a host name, and dies with the login.
        if self.inherited.as_ref().is_some_and(|name| name.starts_with(':')) {
            return Ok(());
        }
        self.private.take_if(|xvfb| xvfb.process.ending().is_some());
        if self.private.is_none() {
            self.private = Xvfb::start(&self.folder, interrupts)?;
        }
        if let Some(xvfb) = &self.private {
            game.env("DISPLAY", &xvfb.name).env("XAUTHORITY", &xvfb.authority);
        }
        Ok(())
    }

    /// What to tell the user of a game that did not come up, if the display may be why. A missing
    /// display is no error before that, since `serve-tower` and other stand-ins need none.
    pub fn advice(&self) -> Option<String> {
        match (&self.private, &self.inherited) {
            (Some(_), _) => None,
            (None, Some(name)) => Some(format!(
                "Check that the display {name} takes OpenGL programs, or unset DISPLAY to get a \
                 private Xvfb"
            )),
            (None, None) => Some(
                "It has no display: DISPLAY is unset and Xvfb is not installed. Install it with \
                 `apt install xvfb`, or set DISPLAY"
                    .to_owned(),
            ),
        }
    }
}

impl Xvfb {
    /// `None` if Xvfb is not installed.
    fn start(folder: &Path, interrupts: &Interrupts) -> Result<Option<Self>> {
        let (authority, log) = (folder.join("Xauthority"), folder.join("xvfb.log"));
        files::replace(&authority, &authority_entry(rand::random()), Durability::Cached)?;
        let mut command = Command::new("Xvfb");
        // With -displayfd it picks a free display, and prints its number when it is ready.
        command.args(["-displayfd", "1", "-screen", "0", "640x480x24", "-nolisten", "tcp"]);
        command.args(["-noreset", "-auth"]).arg(&authority);
        let process = match Process::spawn(command, &log, Signal::TERM) {
            Err(error) if is_not_found(&error) => {
                [log, authority].iter().try_for_each(fs::remove_file)?;
                return Ok(None);
            }
            spawned => spawned?,
        };
        let mut xvfb = Self { process, name: String::new(), authority };
        let ready = || {
            thread::sleep(Interrupts::SLICE);
            if let Some(ending) = xvfb.process.ending() {
                bail!("it {ending}");
            }
            let printed = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
            let number = |line: &str| line.strip_suffix('\n')?.parse::<u32>().ok();
            Ok(printed.split_inclusive('\n').find_map(number))
        };
        let number = (interrupts.wait(START_LIMIT, ready))
            .and_then(|number| number.context("it did not come up"))
            .context("there is no display, and Xvfb failed")
            .map_err(|cause| Fault::blame(&xvfb.process, cause))?;
        xvfb.name = format!(":{number}");
        Ok(Some(xvfb))
    }
}

impl Drop for Xvfb {
    /// Asked first, so that it removes its socket.
    fn drop(&mut self) {
        self.process.signal(Signal::TERM);
        self.process.ending_soon();
    }
}

fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// An Xauthority file whose cookie holds for any host and display number.
fn authority_entry(cookie: [u8; 16]) -> Vec<u8> {
    const ANY_FAMILY: [u8; 2] = [0xff, 0xff];
    let counted = |field: &[u8]| [&(field.len() as u16).to_be_bytes(), field].concat();
    let fields = [&b""[..], b"", b"MIT-MAGIC-COOKIE-1", &cookie].map(counted).concat();
    [&ANY_FAMILY[..], &fields].concat()
}
