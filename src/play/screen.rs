//! The terminal: taking it over, reading its keys, and giving it back even if it has gone.

use std::io::{IsTerminal, stdin, stdout};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use crossterm::event::{
    self, DisableFocusChange, EnableFocusChange, Event, KeyCode, KeyEvent, KeyEventKind,
    KeyModifiers, KeyboardEnhancementFlags, PopKeyboardEnhancementFlags,
    PushKeyboardEnhancementFlags,
};
use crossterm::{cursor, execute, terminal};
use ratatui::DefaultTerminal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::page::Page;
use crate::picture::{Graphics, Painter};

/// How soon a signal is noticed while nothing is typed.
const SIGNAL_POLL: Duration = Duration::from_millis(100);

pub(crate) enum Input {
    Press(KeyCode),
    /// Only where key releases are reported. Elsewhere a repeat is a press.
    Repeat,
    Release(KeyCode),
    FocusLost,
    Resize,
    Deadline,
    /// `q`, Esc, Ctrl-C, a signal, or the end of the terminal.
    Quit,
}

pub struct PlayTerminal {
    /// Its own `drop` prints, and so panics, once the connection is lost.
    terminal: ManuallyDrop<DefaultTerminal>,
    painter: Painter,
    events: Option<Receiver<Event>>,
    stop: Arc<AtomicBool>,
    reports_releases: bool,
}

/// A flag that a hang-up, Ctrl-C or SIGTERM sets, in place of ending the program.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    Ok(stop)
}

impl PlayTerminal {
    /// Call it before slow preparations, which are of no use without a terminal.
    pub fn require_terminal() -> Result<()> {
        ensure!(
            stdin().is_terminal() && stdout().is_terminal(),
            "this needs a terminal: over SSH, connect with `ssh -t`"
        );
        Ok(())
    }

    /// Open one at most: its reader keeps the keyboard until the program ends.
    pub fn open(graphics: Graphics, stop: Arc<AtomicBool>) -> Result<Self> {
        let terminal = ManuallyDrop::new(ratatui::try_init()?);
        let painter = Painter::new(graphics);
        let screen = Self { terminal, painter, events: None, stop, reports_releases: false };
        // A terminal that does not know the query may have printed it.
        execute!(stdout(), terminal::Clear(terminal::ClearType::All))?;
        Ok(screen)
    }

    /// Asks for key releases, and tells whether they will come. Call it before reading input.
    pub(crate) fn request_releases(&mut self) -> Result<bool> {
        self.reports_releases = terminal::supports_keyboard_enhancement().unwrap_or(false);
        if self.reports_releases {
            let flags = KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES
                | KeyboardEnhancementFlags::REPORT_ALL_KEYS_AS_ESCAPE_CODES
                | KeyboardEnhancementFlags::REPORT_EVENT_TYPES;
            execute!(stdout(), PushKeyboardEnhancementFlags(flags))?;
        }
        execute!(stdout(), EnableFocusChange)?;
        Ok(self.reports_releases)
    }

    /// A terminal that cannot be written to has hung up, so the next input is [`Input::Quit`].
    pub(crate) fn draw(&mut self, page: &Page) {
        if self.terminal.draw(|canvas| page.draw(canvas, &self.painter)).is_err() {
            self.stop.store(true, Ordering::Relaxed);
        }
    }

    /// Waits for input, until `deadline` if there is one.
    pub(crate) fn input(&mut self, deadline: Option<Instant>) -> Input {
        let events = self.events.get_or_insert_with(read_events);
        while !self.stop.load(Ordering::Relaxed) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match events.recv_timeout(left.map_or(SIGNAL_POLL, |left| left.min(SIGNAL_POLL))) {
                Ok(Event::Key(key)) => return key_input(key),
                Ok(Event::FocusLost) => return Input::FocusLost,
                Ok(Event::Resize(..)) => return Input::Resize,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(_) if left.is_some_and(|left| left <= SIGNAL_POLL) => return Input::Deadline,
                _ => {}
            }
        }
        Input::Quit
    }
}

impl Drop for PlayTerminal {
    fn drop(&mut self) {
        // These fail only when no terminal is left to restore.
        if self.reports_releases {
            let _ = execute!(stdout(), PopKeyboardEnhancementFlags);
        }
        let _ = execute!(stdout(), DisableFocusChange, cursor::Show);
        let _ = ratatui::try_restore();
    }
}

/// On a thread of its own, as crossterm never returns from reading a terminal that has hung up.
fn read_events() -> Receiver<Event> {
    let (sender, events) = channel();
    std::thread::spawn(move || {
        std::iter::from_fn(|| event::read().ok()).try_for_each(|event| sender.send(event))
    });
    events
}

fn key_input(key: KeyEvent) -> Input {
    let code = match key.code {
        KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => KeyCode::Esc,
        KeyCode::Char('h') if key.modifiers == KeyModifiers::CONTROL => KeyCode::Backspace,
        code => code,
    };
    match (key.kind, code) {
        (KeyEventKind::Press, KeyCode::Esc | KeyCode::Char('q')) => Input::Quit,
        (KeyEventKind::Press, _) => Input::Press(code),
        (KeyEventKind::Repeat, _) => Input::Repeat,
        (KeyEventKind::Release, _) => Input::Release(code),
    }
}
