//! Labelling in the terminal, with the same queue and keys as the web page.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::KeyCode;
use ratatui::style::Stylize;
use ratatui::text::Line;
use towerctl_labeler::{Card, KEY_HORIZON, LabelQueue, Progress, REACTION_TIME, SaveOutcome};
use towerctl_tower::{Frame, Label, Labels};

use crate::page::{Keys, Page, chance, field, label_name, title};
use crate::screen::{Input, PlayTerminal};

const KEYS: Keys = &[
    ("Enter", "save"),
    ("Backspace", "go back"),
    ("s", "skip"),
    ("a", "take the guess"),
    ("q", "quit"),
];
/// Longer than keyboards usually wait before a held key repeats.
const REPEAT_DELAY: Duration = Duration::from_millis(750);

pub fn label(screen: &mut PlayTerminal, queue: &mut LabelQueue) -> Result<()> {
    let mut labeller = Labeller::new(queue);
    labeller.show(0)?;
    loop {
        screen.draw(&Page::new(&labeller.frame, labeller.panel(), KEYS));
        // Keys that were typed during a slow save are waiting, and come before this deadline.
        // Each key renews it, so that the end of a run of keys is not saved as half a label.
        let deadline = labeller.too_new.then(|| Instant::now() + REACTION_TIME);
        match screen.input(deadline) {
            Input::Quit => return Ok(()),
            Input::Deadline => labeller.too_new = false,
            Input::Press(key) => labeller.press(key)?,
            _ => {}
        }
    }
}

struct Labeller<'a> {
    queue: &'a mut LabelQueue,
    position: usize,
    /// `None` after the last card.
    card: Option<Card>,
    frame: Frame,
    /// Ticks that are not saved yet, by position.
    drafts: HashMap<usize, Labels>,
    /// Why a save failed, by position. Each stays until that card is saved.
    failures: BTreeMap<usize, String>,
    /// What another labeler saved for this card, if that stopped a save.
    conflict: Option<Labels>,
    /// Whether moving on passes over the cards that are saved.
    revisiting: bool,
    /// Whether the user has not had time to see the screen.
    too_new: bool,
    ignored_key: bool,
    held_enter: HeldEnter,
}

impl<'a> Labeller<'a> {
    fn new(queue: &'a mut LabelQueue) -> Self {
        Self {
            queue,
            position: 0,
            card: None,
            frame: Frame::black(),
            drafts: HashMap::new(),
            failures: BTreeMap::new(),
            conflict: None,
            revisiting: false,
            too_new: true,
            ignored_key: false,
            held_enter: HeldEnter::default(),
        }
    }

    fn show(&mut self, position: usize) -> Result<()> {
        self.card = self.queue.card(position)?.cloned();
        self.frame = if self.card.is_some() { self.queue.frame(position)? } else { Frame::black() };
        self.position = position;
        self.conflict = None;
        self.too_new = true;
        Ok(())
    }

    fn move_on(&mut self) -> Result<()> {
        let mut next = self.position + 1;
        while self.revisiting && self.queue.card(next)?.is_some_and(|card| card.is_settled) {
            next += 1;
        }
        self.show(next)
    }

    /// What the user has been shown as saved.
    fn known(&self) -> Option<Labels> {
        self.conflict.or(self.card.as_ref().and_then(|card| card.saved))
    }

    fn ticks(&self) -> Labels {
        self.drafts.get(&self.position).copied().or(self.known()).unwrap_or_default()
    }

    fn press(&mut self, key: KeyCode) -> Result<()> {
        let is_held = self.held_enter.note(key, Instant::now());
        // Moving about changes no label, so it is allowed at once.
        let moves = matches!(key, KeyCode::Backspace | KeyCode::Char('s'));
        self.ignored_key = is_held || (self.too_new && !moves);
        if self.ignored_key {
            return Ok(());
        }
        match (key, &self.card) {
            (KeyCode::Backspace, _) => {
                self.revisiting = false;
                self.show(self.position.saturating_sub(1))?;
            }
            (KeyCode::Enter, None) => {
                if let Some(&first) = self.queue.unsaved().first() {
                    self.revisiting = true;
                    self.show(first)?;
                }
            }
            (KeyCode::Enter, Some(_)) => self.save()?,
            (KeyCode::Char('s'), Some(_)) => {
                if self.conflict.is_some() {
                    self.drafts.remove(&self.position);
                }
                self.move_on()?;
            }
            (KeyCode::Char('a'), Some(Card { chances: Some(chances), .. })) => {
                self.drafts.insert(self.position, Labels(chances.map(|chance| chance > 0.5)));
            }
            (KeyCode::Char(key), Some(_)) => self.toggle(key.to_ascii_lowercase()),
            _ => {}
        }
        Ok(())
    }

    fn toggle(&mut self, key: char) {
        if let Some(label) = Label::ALL.into_iter().find(|label| label.key() == key) {
            let mut ticks = self.ticks();
            ticks[label] = !ticks[label];
            self.drafts.insert(self.position, ticks);
        }
    }

