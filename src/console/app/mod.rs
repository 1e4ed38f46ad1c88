//! The console's state, and how keys change it.

mod chrome;
mod control;
mod home;
mod messages;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use chrono::{DateTime, FixedOffset, TimeDelta};
use crossterm::event::{Event, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::style::Style;
use strum::VariantArray;
use towerctl_run::{Home, JobName};
use towerctl_supervisor::JobView;

use crate::{
    dialogs::{Dialog, Form, Pager, Reply},
    feeds::{Operation, Queries},
    keys::{self, Action, Scope, Screen},
    screens::{Effect, Panes, Reaction},
    store::Store,
    theme,
};

/// How long a notice stays on the screen. An error stays until the next key.
const NOTICE_TIME: TimeDelta = TimeDelta::seconds(5);

struct Notice {
    text: String,
    style: Style,
    until: Option<DateTime<FixedOffset>>,
}

pub struct App {
    store: Store,
    panes: Panes,
    screen: Screen,
    /// The pane that gets the keys. Only the Jobs screen has others than its own.
    focus: Screen,
    /// The panes that the last draw had room for.
    visible: RefCell<Vec<Screen>>,
    dialog: Option<Dialog>,
    notice: Option<Notice>,
    /// A job that was just started, to select once the supervisor lists it.
    awaited: Option<JobName>,
}

impl App {
    pub fn new(home: Home) -> Self {
        Self {
            store: Store::new(home),
            panes: Panes::default(),
            screen: Screen::Jobs,
            focus: Screen::Jobs,
            visible: RefCell::default(),
            dialog: None,
            notice: None,
            awaited: None,
        }
    }

    pub fn set_time(&mut self, now: DateTime<FixedOffset>) {
        self.store.now = now;
        self.notice.take_if(|notice| notice.until.is_some_and(|until| until < now));
    }

    pub fn queries(&self) -> Queries {
        let mut queries = Queries::default();
        for &pane in self.visible.borrow().iter() {
            self.panes.get(pane).add_queries(&self.store, &mut queries);
        }
        if self.screen != Screen::Workers || self.dialog.is_some() {
            queries.frames = None;
        }
        queries
    }

    pub fn handle(&mut self, event: &Event) -> Option<Effect> {
        let reaction = match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.notice = None;
                self.press(*key)
            }
            Event::Paste(text) => {
                let reply = self.dialog.as_mut()?.paste(text);
                self.follow(reply)
            }
            _ => return None,
        };
        self.react(reaction)
    }

    fn press(&mut self, key: KeyEvent) -> Reaction {
        let general = keys::action_for(key, &[Scope::Everywhere]);
        match &mut self.dialog {
            // Control keys are never text, so these two work while typing too.
            Some(_)
                if key.modifiers.contains(KeyModifiers::CONTROL)
                    && matches!(general, Some(Action::Quit | Action::Redraw)) =>
            {
                general.map_or(Reaction::None, |action| self.act_anywhere(action))
            }
            Some(dialog) => {
                let reply = dialog.press(key, general);
                self.follow(reply)
            }
            None => match keys::action_for(key, &keys::scopes(self.focus)) {
                Some(Action::NextPane) if self.screen == Screen::Jobs => self.focus_next(),
                Some(Action::Enter) if self.focus != self.screen && !self.is_on_episode() => {
                    self.go(self.focus);
                    Reaction::None
                }
                Some(action) => (self.panes.get_mut(self.focus).act(action, &mut self.store))
                    .unwrap_or_else(|| self.act_anywhere(action)),
                None => Reaction::None,
            },
        }
    }

    fn is_on_episode(&self) -> bool {
        self.focus == Screen::Logs && self.panes.logs.episode(&self.store).is_some()
    }

    fn follow(&mut self, reply: Reply) -> Reaction {
        let reaction = match reply {
            Reply::Stay => return Reaction::None,
            Reply::Submit(operation) => return Reaction::Operation(operation),
            Reply::Typed { purpose, text, finished } => {
                let pane = self.panes.get_mut(self.focus);
                match (pane.accept(purpose, &text, &mut self.store), &mut self.dialog) {
                    _ if !finished => return Reaction::None,
                    (Err(problem), Some(Dialog::Prompt(prompt))) => {
                        prompt.problem = Some(problem);
                        return Reaction::None;
                    }
                    _ => Reaction::None,
                }
            }
            Reply::Close => Reaction::None,
            Reply::Operation(operation) => Reaction::Operation(operation),
            Reply::Leave(action) => self.act_anywhere(action),
        };
        self.dialog = None;
        reaction
    }

    /// The keys that no pane claimed.
    fn act_anywhere(&mut self, action: Action) -> Reaction {
        match action {
            Action::Go(screen) => self.go(screen),
            Action::Back => self.go(Screen::Jobs),
            Action::NextJob | Action::PreviousJob => {
                let forward = action == Action::NextJob;
                self.store
                    .select(|index, count| (index + if forward { 1 } else { count - 1 }) % count);
                self.panes.get_mut(self.focus).enter(&mut self.store);
            }
            Action::New => return Reaction::open(Form::new_job(&self.store)),
            Action::Help => return Pager::help(self.focus).into(),
            Action::Machine => return Pager::machine().into(),
            Action::Events => {
                self.store.recent = None;
                return Operation::Events.into();
            }
            Action::Redraw => return Reaction::Effect(Effect::Redraw),
            Action::Quit => return Reaction::Effect(Effect::Quit),
            Action::Mark => self.store.toggle_marks(Vec::from_iter(self.store.selected.clone())),
            _ => return control::act(action, &self.targets(), &self.store),
        }
        Reaction::None
    }

    /// The jobs that job control acts on. Only the table shows groups and marks.
    fn targets(&self) -> Vec<&JobView> {
        match self.focus {
            Screen::Jobs => self.store.targets(),
            _ => Vec::from_iter(self.store.job()),
        }
    }

    fn react(&mut self, reaction: Reaction) -> Option<Effect> {
        match reaction {
            Reaction::None => {}
            Reaction::Operation(operation) => return Some(Effect::Operation(operation)),
            Reaction::Effect(effect) => return Some(effect),
            Reaction::Open(dialog, operation) => {
                self.dialog = Some(*dialog);
                return operation.map(Effect::Operation);
            }
            Reaction::Error(text) => self.show_error(text),
            Reaction::Failures { floor, causes } => {
                self.go(Screen::Logs);
                self.panes.logs.show_failures(floor, causes, &self.store);
            }
        }
        None
    }

    fn go(&mut self, screen: Screen) {
        self.screen = screen;
        self.focus = screen;
        self.panes.get_mut(screen).enter(&mut self.store);
    }

    fn focus_next(&mut self) -> Reaction {
        let visible = self.visible.borrow();
        let after = Screen::VARIANTS.iter().skip_while(|&&pane| pane != self.focus).skip(1);
        self.focus = after.copied().find(|pane| visible.contains(pane)).unwrap_or(Screen::Jobs);
        Reaction::None
    }

    fn show_notice(&mut self, text: String) {
        self.notice =
            Some(Notice { text, style: theme::GOOD, until: Some(self.store.now + NOTICE_TIME) });
    }

    fn show_error(&mut self, text: String) {
        self.notice = Some(Notice { text, style: theme::BAD, until: None });
    }
}
