//! Taking over the terminal, and giving it back as it was however the program ends.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout},
    mem::ManuallyDrop,
    sync::Once,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use crossterm::{
    cursor, event, execute,
    terminal::{self, EnterAlternateScreen, LeaveAlternateScreen},
};
use ratatui::{Frame, Terminal, backend::CrosstermBackend};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::theme::Theme;

const TIME_TO_LEAVE: Duration = Duration::from_millis(750);

/// Raw mode and the alternate screen, until it is dropped. The mouse is left to the terminal.
pub struct RawTerminal {
    /// Its own drop prints to a terminal that may be gone, which panics.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    theme: Theme,
}

impl RawTerminal {
    /// From here on, a panic on any thread restores the terminal and ends the program.
    pub fn begin() -> Result<Self> {
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            "this needs a terminal. Over SSH use `ssh -t`; in a script, see `towerctl --help`"
        );
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
                std::process::exit(101);
            }));
        });
        let output = BufWriter::with_capacity(1 << 16, io::stdout());
        let terminal = ManuallyDrop::new(Terminal::new(CrosstermBackend::new(output))?);
        let mut terminal = Self { terminal, theme: Theme::detect() };
        terminal.acquire()?;
        Ok(terminal)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        let drawn = self.terminal.draw(|frame| {
            draw(frame);
            self.theme.adapt(frame.buffer_mut());
        });
        drawn.map(drop)
    }

    /// Whether the other end has gone. A hang-up signal tells sooner, but does not always come.
    pub fn is_hung_up() -> bool {
        hangs_up(Some(&Timespec::default()))
    }

    /// Ends the program if it is still there a moment after a hang-up. crossterm never returns
    /// from a read that meets one, and would keep a core busy for good. So whatever must be done
    /// on the way out belongs in `cleanup`.
    pub(crate) fn exit_after_hang_up(cleanup: impl FnOnce() + Send + 'static) {
        thread::spawn(|| {
            while !hangs_up(None) {}
            cleanup();
            thread::sleep(TIME_TO_LEAVE);
            std::process::exit(0);
        });
    }

    /// Lends the terminal to another program, until [`RawTerminal::acquire`].
    pub(crate) fn release(&mut self) {
        restore();
    }

    /// Also makes the next draw a full one.
    pub(crate) fn acquire(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        // Pasted text must not be taken for keys.
        execute!(io::stdout(), EnterAlternateScreen, event::EnableBracketedPaste)?;
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        restore();
    }
}

/// Waits for that until `timeout`, or a signal.
fn hangs_up(timeout: Option<&Timespec>) -> bool {
    let stdin = io::stdin();
    let mut polled = [PollFd::new(&stdin, PollFlags::empty())];
    rustix::event::poll(&mut polled, timeout).is_ok_and(|ready| ready > 0)
}

/// Errors are dropped: the terminal may be gone, and then there is nobody to tell.
fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        execute!(io::stdout(), event::DisableBracketedPaste, LeaveAlternateScreen, cursor::Show)
            .ok();
        terminal::disable_raw_mode().ok();
    }
}