    fn save(&mut self) -> Result<()> {
        let ticks = self.ticks();
        self.failures.remove(&self.position);
        match self.queue.save(self.position, ticks, self.known()) {
            Ok(SaveOutcome::Saved) => {
                self.drafts.remove(&self.position);
                return self.move_on();
            }
            Ok(SaveOutcome::Conflict(stored)) => self.conflict = Some(stored),
            Err(cause) => {
                let name = self.card.as_ref().map_or("", |card| &card.name);
                self.failures.insert(self.position, format!("Not saved: {name}: {cause:#}"));
            }
        }
        self.drafts.insert(self.position, ticks);
        self.too_new = true;
        Ok(())
    }

    /// Problems come first, as a small terminal cuts off the end.
    fn panel(&self) -> Vec<Line<'static>> {
        let progress = self.queue.progress();
        let skipped = self.queue.unsaved().len();
        let state = match (&self.card, progress.to_review) {
            _ if self.too_new => "wait".into(),
            (None, _) if skipped > 0 => "at the end".into(),
            (None, _) => "done".into(),
            (Some(card), _) if card.is_settled || self.conflict.is_some() => "saved before".into(),
            (Some(_), Some(count)) => format!("review {} of {count}", self.position + 1),
            (Some(_), None) => "new frame".into(),
        };
        let mut panel = vec![title("Label", state)];
        let problems = self.failures.values().cloned().chain(self.conflict.map(describe_conflict));
        panel.extend(problems.map(|text| text.red().bold().into()));
        match &self.card {
            Some(card) => panel.extend(describe(card, self.ticks(), &progress)),
            None if skipped > 0 => {
                panel.push(format!("You skipped {skipped}. Enter goes back there.").into());
            }
            None => panel.push("No frames are left.".into()),
        }
        panel.extend(totals(&progress));
        if self.ignored_key {
            panel.push("An early key was ignored.".yellow().into());
        }
        panel
    }
}

/// Most terminals report a held key as many presses, which only their timing gives away.
#[derive(Default)]
struct HeldEnter {
    /// When the last key came, if it was Enter.
    last: Option<Instant>,
}

impl HeldEnter {
    /// Returns whether `key` is an Enter that repeats the one before it.
    fn note(&mut self, key: KeyCode, now: Instant) -> bool {
        let is_enter = key == KeyCode::Enter;
        let follows_enter = self.last.is_some_and(|last| now - last < REPEAT_DELAY);
        self.last = is_enter.then_some(now);
        is_enter && follows_enter
    }
}

fn describe_conflict(stored: Labels) -> String {
    let names: Vec<_> = stored.present().map(label_name).collect();
    let stored = if names.is_empty() { "empty".into() } else { names.join(", ") };
    format!("Not saved: it was saved meanwhile as {stored}. Enter replaces that, and s keeps it.")
}

fn describe(card: &Card, chosen: Labels, progress: &Progress) -> Vec<Line<'static>> {
    let mut panel = vec![card.name.clone().dim().into(), Line::default()];
    for (index, label) in Label::ALL.into_iter().enumerate() {
        let name = label_name(label);
        let name = if chosen[label] {
            format!("+{name:<12}").reversed()
        } else {
            format!(" {name:<12}").into()
        };
        let guess = card.chances.map_or(" ".repeat(11).into(), |chances| chance(chances[index]));
        let count = format!("{:>5}", progress.counts[index]).dim();
        let dispute = if card.disputes(label) { "!".yellow().bold() } else { " ".into() };
        panel.push(Line::from_iter([label.key().bold(), " ".into(), name, guess, dispute, count]));
    }
    panel.push(Line::default());
    if Label::ALL.into_iter().any(|label| card.disputes(label)) {
        panel.push("! the classifier disputes it".yellow().into());
    }
    if let Some(key_ahead) = card.key_ahead {
        let question = format!("key taken within {KEY_HORIZON} frames: ");
        let answer = if key_ahead { "yes".reversed() } else { "no".into() };
        panel.push(Line::from_iter([question.dim(), answer]));
    }
    panel
}

fn totals(progress: &Progress) -> impl Iterator<Item = Line<'static>> {
    let pace = progress.per_minute.map_or("-".into(), |pace| format!("{pace:.0}"));
    let failure = progress.classifier_failure.as_ref();
    let Progress { total, this_sitting, corrected, .. } = progress;
    let done = match progress.to_review {
        Some(_) => field("checked", format!("{this_sitting}, {corrected} corrected")),
        None => field("labels", format!("{total}, {this_sitting} this sitting")),
    };
    [Line::default(), done, field("pace", format!("{pace} a minute"))]
        .into_iter()
        .chain(failure.map(|cause| format!("Frames now come at random: {cause}").into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_enter_counts_once() {
        let start = Instant::now();
        let mut held = HeldEnter::default();
        let mut is_held = |key, millis| held.note(key, start + Duration::from_millis(millis));
        assert!(!is_held(KeyCode::Enter, 0));
        assert!((660..3000).step_by(40).all(|millis| is_held(KeyCode::Enter, millis)));
        assert!(!is_held(KeyCode::Enter, 4000));
        assert!(!is_held(KeyCode::Char('k'), 4300));
        assert!(!is_held(KeyCode::Enter, 4400));
    }
}
