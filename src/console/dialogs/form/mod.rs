//! The form that starts, forks, evaluates, adjusts or extends a job. Its rows and their help come
//! from the settings themselves, so a new job kind needs nothing here.

mod purpose;
mod rows;
mod view;

use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Line;
use towerctl_kinds::Kind;

use self::{
    purpose::{Purpose, kinds},
    rows::{COMMAND, FormRow, PRESET, SEARCH, is_choice},
};
use super::{
    Reply,
    field::{Field, FieldKind},
    shell::check_line_breaks,
};
use crate::{keys::Motion, widgets::Scroll};

/// The rows that a shell reads.
const SHELL_ROWS: [&str; 2] = [COMMAND, "guard.command"];

#[derive(Clone)]
struct Problem {
    key: Option<String>,
    text: String,
}

pub struct Form {
    title: String,
    /// What there is to know before Enter. It stands above the rows.
    notes: Vec<Line<'static>>,
    purpose: Purpose,
    kind: Kind,
    /// The common ones first.
    rows: Vec<FormRow>,
    /// Whether the others are shown too, as they are once the cursor has reached the search.
    is_unfolded: bool,
    /// By key, so that what was typed survives a change of kind or preset.
    typed: BTreeMap<&'static str, Field>,
    selected: &'static str,
    scroll: Scroll,
    problem: Option<Problem>,
    submitted: bool,
}

impl Form {
    fn new(title: String, purpose: Purpose, kind: Kind) -> Self {
        let mut form = Self {
            title,
            notes: Vec::new(),
            purpose,
            kind,
            rows: Vec::new(),
            is_unfolded: false,
            typed: BTreeMap::new(),
            selected: "",
            scroll: Scroll::default(),
            problem: None,
            submitted: false,
        };
        form.rows = form.all_rows();
        form.selected = form.rows[0].key;
        form
    }

    /// Whether it waits for the supervisor's answer.
    pub fn is_submitted(&self) -> bool {
        self.submitted
    }

    pub fn refuse(&mut self, text: String) {
        self.submitted = false;
        self.problem = Some(Problem { key: None, text });
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Reply {
        let row = self.selected;
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Esc => return Reply::Close,
            _ if self.submitted => {}
            KeyCode::Enter if row == SEARCH && !self.text(SEARCH).is_empty() => {
                self.select(self.best_match().unwrap_or(SEARCH));
            }
            KeyCode::Enter => return self.submit(),
            KeyCode::Char('f') if is_control && self.can_search() => self.begin_search(),
            KeyCode::Up | KeyCode::BackTab => self.go(Motion::Up),
            KeyCode::Down | KeyCode::Tab => self.go(Motion::Down),
            KeyCode::PageUp => self.go(Motion::PageUp),
            KeyCode::PageDown => self.go(Motion::PageDown),
            code if is_choice(row) => match code {
                KeyCode::Char('k') => self.go(Motion::Up),
                KeyCode::Char('j') => self.go(Motion::Down),
                KeyCode::Char('/') => self.begin_search(),
                KeyCode::Left | KeyCode::Char('h') => self.choose(row, -1),
                KeyCode::Right | KeyCode::Char('l' | ' ') => self.choose(row, 1),
                _ => {}
            },
            _ => self.edit(|field| field.press(key)),
        }
        Reply::Stay
    }

    pub(super) fn paste(&mut self, text: &str) {
        if self.submitted {
            return;
        }
        if is_choice(self.selected) {
            let text = "Nothing was pasted: this row is a choice. Move to one that takes text.";
            self.problem = Some(Problem { key: None, text: text.into() });
        } else {
            self.edit(|field| field.paste(text));
        }
    }

    fn text(&self, key: &str) -> &str {
        self.typed.get(key).map_or("", Field::text)
    }

    fn go(&mut self, motion: Motion) {
        let shown = self.shown_rows();
        let index = shown.iter().position(|row| row.key == self.selected).unwrap_or(0);
        self.select(shown[motion.within(index, shown.len(), self.scroll.page())].key);
    }

    fn select(&mut self, key: &'static str) {
        self.selected = key;
        self.is_unfolded |= self.rows.iter().any(|row| row.key == key && !row.is_common);
    }

    fn begin_search(&mut self) {
        self.typed.remove(SEARCH);
        self.select(SEARCH);
    }

    fn edit(&mut self, change: impl FnOnce(&mut Field)) {
        let key = self.selected;
        let content = if SHELL_ROWS.contains(&key) { FieldKind::Command } else { FieldKind::Line };
        change(self.typed.entry(key).or_insert_with(|| Field::new(content, "")));
        if Some(key) == self.kind.subject_key() {
            self.rows = self.all_rows();
        }
        // A row that is merely still empty is not worth an error yet.
        let is_typed = |problem: &Problem| problem.key.as_deref() != Some(COMMAND);
        self.problem =
            self.check_pastes().err().or_else(|| self.operation().err().filter(is_typed));
    }

    /// Finds a paste that was refused, or whose line breaks are in doubt.
    fn check_pastes(&self) -> Result<(), Problem> {
        for FormRow { key, .. } in &self.rows {
            let fault = |text| Problem { key: Some((*key).to_owned()), text };
            if let Some(refusal) = self.typed.get(key).and_then(Field::refusal) {
                return Err(fault(refusal.to_owned()));
            }
            if SHELL_ROWS.contains(key) {
                check_line_breaks(self.text(key)).map_err(fault)?;
            }
        }
        Ok(())
    }

    fn choose(&mut self, row: &str, by: isize) {
        let Purpose::New { presets, preset } = &mut self.purpose else { return };
        let cycle = |index: usize, count: usize| (index + count).saturating_add_signed(by) % count;
        if row == PRESET {
            *preset = cycle(*preset, presets.all.len());
        } else {
            let kinds: Vec<_> = kinds().collect();
            self.kind = kinds
                [cycle(kinds.iter().position(|&kind| kind == self.kind).unwrap_or(0), kinds.len())];
        }
        self.rows = self.all_rows();
        self.problem = None;
    }

    fn submit(&mut self) -> Reply {
        match self.check_pastes().and_then(|()| self.operation()) {
            Ok(None) => Reply::Close,
            Ok(Some(operation)) => {
                self.submitted = true;
                self.problem = None;
                Reply::Submit(operation.into())
            }
            Err(problem) => {
                let at_fault = self.rows.iter().find(|row| Some(row.key) == problem.key.as_deref());
                self.select(at_fault.map_or(self.selected, |row| row.key));
                self.problem = Some(problem);
                Reply::Stay
            }
        }
    }
}
