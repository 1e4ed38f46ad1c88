//! How messages from the feeds change the console's state.

use std::sync::Arc;

use towerctl_supervisor::{Overview, Started};

use super::App;
use crate::{
    dialogs::{Dialog, Form, Pager},
    feeds::{Message, Outcome},
    keys::Screen,
    screens::Reaction,
};

impl App {
    pub fn receive(&mut self, message: Message) {
        let store = &mut self.store;
        match message {
            Message::Overview(overview) => self.receive_overview(overview),
            Message::Unreachable(cause) => {
                let since = store.lost.take().map_or(store.now.to_utc(), |(since, _)| since);
                store.lost = Some((since, cause));
            }
            Message::Checkpoints(checkpoints) => store.checkpoints = checkpoints,
            Message::Presets(presets) => store.presets = Some(presets),
            Message::Curves(job, curves) => {
                store.curves.insert(job, curves);
                let charted = store.charted_jobs();
                store.curves.retain(|job, _| charted.contains(job));
            }
            Message::Trend(job, trend) => drop(store.trends.insert(job, trend)),
            Message::Log(page) => {
                if let Err(problem) = self.panes.logs.receive(*page) {
                    self.show_error(problem);
                }
            }
            Message::Frame(job, frame) => self.panes.workers.receive(job, frame),
            Message::RecentEvents(recent) => {
                store.recent = Some(recent).filter(|it| !it.summary().is_empty());
            }
            Message::Outcome(Ok(outcome)) => self.receive_outcome(outcome),
            Message::Outcome(Err(problem)) => match &mut self.dialog {
                Some(Dialog::Form(form)) if form.is_submitted() => form.refuse(problem),
                _ => self.show_error(problem),
            },
        }
    }

    fn receive_overview(&mut self, overview: Arc<Overview>) {
        let first = !self.store.has_connected();
        let replaced = !first && self.store.overview.supervisor != overview.supervisor;
        let regained = self.store.lost.take().is_some() && !first;
        let before = std::mem::replace(&mut self.store.overview, overview);

        let store = &mut self.store;
        store.marked.retain(|job| store.overview.job(job).is_some());
        if let Some(job) = self.awaited.take_if(|job| store.overview.job(job).is_some()) {
            store.selected = Some(job);
        }
        if store.job().is_none() {
            // Its neighbour, when the selected job was deleted.
            let mut earlier =
                before.jobs.iter().take_while(|job| Some(&job.name) != store.selected.as_ref());
            let neighbour = store.selected.as_ref().and_then(|_| earlier.by_ref().last());
            store.selected = neighbour.map(|job| job.name.clone());
        }
        if store.job().is_none() || self.screen == Screen::Jobs {
            store.keep_selection_listed();
        }

        if !first && self.screen == Screen::Pipeline && self.dialog.is_none() {
            self.follow_pipeline(&before);
        }

        if first && self.store.overview.jobs.is_empty() && self.screen == Screen::Jobs {
            self.go(Screen::Pipeline);
        } else if replaced {
            self.show_error(
                "The supervisor ended. Reconnected to a new one, which has taken over the jobs."
                    .into(),
            );
        } else if regained {
            self.show_notice("Reconnected to the supervisor.".into());
        }
    }

    /// Moves on from a finished job to the phase that has just begun.
    fn follow_pipeline(&mut self, before: &Overview) {
        let store = &mut self.store;
        let mut jobs = store.overview.jobs.iter();
        let begun = jobs.rfind(|job| job.phase.is_some() && before.job(&job.name).is_none());
        if let Some(begun) = begun.filter(|_| store.job().is_none_or(|job| job.state.is_finished()))
        {
            store.selected = Some(begun.name.clone());
            self.panes.get_mut(Screen::Pipeline).enter(store);
        }
    }

    fn receive_outcome(&mut self, outcome: Outcome) {
        let reaction = match outcome {
            Outcome::Done(sentence) => {
                self.close_submitted_form();
                return self.show_notice(sentence);
            }
            Outcome::Started(started) => return self.show_started(started),
            Outcome::DataChecked(phase, checked) => {
                if let Some(Dialog::Form(form)) = &mut self.dialog {
                    form.show_data_check(&phase, checked);
                }
                return;
            }
            Outcome::Inspected(checkpoint, tensors) => {
                Pager::checkpoint(&checkpoint, tensors, &self.store).into()
            }
            Outcome::Compared(first, second, diff) => Pager::diff(&first, &second, &diff).into(),
            Outcome::Events(recent) => Pager::events(&recent, &self.store).into(),
            Outcome::ForkPrepared(checkpoint) => Reaction::open(Form::fork(&checkpoint)),
        };
        // The user has moved on if something else is open by now.
        if self.dialog.is_none() {
            self.react(reaction);
        }
    }

    fn show_started(&mut self, Started { name, warnings }: Started) {
        if self.close_submitted_form() {
            self.store.job_filter = Default::default();
            self.go(Screen::Jobs);
        }
        match &warnings[..] {
            [] => self.show_notice(format!("Started {name}.")),
            _ => self.show_error(format!("Started {name}. {}", warnings.join(" "))),
        }
        match self.store.overview.job(&name) {
            Some(_) => self.store.selected = Some(name),
            None => self.awaited = Some(name),
        }
    }

    fn close_submitted_form(&mut self) -> bool {
        self.dialog
            .take_if(|dialog| matches!(dialog, Dialog::Form(form) if form.is_submitted()))
            .is_some()
    }
}
