//! How messages from the feeds change the console's state.

use std::sync::Arc;

use towerctl_supervisor::{Overview, Started};

use super::App;
use crate::{
    dialogs::{Dialog, Form, Sheet},
    feeds::{Message, Outcome},
    screens::{Reaction, Screen},
};

impl App {
    pub fn receive(&mut self, message: Message) {
        let world = &mut self.world;
        match message {
            Message::Overview(overview) => self.take_overview(overview),
            Message::Unreachable(cause) => {
                let since = world.lost.take().map_or(world.now.to_utc(), |(since, _)| since);
                world.lost = Some((since, cause));
            }
            Message::Checkpoints(checkpoints) => world.checkpoints = checkpoints,
            Message::Presets(presets) => world.presets = Some(presets),
            Message::Course(job, course) => {
                world.courses.insert(job, course);
                let charted = world.charted_jobs();
                world.courses.retain(|job, _| charted.contains(job));
            }
            Message::Trend(job, trend) => drop(world.trends.insert(job, trend)),
            Message::Log(page) => {
                if let Err(problem) = self.panes.logs.receive(*page) {
                    self.complain(problem);
                }
            }
            Message::Frame(job, frame) => self.panes.workers.receive(job, frame),
            Message::Digest(digest) => {
                world.digest = Some(digest).filter(|it| !it.summary().is_empty());
            }
            Message::Outcome(Ok(outcome)) => self.take_outcome(outcome),
            Message::Outcome(Err(problem)) => match &mut self.dialog {
                Some(Dialog::Form(form)) if form.is_submitted() => form.refuse(problem),
                _ => self.complain(problem),
            },
        }
    }

    fn take_overview(&mut self, overview: Arc<Overview>) {
        let first = !self.world.has_connected();
        let replaced = !first && self.world.overview.supervisor != overview.supervisor;
        let regained = self.world.lost.take().is_some() && !first;
        let before = std::mem::replace(&mut self.world.overview, overview);

        let world = &mut self.world;
        world.marked.retain(|job| world.overview.job(job).is_some());
        if let Some(job) = self.awaited.take_if(|job| world.overview.job(job).is_some()) {
            world.selected = Some(job);
        }
        if world.job().is_none() {
            // Its neighbour, when the selected job was deleted.
            let mut earlier =
                before.jobs.iter().take_while(|job| Some(&job.name) != world.selected.as_ref());
            let neighbour = world.selected.as_ref().and_then(|_| earlier.by_ref().last());
            world.selected = neighbour.map(|job| job.name.clone());
        }
        if world.job().is_none() || self.screen == Screen::Jobs {
            world.keep_selection_listed();
        }

        if !first && self.screen == Screen::Pipeline && self.dialog.is_none() {
            self.follow_pipeline(&before);
        }

        if first && self.world.overview.jobs.is_empty() && self.screen == Screen::Jobs {
            self.go(Screen::Pipeline);
        } else if replaced {
            self.complain(
                "The supervisor ended. Reconnected to a new one, which has taken over the jobs."
                    .into(),
            );
        } else if regained {
            self.tell("Reconnected to the supervisor.".into());
        }
    }

    /// Moves on from a finished job to the phase that has just begun.
    fn follow_pipeline(&mut self, before: &Overview) {
        let world = &mut self.world;
        let mut jobs = world.overview.jobs.iter();
        let begun = jobs.rfind(|job| job.phase.is_some() && before.job(&job.name).is_none());
        if let Some(begun) = begun.filter(|_| world.job().is_none_or(|job| job.state.is_finished()))
        {
            world.selected = Some(begun.name.clone());
            self.panes.get_mut(Screen::Pipeline).enter(world);
        }
    }

    fn take_outcome(&mut self, outcome: Outcome) {
        let reaction = match outcome {
            Outcome::Done(sentence) => {
                self.close_submitted_form();
                return self.tell(sentence);
            }
            Outcome::Started(started) => return self.show_started(started),
            Outcome::DataChecked(phase, checked) => {
                if let Some(Dialog::Sheet(sheet)) = &mut self.dialog {
                    sheet.take_data_check(phase, checked);
                }
                return;
            }
            Outcome::Inspected(checkpoint, tensors) => {
                Sheet::checkpoint(&checkpoint, tensors, &self.world).into()
            }
            Outcome::Compared(first, second, diff) => Sheet::diff(&first, &second, &diff).into(),
            Outcome::Events(digest) => Sheet::events(&digest, &self.world).into(),
            Outcome::ForkPrepared(checkpoint) => Reaction::open(Form::fork(&checkpoint)),
        };
        // The user has moved on if something else is open by now.
        if self.dialog.is_none() {
            self.react(reaction);
        }
    }

    fn show_started(&mut self, Started { name, warnings }: Started) {
        if self.close_submitted_form() {
            self.world.job_filter = Default::default();
            self.go(Screen::Jobs);
        }
        match &warnings[..] {
            [] => self.tell(format!("Started {name}.")),
            _ => self.complain(format!("Started {name}. {}", warnings.join(" "))),
        }
        match self.world.overview.job(&name) {
            Some(_) => self.world.selected = Some(name),
            None => self.awaited = Some(name),
        }
    }

    fn close_submitted_form(&mut self) -> bool {
        self.dialog
            .take_if(|dialog| matches!(dialog, Dialog::Form(form) if form.is_submitted()))
            .is_some()
    }
}
