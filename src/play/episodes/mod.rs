//! Replaying a job's episodes as they were played, beside the policy's outputs and a floor plan.

mod playback;
mod policy_track;
mod route;

use std::time::Instant;

use anyhow::Result;
use crossterm::event::KeyCode;
use ratatui::{style::Stylize, text::Line};
use towerctl_run::Episode;
use towerctl_tower::{Action, Frame};

pub(crate) use self::route::Route;
pub use self::{playback::Playback, policy_track::PolicyTrack};
use crate::{
    page::{Keys, Page, action_line, field, title},
    screen::{Input, PlayTerminal},
    seeking::{Playhead, neighbour},
};

/// As many as leave room for the plan in 24 rows.
const LIKELIEST_ACTIONS: usize = 3;
#[rustfmt::skip]
const KEYS: Keys = &[
    ("Space", "play"), ("←→", "step"), ("↑↓", "50"), ("f", "floor"), ("e", "ending"), ("G", "end"),
    ("a", "all"), ("[]", "others"), ("q", "quit"),
];

/// The episodes that can be stepped through.
pub trait EpisodeList {
    fn job(&self) -> &str;

    fn count(&self) -> usize;

    fn load(&self, index: usize) -> Result<Playback>;

    /// Makes `track` that of the policy that played `episode`, or says why there is none.
    fn find_policy(&mut self, episode: &Episode, track: &mut Option<PolicyTrack>) -> Result<()>;
}

struct Viewer<List> {
    list: List,
    index: usize,
    playback: Playback,
    playhead: Playhead,
    track: Option<PolicyTrack>,
    /// What the user should know about this episode's replay.
    notes: Vec<String>,
    shows_all_actions: bool,
}

/// Shows the episode at `index`, and the others on request.
pub fn replay_episodes(
    screen: &mut PlayTerminal,
    list: impl EpisodeList,
    index: usize,
) -> Result<()> {
    let mut viewer = Viewer {
        playback: list.load(index)?,
        list,
        index,
        playhead: Playhead::new(0, 1),
        track: None,
        notes: Vec::new(),
        shows_all_actions: false,
    };
    viewer.prepare();
    loop {
        viewer.draw(screen);
        let input = match viewer.wait_for_policy(screen) {
            Wait::Unneeded => screen.input(viewer.playhead.due()),
            Wait::Over => continue,
            Wait::Interrupted(input) => input,
        };
        match input {
            Input::Quit => return Ok(()),
            Input::Deadline => viewer.playhead.tick(),
            Input::Press(KeyCode::Char(key @ ('[' | ']'))) => {
                viewer.index = neighbour(viewer.index, viewer.list.count(), key);
                viewer.playback = viewer.list.load(viewer.index)?;
                viewer.prepare();
            }
            Input::Press(KeyCode::Char('a')) => viewer.shows_all_actions ^= true,
            Input::Press(key) => viewer.playhead.press(key, viewer.playback.floor_starts()),
            _ => {}
        }
    }
}

enum Wait {
    Unneeded,
    Over,
    Interrupted(Input),
}

impl<List: EpisodeList> Viewer<List> {
    fn prepare(&mut self) {
        let Self { list, playback, track, notes, .. } = self;
        self.playhead.load(playback.first_step().min(playback.last_step()), playback.last_step());
        notes.clear();
        if !playback.has_frames() {
            *track = None;
            return notes.push("Its frames are no longer kept.".to_owned());
        }
        if !playback.is_faithful() {
            notes.push("These frames differ from those that were played.".to_owned());
        }
        if let Err(cause) = list.find_policy(&playback.episode, track) {
            *track = None;
            notes.push(format!("No probabilities: {cause:#}."));
        }
        track.iter_mut().for_each(PolicyTrack::forget);
    }

    /// After a leap the policy must see the steps before, which can take a second.
    fn wait_for_policy(&mut self, screen: &mut PlayTerminal) -> Wait {
        let step = self.playhead.step;
        let mut wait = Wait::Unneeded;
        while let Some(track) = self.track.as_mut().filter(|it| it.owes(&self.playback, step)) {
            if let Err(cause) = track.advance(&self.playback, step) {
                self.notes.push(format!("No probabilities: {cause:#}."));
                self.track = None;
            }
            match screen.input(Some(Instant::now())) {
                Input::Deadline => wait = Wait::Over,
                input => return Wait::Interrupted(input),
            }
        }
        wait
    }

    fn draw(&mut self, screen: &mut PlayTerminal) {
        let step = self.playhead.step;
        // While it plays, one frame is all that the policy lacks, and the panel should not flicker.
        if let Some(track) = self.track.as_mut().filter(|it| it.owes(&self.playback, step)) {
            // A failure comes again in the wait that follows.
            track.advance(&self.playback, step).ok();
        }
        let playback = &self.playback;
        let Episode { seed, floor, end, .. } = &playback.episode;
        let mut panel = vec![
            title("Replay", self.playhead.describe()),
            field(
                "job",
                format!("{} ({} of {})", self.list.job(), self.index + 1, self.list.count()),
            ),
            field("seed", format!("{seed:<6} {} on {floor}", end.replace('_', " "))),
            field("step", format!("{step} of {}", playback.last_step())),
        ];
        let notes = self.notes.iter().map(|note| Line::from(note.clone().yellow()));
        if !playback.has_frames() {
            panel.extend(notes);
            return screen.draw(&Page::new(&Frame::black(), panel, KEYS));
        }
        let reward = playback.reward_until(step);
        panel
            .push(field("floor", format!("{:<6} reward {reward:.1}", playback.moment(step).floor)));
        panel.extend(self.policy_lines());
        panel.extend(notes);
        let route = Route::at(playback, step);
        screen.draw(&Page { route, ..Page::new(&playback.frame(step), panel, KEYS) });
    }

    fn policy_lines(&self) -> Vec<Line<'static>> {
        let step = self.playhead.step;
        let chosen = self.playback.action(step);
        let chosen_line =
            field("action", chosen.map_or("none".into(), |action| action.to_string()));
        let Some(track) = &self.track else { return vec![chosen_line] };
        let mut lines = vec![field("policy", track.name_on(self.playback.moment(step).floor))];
        let count = if self.shows_all_actions { Action::POLICY_COUNT } else { LIKELIEST_ACTIONS };
        match track.reply(step) {
            None => lines.push(chosen_line),
            Some(reply) => {
                let mut actions = Vec::from_iter(
                    (0..Action::POLICY_COUNT).map(Action::from_policy).zip(reply.actions),
                );
                if !self.shows_all_actions {
                    actions.sort_by(|left, right| right.1.total_cmp(&left.1));
                    // The chosen one is shown however unlikely it was.
                    let rank = actions.iter().position(|&(action, _)| Some(action) == chosen);
                    actions.swap(rank.unwrap_or(0).min(count - 1), rank.unwrap_or(0));
                }
                let line = |&(action, chance): &(Action, f32)| {
                    action_line(action, chance, Some(action) == chosen)
                };
                lines.extend(actions[..count].iter().map(line));
                lines.push(field("value", format!("{:.2}", reply.value)));
            }
        }
        // So that the plan stays where it is.
        lines.resize(count + 2, Line::default());
        lines
    }
}
