//! The console's state, and how keys change it.

mod chrome;
mod control;
mod home;
mod news;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use chrono::{DateTime, FixedOffset, TimeDelta};
use crossterm::event::{Event, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::style::Style;
use strum::VariantArray;
use towerctl_run::{Home, JobName};

use crate::{
    dialogs::{Dialog, Form, Reply, Sheet},
    feeds::{Order, Wants},
    keys::{self, Action, Scope},
    screens::{Panes, Reaction, Screen},
    theme,
    world::World,
};

/// How long good news stays on the screen. A complaint stays until the next key.
const NOTICE_TIME: TimeDelta = TimeDelta::seconds(5);

/// What the runtime is to do.
#[derive(Debug)]
pub enum Effect {
    Order(Box<Order>),
    /// Lend the terminal to `towerctl` with these arguments.
    Run(Vec<String>),
    Redraw,
    Quit,
}

struct Notice {
    text: String,
    style: Style,
    until: Option<DateTime<FixedOffset>>,
}

pub struct App {
    world: World,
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
            world: World::new(home),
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
        self.world.now = now;
        self.notice.take_if(|notice| notice.until.is_some_and(|until| until < now));
    }

    pub fn wants(&self) -> Wants {
        let mut wants = Wants::default();
        for &pane in self.visible.borrow().iter() {
            self.panes.get(pane).want(&self.world, &mut wants);
        }
        if self.screen != Screen::Workers || self.dialog.is_some() {
            wants.frames = None;
        }
        wants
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
                Some(Action::Enter) if self.focus != self.screen => {
                    self.go(self.focus);
                    Reaction::None
                }
                Some(action) => (self.panes.get_mut(self.focus).act(action, &mut self.world))
                    .unwrap_or_else(|| self.act_anywhere(action)),
                None => Reaction::None,
            },
        }
    }

    fn follow(&mut self, reply: Reply) -> Reaction {
        let reaction = match reply {
            Reply::Stay => return Reaction::None,
            Reply::Submit(order) => return Reaction::Order(order),
            Reply::Typed { purpose, text, finished } => {
                let pane = self.panes.get_mut(self.focus);
                match (pane.accept(purpose, &text, &mut self.world), &mut self.dialog) {
                    _ if !finished => return Reaction::None,
                    (Err(problem), Some(Dialog::Prompt(prompt))) => {
                        prompt.problem = Some(problem);
                        return Reaction::None;
                    }
                    _ => Reaction::None,
                }
            }
            Reply::Close => Reaction::None,
            Reply::Order(order) => Reaction::Order(order),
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
                self.world
                    .select(|index, count| (index + if forward { 1 } else { count - 1 }) % count);
                self.panes.get_mut(self.focus).enter(&mut self.world);
            }
            Action::New => return Reaction::open(Form::new_job(&self.world)),
            Action::Help => return Sheet::help(self.focus).into(),
            Action::Machine => return Sheet::machine().into(),
            Action::Events => {
                self.world.digest = None;
                return Order::Events.into();
            }
            Action::Redraw => return Reaction::Effect(Effect::Redraw),
            Action::Quit => return Reaction::Effect(Effect::Quit),
            _ => return control::act(action, &mut self.world),
        }
        Reaction::None
    }

    fn react(&mut self, reaction: Reaction) -> Option<Effect> {
        match reaction {
            Reaction::None => {}
            Reaction::Order(order) => return Some(Effect::Order(order)),
            Reaction::Effect(effect) => return Some(effect),
            Reaction::Open(dialog, order) => {
                self.dialog = Some(*dialog);
                return order.map(Effect::Order);
            }
            Reaction::Complain(text) => self.complain(text),
        }
        None
    }

    fn go(&mut self, screen: Screen) {
        (self.screen, self.focus) = (screen, screen);
        self.panes.get_mut(screen).enter(&mut self.world);
    }

    fn focus_next(&mut self) -> Reaction {
        let visible = self.visible.borrow();
        let after = Screen::VARIANTS.iter().skip_while(|&&pane| pane != self.focus).skip(1);
        self.focus = after.copied().find(|pane| visible.contains(pane)).unwrap_or(Screen::Jobs);
        Reaction::None
    }

    fn tell(&mut self, text: String) {
        self.notice =
            Some(Notice { text, style: theme::GOOD, until: Some(self.world.now + NOTICE_TIME) });
    }

    fn complain(&mut self, text: String) {
        self.notice = Some(Notice { text, style: theme::BAD, until: None });
    }
}
