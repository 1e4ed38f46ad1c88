//! What a line without numbers says about the lines below it that have no step of their own.

use std::collections::HashSet;

use super::{
    line::{Field, Line},
    names::Names,
};
use crate::vocabulary::is_held_out;

#[derive(Default)]
pub struct Heading {
    /// As in `Evaluation results:`. It holds until a name comes again or a step is printed.
    split: Option<String>,
    /// For the indented lines below it.
    label: String,
    /// The fields since then, with their labels.
    seen: HashSet<(String, String)>,
}

impl Heading {
    /// Takes a line that has a step or no numbers.
    pub fn set(&mut self, line: &Line, is_indented: bool) {
        let is_training = line.label.to_lowercase().contains("train");
        if !line.fields.is_empty() || line.starts_with_count || line.split.is_some() || is_training
        {
            self.split = line.split.clone().filter(|_| line.fields.is_empty());
            self.seen.clear();
        }
        if !is_indented && (!line.label.is_empty() || !line.counts.is_empty()) {
            self.label = if line.counts.is_empty() { line.label.clone() } else { String::new() };
        }
    }

    /// Puts the fields of any other line under the heading.
    pub fn apply(&mut self, line: &mut Line, is_indented: bool, names: &Names) {
        let is_first = self.seen.is_empty();
        for field in line.fields.iter_mut().filter(|field| is_indented && field.label.is_empty()) {
            field.label.clone_from(&self.label);
        }
        if self.split.is_none() {
            return;
        }
        let key = |field: &Field| (field.label.clone(), field.name.clone());
        if line.fields.iter().any(|field| !self.seen.insert(key(field))) {
            self.split = None;
        }
        let Some(split) = &self.split else { return };
        for field in &mut line.fields {
            // Training may go on without a word.
            let is_training = !is_first && !is_indented && names.is_unplaced_curve(&field.name);
            if !is_training
                && !is_held_out(&field.name)
                && !field.name.to_lowercase().contains("train")
            {
                field.name = format!("{split} {}", field.name);
            }
        }
    }
}
