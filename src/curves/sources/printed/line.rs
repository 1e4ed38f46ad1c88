//! The grammar of one printed line: its counters and its named numbers.

use super::value::{Value, after_group, value};
use crate::{
    sources::counting::Count,
    vocabulary::{
        Counter, Words, counter, is_among, is_bookkeeping, is_held_out, is_result, is_split,
    },
};

const MAX_NAME_BYTES: usize = 80;
const MAX_FIELDS: usize = 256;
/// A longer phrase is no name.
const MAX_WORDS: usize = 12;
/// What a logger puts before every line.
static PREFIXES: Words = Words::new(
    "info debug warning warn error root and am pm mon tue wed thu fri sat sun \
                        jan feb mar apr may jun jul aug sep oct nov dec",
);
static UNITS: Words =
    Words::new("s sec secs second seconds ms min mins minutes h hours kb mb gb kib mib gib");
/// With one of these, words before a bare number are a sentence and no name.
static PROSE: Words =
    Words::new("to of at in on from after is are was with for by than the over last took takes");
/// A line with one of these before its counter speaks of another step than the present one.
static OTHER_STEP: Words = Words::new(
    "best resume resumed resuming load loaded loading restore restored \
                          restoring saved saving checkpoint",
);
static RANKS: Words = Words::new("rank local_rank global_rank default worker");

#[derive(Debug, Default)]
pub struct Line {
    /// Of a distributed program. 0 for any other.
    pub rank: u64,
    /// As in `Validation`: what the line says about its numbers, if they are not of training.
    pub split: Option<String>,
    pub counts: Vec<Count>,
    pub fields: Vec<Field>,
    /// The last words that name no number, as in `Class: Copper`.
    pub label: String,
    /// Whether it starts with a counter that no setting is written like, as `Epoch 3` or `step=3`.
    pub starts_with_count: bool,
    /// Such epochs are no steps, even when they happen to be whole.
    pub has_fractional_epoch: bool,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub value: f64,
    /// The line's label where the field stands.
    pub label: String,
    /// Whether it has more digits than a setting or a count would.
    pub looks_measured: bool,
}

impl Field {
    pub fn new(name: &str, value: f64) -> Self {
        // Two digits are enough for a setting, as in 0.25 or 2.5e-4.
        let is_round = |scaled: f64| (scaled - scaled.round()).abs() < 1e-9;
        let unit = 10_f64.powf(value.abs().log10().floor() - 1.0);
        let looks_measured = !is_round(value) && !is_round(value / unit);
        Self { name: name.to_owned(), value, label: String::new(), looks_measured }
    }
}

