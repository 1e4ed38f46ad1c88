//! Curves from what a program prints. docs/curves.md has the grammar.

mod heading;
mod line;
mod names;
mod report;
mod shapes;
mod steps;
#[cfg(test)]
mod tests;
mod value;
mod wrapped;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
pub use shapes::Pattern;
use towerctl_run::Source;

use self::{
    heading::Heading,
    line::{Field, Line},
    names::{Names, Trust},
    report::Report,
    shapes::Table,
    steps::{Place, Steps},
};
use super::MetricWriter;
use crate::{MAX_CURVES, vocabulary::is_result};

/// Longer lines are not searched for metrics.
const MAX_LINE_BYTES: usize = 64 << 10;
/// How many of the names that were passed over are listed.
const LISTED_NAMES: usize = 8;

/// It can be stored, to go on in a later launch.
#[derive(Default, Serialize, Deserialize)]
pub struct Printed {
    steps: Steps,
    names: Names,
    /// Its lines go on with curves that release 0.1.0 stored, which name no source.
    pub is_unmarked: bool,
    #[serde(skip)]
    pub pattern: Option<Pattern>,
    /// Of the next line that gives a point, in seconds since 1970.
    #[serde(skip)]
    pub time: Option<f64>,
    /// While set, only the last finite point of each curve is kept, until [`Self::catch_up`].
    #[serde(skip)]
    pub is_thinning: bool,
    #[serde(skip)]
    screen: Screen,
}

/// What has been printed and is not yet dealt with.
#[derive(Default)]
struct Screen {
    bytes: Vec<u8>,
    /// The last byte was a carriage return, so the next one says whether the line is redrawn.
    has_returned: bool,
    /// The line is drawn over another.
    is_redraw: bool,
    has_text: bool,
    /// Of the terminal that the text was copied from, if that has wrapped its lines.
    width: Option<usize>,
    heading: Heading,
    table: Table,
    report: Report,
    /// The last drawing of a line, which another at the same step would replace.
    drawing: Option<(Line, Place, Shape)>,
    /// The last step and value of each name on a line that is redrawn.
    drawn: HashMap<String, (Place, u64)>,
    /// The last line with numbers looked like settings.
    is_in_settings: bool,
    /// Keras has given this epoch's results, so a further bar is of `evaluate` or `predict`.
    keras_place: Option<Place>,
    thinned: HashMap<usize, (u64, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Plain,
    /// Nothing but `name=value`.
    Pairs,
    Indented,
    Redrawn,
    /// It goes on showing a value until there is a new one.
    Bar,
    /// The user's pattern has matched it.
    Matched,
}

impl Screen {
    /// Whether the line fills its last row, and so goes on in the next.
    fn is_at_edge(&self) -> bool {
        let characters = || String::from_utf8_lossy(&self.bytes).chars().count();
        self.width.is_some_and(|width| {
            (1..MAX_LINE_BYTES).contains(&self.bytes.len()) && characters().is_multiple_of(width)
        })
    }
}

impl Printed {
    /// What follows is from a new launch of the program.
    pub fn restart(&mut self, writer: &mut MetricWriter) {
        self.finish(writer);
        if self.screen.has_text {
            writer.restart();
        }
        self.screen = Screen::default();
        self.steps.restart();
        self.names.restart();
    }

    /// Shows it the start of a file that is about to be read.
    pub fn preview(&mut self, head: &[u8]) {
        self.screen.width = wrapped::width_of(&String::from_utf8_lossy(head));
    }

    /// The steps of earlier launches that are part of the present ones only for the curves' sake.
    pub fn carried_steps(&self) -> u64 {
        self.names.carried
    }

