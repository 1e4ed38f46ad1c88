//! The block of `name: value` lines in which Ray Tune and RLlib print each iteration.

use super::{line::Line, value::value};

/// Deeper sections give no name that is short enough.
const MAX_DEPTH: usize = 16;

/// Its step comes last, so nothing is placed until the block ends.
#[derive(Default)]
pub struct Report {
    /// The curves of any other trial get its name.
    first_trial: Option<String>,
    /// Those around the next row, each with its indent and its part of a name.
    sections: Vec<(usize, String)>,
    line: Option<Line>,
}

impl Report {
    /// Whether `text` opens a block.
    pub fn open(&mut self, text: &str) -> bool {
        let trial = text.strip_prefix("Result for ").and_then(|rest| rest.strip_suffix(':'));
        let Some(trial) = trial.filter(|trial| !trial.contains(' ')) else { return false };
        let is_first = self.first_trial.get_or_insert_with(|| trial.to_owned()) == trial;
        self.sections = vec![(0, if is_first { String::new() } else { format!("{trial}/") })];
        self.line = Some(Line::default());
        true
    }

    /// Whether `text` belongs to an open block.
    pub fn add_row(&mut self, text: &str) -> bool {
        let row = text.trim_start();
        let indent = text.len() - row.len();
        let Some(line) = self.line.as_mut().filter(|_| indent > 0) else { return false };
        self.sections.retain(|&(outer, _)| outer < indent);
        let Some((name, cell)) = row.split_once(':') else { return true };
        if cell.is_empty() && self.sections.len() < MAX_DEPTH {
            self.sections.push((indent, format!("{name}/")));
        } else if let Some((found, "")) = value(cell.trim_start()) {
            let path: String = self.sections.iter().map(|(_, part)| part.as_str()).collect();
            line.add(&(path + name), found);
        }
        true
    }

    pub fn take(&mut self) -> Option<Line> {
        self.line.take()
    }
}
