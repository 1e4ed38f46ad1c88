//! Labelling in the terminal, with the same deck and keys as the web page.

use anyhow::Result;
use crossterm::event::KeyCode;
use ratatui::style::Stylize;
use ratatui::text::Line;
use towerctl_labeler::{Card, Deck, KEY_HORIZON, Progress};
use towerctl_tower::{Frame, Label, Labels};

use crate::page::{Keys, Page, chance, field, label_name, title};
use crate::screen::{Input, Screen};

const KEYS: Keys = &[
    ("Enter", "save"),
    ("Backspace", "go back"),
    ("s", "skip"),
    ("a", "take the guess"),
    ("q", "quit"),
];

pub fn label(screen: &mut Screen, deck: &mut Deck) -> Result<()> {
    let mut position = 0;
    while let Some(next) = label_one(screen, deck, position)? {
        position = next;
    }
    Ok(())
}

/// Returns the position to show next, or `None` to quit.
fn label_one(screen: &mut Screen, deck: &mut Deck, position: usize) -> Result<Option<usize>> {
    let card = deck.card(position)?.cloned();
    let frame = if card.is_some() { deck.frame(position)? } else { Frame::black() };
    let mut chosen = card.as_ref().and_then(|card| card.saved).unwrap_or_default();
    let progress = deck.progress();
    loop {
        let mut panel = match &card {
            Some(card) => describe(card, chosen, &progress),
            None => vec![title("Label", "done"), "No frames are left.".into()],
        };
        panel.extend(totals(&progress));
        screen.draw(&Page { frame: &frame, panel, keys: KEYS });
        match (screen.input(None), &card) {
            (Input::Quit, _) => return Ok(None),
            (Input::Press(KeyCode::Backspace), _) => return Ok(Some(position.saturating_sub(1))),
            (Input::Press(KeyCode::Enter), Some(_)) => {
                deck.save(position, chosen)?;
                return Ok(Some(position + 1));
            }
            (Input::Press(KeyCode::Char('s')), Some(_)) => return Ok(Some(position + 1)),
            (Input::Press(KeyCode::Char('a')), Some(Card { chances: Some(chances), .. })) => {
                chosen = Labels(chances.map(|chance| chance > 0.5));
            }
            (Input::Press(KeyCode::Char(key)), _) => {
                if let Some(label) =
                    Label::ALL.into_iter().find(|label| label.key() == key.to_ascii_lowercase())
                {
                    chosen[label] = !chosen[label];
                }
            }
            _ => {}
        }
    }
}

fn describe(card: &Card, chosen: Labels, progress: &Progress) -> Vec<Line<'static>> {
    let state = if card.saved.is_some() { "saved before" } else { "new frame" };
    let mut panel = vec![title("Label", state), card.name.clone().dim().into(), Line::default()];
    for (index, label) in Label::ALL.into_iter().enumerate() {
        let name = label_name(label);
        let name = if chosen[label] {
            format!("+{name:<12}").reversed()
        } else {
            format!(" {name:<12}").into()
        };
        let guess = card.chances.map_or(" ".repeat(11).into(), |chances| chance(chances[index]));
        let count = format!("{:>6}", progress.counts[index]).dim();
        panel.push(Line::from_iter([format!("{} ", label.key()).bold(), name, guess, count]));
    }
    let key_ahead = format!("key taken within {KEY_HORIZON} frames: ");
    let answer = if card.key_ahead { "yes".reversed() } else { "no".into() };
    panel.extend([Line::default(), Line::from_iter([key_ahead.dim(), answer])]);
    panel
}

fn totals(progress: &Progress) -> impl Iterator<Item = Line<'static>> {
    let pace = progress.per_minute.map_or("-".into(), |pace| format!("{pace:.0}"));
    let failure = progress.classifier_failure.as_ref();
    [
        Line::default(),
        field("labels", format!("{}, {} this sitting", progress.total, progress.this_sitting)),
        field("pace", format!("{pace} a minute")),
    ]
    .into_iter()
    .chain(failure.map(|cause| format!("Frames now come at random: {cause}").into()))
}