    /// A sentence on the names that were taken for settings, if there are any.
    pub fn passed_over(&self) -> Option<String> {
        let names: Vec<_> = self.names.passed_over().map(String::as_str).collect();
        let listed = names[..names.len().min(LISTED_NAMES)].join(", ");
        let more = if names.len() > LISTED_NAMES { " and more" } else { "" };
        (!names.is_empty()).then(|| {
            format!(
                "passed over as settings, since they have no step: {listed}{more}. \
                 `--set pattern=REGEX` reads such lines"
            )
        })
    }

    pub fn read(&mut self, mut bytes: &[u8], writer: &mut MetricWriter) {
        self.screen.has_text |= !bytes.is_empty();
        while let Some(&first) = bytes.first() {
            if first != b'\r' && std::mem::take(&mut self.screen.has_returned) && first != b'\n' {
                self.screen.is_redraw = true;
                self.end_line(writer);
            }
            let length = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            if self.screen.bytes.len() <= MAX_LINE_BYTES {
                self.screen.bytes.extend_from_slice(&bytes[..length]);
            }
            match bytes.get(length) {
                Some(b'\n') if self.screen.is_at_edge() => self.screen.has_returned = false,
                Some(b'\n') => {
                    self.end_line(writer);
                    self.end_drawing(writer);
                    self.screen.is_redraw = false;
                }
                Some(_) => self.screen.has_returned = true,
                None => {}
            }
            bytes = bytes.get(length + 1..).unwrap_or_default();
        }
    }

    /// At the end of the output, its last line is whole.
    pub fn finish(&mut self, writer: &mut MetricWriter) {
        self.end_line(writer);
        self.end_table(writer);
        self.end_drawing(writer);
        self.catch_up(writer);
    }

    /// Writes the points that thinning has kept.
    pub fn catch_up(&mut self, writer: &mut MetricWriter) {
        let mut points: Vec<_> = self.screen.thinned.drain().collect();
        points.sort_by_key(|&(curve, _)| curve);
        for (curve, (step, value)) in points {
            writer.point(curve, self.source(), (step, self.time), value);
        }
    }

    fn source(&self) -> Source {
        if self.is_unmarked { Source::Own } else { Source::Text }
    }

    fn end_line(&mut self, writer: &mut MetricWriter) {
        let mut bytes = std::mem::take(&mut self.screen.bytes);
        if bytes.len() <= MAX_LINE_BYTES {
            let text = String::from_utf8_lossy(&bytes);
            let text = anstream::adapter::strip_str(&text).to_string();
            self.take_text(text.trim_start_matches('\u{feff}').trim_end(), writer);
        }
        bytes.clear();
        self.screen.bytes = bytes;
    }

    fn take_text(&mut self, mut text: &str, writer: &mut MetricWriter) {
        let matched = self.pattern.as_ref().and_then(|pattern| pattern.read(text));
        let Screen { report, table, .. } = &mut self.screen;
        if matched.is_none() && (report.add_row(text) || table.add_row(text)) {
            return;
        }
        self.end_table(writer);
        if self.screen.report.open(text) {
            return;
        }
        if let Some(line) = matched {
            return self.take_line(line, Shape::Matched, writer);
        }
        while let Some(bar) = shapes::tqdm_bar(text) {
            self.take_line(bar.line, Shape::Bar, writer);
            self.screen.is_redraw &= bar.rest.trim().is_empty();
            text = bar.rest.trim();
        }
        if let Some((mut line, is_full)) = shapes::keras_bar(text) {
            let place = self.steps.place(&mut line, false);
            let is_again = self.screen.keras_place == Some(place) && self.screen.drawing.is_none();
            if is_full && (!is_again || place == Place::Unknown) {
                line.starts_with_count = true;
                self.screen.keras_place = Some(place);
                self.screen.drawing = Some((line, place, Shape::Plain));
            }
        } else if !text.is_empty() {
            let shape = match self.screen.is_redraw {
                true if text.contains(['━', '█']) => Shape::Bar,
                true => Shape::Redrawn,
                false if text.starts_with([' ', '\t']) => Shape::Indented,
                false if text.split(' ').all(|word| word.contains('=')) => Shape::Pairs,
                false => Shape::Plain,
            };
            let line = shapes::json_object(text).unwrap_or_else(|| Line::parse(text));
            self.take_line(line, shape, writer);
        }
    }

