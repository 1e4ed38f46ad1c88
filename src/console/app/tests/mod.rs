//! The whole app on a made-up home: keys go in, and screens and operations come out.

mod drawing;
mod fixture;
mod interaction;
mod next_steps;
mod run_files;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::{
    buffer::{Buffer, Cell},
    layout::Rect,
    text::Span,
};
use towerctl_kinds::Checkpoint;
use towerctl_run::Home;

use self::fixture::{FIXTURE, SHOWN_HOME, now};
use crate::{
    app::App,
    feeds::{LogFeed, Message, Operation, Outcome, RecentEvents},
    screens::Effect,
};

/// An app whose feeds are run in step with its keys.
struct Rig {
    app: App,
    logs: LogFeed,
    size: (u16, u16),
    /// Those that would have gone to the supervisor.
    operations: Vec<Operation>,
    /// Those that the terminal would have been lent to.
    commands: Vec<String>,
}

impl Rig {
    fn new(size: (u16, u16)) -> Self {
        let mut rig = Self::unconnected(size);
        rig.app.receive(Message::Overview(FIXTURE.overview.clone().into()));
        rig.app.receive(Message::Checkpoints(FIXTURE.checkpoints.clone()));
        rig.app.receive(Message::RecentEvents(Self::recent()));
        rig.settle();
        rig
    }

    fn unconnected(size: (u16, u16)) -> Self {
        let mut app = App::new(Home::at(SHOWN_HOME));
        app.set_time(now().fixed_offset());
        app.receive(Message::Presets(Ok(FIXTURE.presets.clone())));
        Self { app, logs: LogFeed::default(), size, operations: Vec::new(), commands: Vec::new() }
    }

    fn recent() -> RecentEvents {
        let since = now() - chrono::TimeDelta::hours(9);
        RecentEvents {
            until: now(),
            ..RecentEvents::gather(&FIXTURE.home, &FIXTURE.overview, since)
        }
    }

    /// Each character is a key, with `\n` for Enter, `\t` for Tab, `\x1b` for Esc and
    /// `\x06` for Ctrl-F.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let key = match key {
                '\n' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\x1b' => KeyCode::Esc.into(),
                '\x06' => KeyEvent::new(KeyCode::Char('f'), KeyModifiers::CONTROL),
                other => KeyCode::Char(other).into(),
            };
            match self.app.handle(&Event::Key(key)) {
                Some(Effect::Operation(operation)) => self.execute(*operation),
                Some(Effect::Show(arguments)) => self.commands.push(arguments.join(" ")),
                _ => {}
            }
            self.settle();
        }
        self
    }

    fn execute(&mut self, operation: Operation) {
        let home = &FIXTURE.home;
        let open = |reference| Checkpoint::open(home, &reference).unwrap();
        let outcome = match operation {
            Operation::Inspect(reference) => {
                let checkpoint = open(reference);
                let tensors = checkpoint.tensor_statistics(home).unwrap();
                Outcome::Inspected(checkpoint.into(), Ok(tensors))
            }
            Operation::Diff(first, second) => {
                let diff = open(first.clone()).diff(&open(second.clone()), home).unwrap();
                Outcome::Compared(first, second, diff)
            }
            Operation::PrepareFork(reference) => Outcome::ForkPrepared(open(reference).into()),
            Operation::Events => Outcome::Events(Self::recent()),
            operation => return self.operations.push(operation),
        };
        self.app.receive(Message::Outcome(Ok(outcome)));
    }

    /// Delivers what the screen wants, until it wants nothing new.
    fn settle(&mut self) {
        let mut delivered = None;
        self.draw();
        while delivered.replace(self.app.queries()) != Some(self.app.queries()) {
            let queries = self.app.queries();
            for job in queries.curves.jobs {
                self.app.receive(Message::Curves(job.clone(), FIXTURE.curves[&job].clone()));
            }
            for (job, _) in queries.trends {
                self.app.receive(Message::Trend(job.clone(), FIXTURE.trends[&job].clone()));
            }
            if let Some((job, worker)) = queries.frames {
                self.app.receive(Message::Frame(job, fixture::live_frame(worker)));
            }
            if let Some(mut query) = queries.log {
                let shown = query.selection.clone();
                query.selection.path =
                    FIXTURE.home.path().join(shown.path.strip_prefix(SHOWN_HOME).unwrap());
                if let (Some(mut page), _) = self.logs.read(&query) {
                    page.window.selection = shown;
                    self.app.receive(Message::Log(page.into()));
                }
            }
        }
    }

    fn draw(&self) -> Buffer {
        let mut buffer = Buffer::filled(Rect::new(0, 0, self.size.0, self.size.1), Cell::EMPTY);
        self.app.draw(buffer.area, &mut buffer);
        buffer
    }

    fn screen(&self) -> String {
        text_of(&self.draw())
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "{text:?} is not on\n{screen}");
        self
    }

    #[track_caller]
    fn hides(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "{text:?} is on\n{screen}");
        self
    }
}

/// As a terminal shows it: a wide character covers the cell after it.
fn text_of(buffer: &Buffer) -> String {
    let rows = buffer.content.chunks(buffer.area.width.into()).map(|cells| {
        let mut row = String::new();
        let mut cells = cells.iter().map(Cell::symbol);
        while let Some(symbol) = cells.next() {
            row += symbol;
            cells.by_ref().take(Span::raw(symbol).width().saturating_sub(1)).for_each(drop);
        }
        row.trim_end().to_owned()
    });
    rows.collect::<Vec<_>>().join("\n")
}
