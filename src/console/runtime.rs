//! The loop that joins the terminal, the feeds and the app.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use chrono::Local;
use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use towerctl_run::Home;

use crate::{
    RawTerminal,
    app::App,
    feeds::{Feeds, Message, record_visit},
    screens::Effect,
};

/// Messages are merged into at most this many frames, which keeps a slow link responsive to keys.
const REDRAW_INTERVAL: Duration = Duration::from_millis(25);
/// Ages on the screen count seconds.
const CLOCK_INTERVAL: Duration = Duration::from_secs(1);
const HANG_UP_CHECK: Duration = Duration::from_millis(250);
/// Feeds wait past this many, so that nothing piles up while the terminal is stalled or lent out.
const WAITING_MESSAGES: usize = 32;

/// Shows the console until the user leaves or the terminal goes away. Jobs go on either way.
pub fn run(home: Home) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        // Listening comes first, so that no signal finds the terminal raw and unguarded.
        let ended = ended()?;
        let terminal = RawTerminal::begin()?;
        let watched = home.clone();
        RawTerminal::exit_after_hang_up(move || record_visit(&watched));
        let program = std::env::current_exe()?;
        let (sender, messages) = mpsc::channel(WAITING_MESSAGES);
        let feeds = Feeds::start(&home, &program, &sender);
        let app = App::new(home.clone());
        let mut console = Console { home, program, terminal, feeds, messages, app, child: None };
        let outcome = tokio::select! {
            outcome = console.run() => outcome,
            () = ended => Ok(()),
        };
        console.stop_child().await;
        console.feeds.leave();
        if RawTerminal::is_hung_up() { Ok(()) } else { outcome }
    });
    runtime.shutdown_background();
    outcome
}

/// Completes when the program is told to end, or its terminal is gone.
fn ended() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        while !RawTerminal::is_hung_up() {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = hang_up.recv() => break,
                () = sleep(HANG_UP_CHECK) => {}
            }
        }
    })
}

/// The terminal is lent to `towerctl` with these arguments.
struct Loan {
    arguments: Vec<String>,
    /// Whether it leaves something to read when it succeeds.
    prints: bool,
}

/// So that what a command printed can be read.
async fn wait_for_key() -> Result<()> {
    writeln!(io::stdout(), "\nPress any key to return to the console.")?;
    crossterm::terminal::enable_raw_mode()?;
    let mut input = EventStream::new();
    while !matches!(input.next().await.transpose()?, Some(Event::Key(_)) | None) {}
    Ok(())
}

struct Console {
    home: Home,
    program: PathBuf,
    terminal: RawTerminal,
    feeds: Feeds,
    messages: mpsc::Receiver<Message>,
    app: App,
    /// The command that the terminal is lent to.
    child: Option<Child>,
}

impl Console {
    async fn run(&mut self) -> Result<()> {
        while let Some(Loan { arguments, prints }) = self.interact().await? {
            self.terminal.release();
            if !self.run_command(&arguments).await? || prints {
                wait_for_key().await?;
            }
            self.terminal.acquire()?;
        }
        Ok(())
    }

    /// Returns a command to run in this terminal, or `None` to leave.
    async fn interact(&mut self) -> Result<Option<Loan>> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut input = EventStream::new();
        let mut drawn = Instant::now();
        let mut due = Instant::now();
        loop {
            let mut event = tokio::select! {
                biased;
                _ = interrupt.recv() => return Ok(None),
                event = input.next() => event,
                () = sleep_until(due) => None,
                Some(message) = self.messages.recv() => {
                    self.app.receive(message);
                    self.feeds.set_queries(self.app.queries());
                    due = due.min(drawn + REDRAW_INTERVAL);
                    continue;
                }
            };
            self.app.set_time(Local::now().fixed_offset());
            // Keys that came together are all handled before the next draw.
            while let Some(happened) = event {
                match self.app.handle(&happened?) {
                    Some(Effect::Quit) => return Ok(None),
                    Some(Effect::Run(arguments)) => {
                        return Ok(Some(Loan { arguments, prints: true }));
                    }
                    Some(Effect::Show(arguments)) => {
                        return Ok(Some(Loan { arguments, prints: false }));
                    }
                    Some(Effect::Redraw) => self.terminal.acquire()?,
                    Some(Effect::Operation(operation)) => self.feeds.submit(*operation),
                    None => {}
                }
                event = tokio::select! {
                    biased;
                    waiting = input.next() => waiting,
                    () = std::future::ready(()) => None,
                };
            }
            self.terminal.draw(|frame| self.app.draw(frame.area(), frame.buffer_mut()))?;
            self.feeds.set_queries(self.app.queries());
            drawn = Instant::now();
            due = Instant::now() + CLOCK_INTERVAL;
        }
    }

    /// Tells whether it succeeded.
    async fn run_command(&mut self, arguments: &[String]) -> Result<bool> {
        writeln!(io::stdout(), "\n$ towerctl {}", arguments.join(" "))?;
        let mut command = Command::new(&self.program);
        match command.args(arguments).env("TOWERCTL_HOME", self.home.path()).spawn() {
            Ok(child) => Ok(self.child.insert(child).wait().await?.success()),
            Err(error) => {
                writeln!(io::stdout(), "cannot run {}: {error}", self.program.display())?;
                Ok(false)
            }
        }
    }

    /// Asks rather than kills, so that a take is saved and the terminal is restored.
    async fn stop_child(&mut self) {
        if let Some(child) = &mut self.child
            && let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32))
            && kill_process(pid, Signal::TERM).is_ok()
        {
            child.wait().await.ok();
        }
    }
}