    fn end_table(&mut self, writer: &mut MetricWriter) {
        if let Some(line) = self.screen.table.take().or_else(|| self.screen.report.take()) {
            self.take_line(line, Shape::Plain, writer);
        }
    }

    fn take_line(&mut self, mut line: Line, shape: Shape, writer: &mut MetricWriter) {
        let place = self.steps.place(&mut line, shape == Shape::Bar);
        let is_indented = shape == Shape::Indented;
        if line.fields.is_empty() || matches!(place, Place::Given(..)) {
            self.screen.heading.set(&line, is_indented);
        } else if shape != Shape::Matched {
            self.screen.heading.apply(&mut line, is_indented, &self.names);
        }
        if line.fields.is_empty() {
            return;
        }
        let is_drawn = matches!(shape, Shape::Bar | Shape::Redrawn) || self.screen.is_redraw;
        let replaces = |(earlier, at, _): &mut (Line, Place, Shape)| {
            let has_all = earlier.fields.iter().all(|field| line.has(&field.name));
            is_drawn
                && *at == place
                && place != Place::Unknown
                && earlier.rank == line.rank
                && has_all
        };
        self.screen.drawing.take_if(replaces);
        self.end_drawing(writer);
        if is_drawn {
            self.screen.drawing = Some((line, place, shape));
        } else {
            self.take_points(line, place, shape, writer);
        }
    }

    fn end_drawing(&mut self, writer: &mut MetricWriter) {
        let Some((mut line, place, shape)) = self.screen.drawing.take() else { return };
        let drawn = &mut self.screen.drawn;
        if drawn.len() > MAX_CURVES {
            drawn.clear();
        }
        line.fields.retain(|Field { name, value, .. }| {
            let before = drawn.insert(format!("{} {name}", line.rank), (place, value.to_bits()));
            before.is_none_or(|(at, bits)| {
                bits != value.to_bits() || (at != place && shape != Shape::Bar)
            })
        });
        self.take_points(line, place, shape, writer);
    }

    fn take_points(&mut self, line: Line, place: Place, shape: Shape, writer: &mut MetricWriter) {
        let has_result = line.has_result();
        let has_step = matches!(place, Place::Given(..));
        let is_sure = matches!(shape, Shape::Bar | Shape::Matched)
            || line.starts_with_count
            || (has_step && has_result);
        let is_among_settings = shape == Shape::Indented || self.screen.is_in_settings;
        self.screen.is_in_settings = !is_sure && !has_step && !has_result && line.fields.len() == 1;
        let trust = |field: &Field| match is_result(&field.name) {
            _ if is_sure => Trust::Sure,
            true if !is_among_settings => Trust::Sure,
            true if field.looks_measured => Trust::After(1),
            _ if has_step || (has_result && !is_among_settings) => Trust::After(2),
            // A layer's size may be printed with any number of values.
            is_result if is_result || field.looks_measured || shape == Shape::Pairs => {
                Trust::After(3)
            }
            _ => Trust::Never,
        };

        let source = self.source();
        let Self { names, time, is_thinning, screen, .. } = self;
        let mut emit = |name: &str, step, value: f64| {
            let Some(curve) = writer.curve(name) else { return };
            if *is_thinning && value.is_finite() {
                screen.thinned.insert(curve, (step, value));
            } else {
                screen.thinned.remove(&curve);
                writer.point(curve, source, (step, time.take()), value);
            }
        };
        for mut field in line.fields {
            let trust = trust(&field);
            if line.rank > 0 {
                field.name = format!("rank{}/{}", line.rank, field.name);
            }
            names.take(&field, place, trust, &mut emit);
        }
    }
}