impl Line {
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser::default();
        let mut rest = text;
        while !rest.is_empty() {
            rest = parser.advance(rest);
        }
        parser.end_phrase();
        if parser.is_of_other_step { Self::default() } else { parser.line }
    }

    pub fn has_result(&self) -> bool {
        self.fields.iter().any(|field| is_result(&field.name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.name == name)
    }

    /// Adds a field whose name is known whole, as a table's or a JSON object's.
    pub fn add(&mut self, name: &str, value: Value) {
        let has_room = self.fields.len() < MAX_FIELDS && name.len() <= MAX_NAME_BYTES;
        match (counter(name), value.integer) {
            (Some((counter, is_plural)), Some(count)) => {
                self.counts.push(Count { counter, is_plural, value: count, total: value.total });
            }
            (Some((Counter::Epoch, _)), None) => self.has_fractional_epoch = true,
            (None, _) if has_room && value.total.is_none() && !is_bookkeeping(name) => {
                let is_same = |known: &&Field| known.name.split(" #").next() == Some(name);
                let name = match self.fields.iter().filter(is_same).count() {
                    0 => name.to_owned(),
                    earlier => format!("{name} #{}", earlier + 1),
                };
                self.fields
                    .push(Field { label: self.label.clone(), ..Field::new(&name, value.number) });
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    line: Line,
    /// Those since the last number or delimiter.
    words: Vec<&'a str>,
    /// The last value may be part of a sentence, and is none if words follow that name nothing.
    is_tentative: bool,
    is_of_other_step: bool,
}

impl<'a> Parser<'a> {
    /// Reads one token, and returns the rest.
    fn advance(&mut self, text: &'a str) -> &'a str {
        let first = text.chars().next().unwrap_or(' ');
        let after_first = &text[first.len_utf8()..];
        if first == ' ' || (first == '\t' && value(text.trim_start()).is_some()) {
            after_first
        } else if first == '=' || first == ':' {
            self.assignment(first, after_first)
        } else if let Some((name, rest)) = quoted_name(text) {
            self.end_phrase();
            self.words.push(name);
            rest
        } else if let Some((found, rest)) = value(text.strip_prefix('#').unwrap_or(text))
            && (!first.is_alphabetic() || !self.words.is_empty())
        {
            self.bare(found, &text[..text.len() - rest.len()], rest)
        } else if first.is_alphabetic() || first == '_' {
            self.word(text)
        } else {
            self.end_phrase();
            // Nothing within a flag, a path or a date is a name.
            let is_opaque = first.is_alphanumeric() || "-/~.\\".contains(first);
            if is_opaque { after_chunk(after_first) } else { after_first }
        }
    }

    fn word(&mut self, text: &'a str) -> &'a str {
        let mut rest =
            text.trim_start_matches(|c: char| c.is_alphanumeric() || "_-./\\@%".contains(c));
        if rest.starts_with('(') {
            let after = after_group(rest);
            let group = &rest[..rest.len() - after.len()];
            let inner = group.trim_matches(['(', ')']);
            // As in `Epoch(val) [3]`.
            if is_split(inner) && after.starts_with(' ') {
                self.words.extend([inner, &text[..text.len() - rest.len()]]);
                return after;
            }
            // `Loss(train):` is a name. `Linear(in_features=4)` and `Namespace(lr=1)` are settings.
            if group.contains(['=', ',']) || !after.starts_with(['=', ':']) {
                self.end_phrase();
                return after;
            }
            rest = after;
        }
        let word = &text[..text.len() - rest.len()];
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if self.is_at_start()
            && RANKS.has(stem)
            && let Ok(rank) = word[stem.len()..].parse()
        {
            self.line.rank = rank;
        } else if word == "is" && self.words.last().is_some_and(|last| is_result(last)) {
            return self.assignment('=', rest);
        } else if !self.words.is_empty() || !PREFIXES.has(word) || word == "error" {
            self.words.push(word.trim_end_matches('.'));
            let ends_sentence = word.ends_with('.') && word.len() > "avg.".len();
            if ends_sentence || self.words.len() > MAX_WORDS {
                self.end_phrase();
            }
        }
        rest
    }

    fn assignment(&mut self, sign: char, text: &'a str) -> &'a str {
        let trimmed = text.trim_start();
        let found = value(trimmed).filter(|(found, _)| {
            // As in `train.py:45`, which a logger puts first, and in `Test: [3/40]`.
            let is_place = sign == ':' && trimmed.len() == text.len() && found.integer.is_some();
            let is_progress = trimmed.starts_with('[') && found.total.is_some();
            !self.words.is_empty() && (!(is_place || is_progress) || self.counter().is_some())
        });
        let Some((found, rest)) = found else {
            self.end_phrase();
            return match trimmed.chars().next() {
                Some('[' | '(') if sign == '=' => after_group(trimmed),
                Some(quote @ ('\'' | '"')) => trimmed[1..].split_once(quote).map_or("", |it| it.1),
                _ if sign == '=' && trimmed.len() == text.len() => after_chunk(text),
                _ => text,
            };
        };
        let is_plain_step = self.words.last().is_some_and(|word| word.eq_ignore_ascii_case("step"));
        if self.count(found, is_plain_step || (sign == ':' && found.total.is_some())) {
            return rest;
        }
        // `best reward=3!` announces a value of the reward itself.
        if rest.starts_with('!') {
            self.words.retain(|word| !is_among("new best", word));
        }
        // As in `found: 16 phrases`.
        let may_count_things =
            sign == ':' && found.integer.is_some() && !is_result(&self.words.join(" "));
        self.named(found, may_count_things, rest)
    }

    /// A number with no `=` or `:` before it.
    fn bare(&mut self, found: Value, written: &'a str, rest: &'a str) -> &'a str {
        let is_prose = self.words.iter().any(|word| PROSE.has(word));
        let last = self.line.counts.last().filter(|_| self.line.fields.is_empty());
        // `[12/22 22:29:54]` is a date.
        let is_progress = last.is_some_and(|last| last.counter == Counter::Epoch)
            || (self.is_at_start()
                && (written.ends_with(']') || rest.starts_with([')', ':', ','])));
        if self.counter().is_some_and(|(_, is_plural)| !is_plural) && self.count(found, true) {
            return rest;
        } else if let (Some(count), Some(_), [], true) =
            (found.integer, found.total, &self.words[..], is_progress)
        {
            self.line.starts_with_count = true;
            self.line.counts.push(Count::new(Counter::Step, count, found.total));
        } else if (is_prose || rest.starts_with(':')) && (1..MAX_WORDS).contains(&self.words.len())
        {
            self.words.push(written);
        } else if self.line.starts_with_count
            && (1..=3).contains(&self.words.len())
            && (found.integer.is_none() || is_result(&self.words.join(" ")))
        {
            return self.named(found, true, rest);
        } else if !self.count(found, false) {
            // As in `fold 2` or `class 7`, where it is part of the label.
            let is_index =
                self.words.len() == 1 && found.integer.is_some() && found.total.is_none();
            self.words.extend(is_index.then_some(written));
            self.end_phrase();
        }
        rest
    }

    fn counter(&self) -> Option<(Counter, bool)> {
        let (last, before) = self.words.split_last()?;
        let whole = || counter(&[*before.last()?, *last].concat());
        // `loss per step` is none, and neither is `reward over 100 episodes`.
        let is_rate = || {
            before
                .iter()
                .any(|word| is_among("per", word) || is_result_word(word) || value(word).is_some())
        };
        whole().or_else(|| counter(last)).filter(|_| !is_rate())
    }

    /// Takes the words for a counter or a rank, if they name one.
    fn count(&mut self, found: Value, is_unlike_setting: bool) -> bool {
        let is_rank = self.is_at_start() && self.words.last().is_some_and(|word| RANKS.has(word));
        match (self.counter(), found.integer) {
            (_, Some(rank)) if is_rank => self.line.rank = rank,
            (None, _) => return false,
            (Some((counter, is_plural)), Some(count)) => {
                self.is_of_other_step |= self.words.iter().any(|word| OTHER_STEP.has(word));
                self.line.starts_with_count |= self.is_at_start() && is_unlike_setting;
                self.line.counts.push(Count {
                    counter,
                    is_plural,
                    value: count,
                    total: found.total,
                });
                // Each split may count its own steps, but the total is the same for all.
                if counter != Counter::Total {
                    self.words.pop();
                    self.is_tentative = false;
                    self.end_phrase();
                }
            }
            (Some((counter, _)), None) => {
                self.line.has_fractional_epoch |= counter == Counter::Epoch;
            }
        }
        self.words.clear();
        self.is_tentative = false;
        true
    }

    /// Takes the words for the value's name, and returns what follows it.
    fn named(&mut self, found: Value, is_tentative: bool, rest: &'a str) -> &'a str {
        let name = self.words.join(" ");
        self.words.clear();
        self.is_tentative = false;
        if let Some(after) = after_unit(rest).or_else(|| after_change(rest)) {
            return after;
        }
        let before = self.line.fields.len();
        match &self.line.split {
            Some(split) if !is_held_out(&name) && !is_bookkeeping(&name) => {
                self.line.add(&format!("{split} {name}"), found);
            }
            _ => self.line.add(&name, found),
        }
        self.is_tentative = is_tentative && self.line.fields.len() > before;
        rest
    }

    /// Words that name no number may still say what the next ones are about, as `Test set:` does.
    fn end_phrase(&mut self) {
        if std::mem::take(&mut self.is_tentative) && !self.words.is_empty() {
            self.line.fields.pop();
        }
        // Without the names of files and modules.
        self.words.retain(|word| !word.contains(['.', '/', '\\']) && !word.starts_with('_'));
        let split =
            self.words.iter().rfind(|word| is_split(word) || is_among("train training", word));
        if let Some(word) = split {
            self.line.split = is_split(word).then(|| (*word).to_owned());
        }
        self.words.retain(|word| !is_split(word) && !is_bookkeeping(word));
        if !self.words.is_empty() && self.line.fields.is_empty() {
            self.line.label = self.words.join(" ");
        }
        self.words.clear();
    }

    fn is_at_start(&self) -> bool {
        self.line.counts.is_empty() && self.line.fields.is_empty()
    }
}

fn is_result_word(word: &str) -> bool {
    is_result(word) && !is_split(word) && !is_among("train", word)
}

/// What follows the unit that `text` starts with. The unit may change from line to line.
fn after_unit(text: &str) -> Option<&str> {
    let text = text.strip_prefix(' ')?;
    let rest = text.trim_start_matches(char::is_alphabetic);
    let is_name = rest.trim_start().starts_with([':', '=']) || rest.starts_with('_');
    // `min` may as well start a name.
    let may_start_name = text.starts_with("min ");
    (UNITS.has(&text[..text.len() - rest.len()]) && !is_name && !may_start_name).then_some(rest)
}

/// What follows the ` --> 0.4` that `text` starts with. The value before it is an earlier one.
fn after_change(text: &str) -> Option<&str> {
    let new =
        ["-->", "->", "=>", "→"].iter().find_map(|arrow| text.trim_start().strip_prefix(arrow))?;
    value(new.trim_start()).map(|(_, rest)| rest)
}

/// The key of a Python dict, and what follows it.
fn quoted_name(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|c| "'\"".contains(*c))?;
    let end = text[1..].bytes().take(MAX_NAME_BYTES).position(|byte| char::from(byte) == quote)?;
    let rest = &text[end + 2..];
    (end > 0 && rest.trim_start().starts_with(':')).then(|| (&text[1..=end], rest))
}

fn after_chunk(text: &str) -> &str {
    text.trim_start_matches(|c: char| !c.is_whitespace() && !",;|)]}".contains(c))
}
