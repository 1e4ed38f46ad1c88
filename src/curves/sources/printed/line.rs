//! The grammar of one printed line: its counters and its named numbers.

use super::value::{Value, after_group, value};
use crate::{
    sources::counting::Count,
    vocabulary::{Counter, counter, is_among, is_bookkeeping, is_held_out, is_result},
};

const MAX_NAME_BYTES: usize = 80;
const MAX_VALUES: usize = 256;
/// A longer phrase is no name.
const MAX_WORDS: usize = 12;
/// No part of the name that follows: log levels, and the unit of the number before.
const LEAD_INS: &str = "info debug warning warn error s sec secs seconds ms min mins h mb gb mib gib \
                        it/s and";
/// With one of these, words before a bare number are a sentence and no name.
const PROSE: &str = "to of at in on from after is are was with for by than the over last took";
/// A line with one of these before its counter speaks of another step than the present one.
const OTHER_STEP: &str = "best resume resumed resuming load loaded loading restore restored \
                          restoring saved saving checkpoint";
const RANKS: &str = "rank local_rank global_rank default worker";

#[derive(Debug, Default)]
pub struct Line {
    /// Of a distributed program. 0 for any other.
    pub rank: u64,
    /// As in `Validation`: what the line says about all its numbers, if they are not of training.
    pub split: Option<String>,
    pub counts: Vec<Count>,
    pub values: Vec<(String, f64)>,
    /// Whether it starts with a counter that no setting is written like, as `Epoch 3` or `step=3`.
    pub starts_with_count: bool,
    /// Such epochs are no steps, even when they happen to be whole.
    pub has_fractional_epoch: bool,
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

    /// Adds a field whose name is known whole, as a table's or a JSON object's.
    pub fn add(&mut self, name: &str, value: Value) {
        match (counter(name), value.integer) {
            (Some((counter, is_plural)), Some(count)) => {
                self.counts.push(Count { counter, is_plural, value: count, total: value.total });
            }
            (Some((Counter::Epoch, _)), None) => self.has_fractional_epoch = true,
            (Some(_), None) => {}
            (None, _) if self.values.len() >= MAX_VALUES => {}
            (None, _)
                if value.total.is_some() || is_bookkeeping(name) || name.len() > MAX_NAME_BYTES => {
            }
            (None, _) => {
                let is_same = |(known, _): &&(String, f64)| known.split(" #").next() == Some(name);
                let name = match self.values.iter().filter(is_same).count() {
                    0 => name.to_owned(),
                    earlier => format!("{name} #{}", earlier + 1),
                };
                self.values.push((name, value.number));
            }
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    line: Line,
    /// Those since the last number or delimiter.
    words: Vec<&'a str>,
    /// The last value had no `=` or `:`, and is none if words follow that name nothing.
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
        } else if let Some((found, rest)) = value(text.trim_start_matches('#'))
            && (!first.is_alphabetic() || !self.words.is_empty())
        {
            self.bare(found, &text[..text.len() - rest.len()]);
            rest
        } else if first.is_alphabetic() || first == '_' {
            self.word(text)
        } else {
            self.end_phrase();
            // Nothing within a flag, a path or a date is a name.
            let is_opaque = first.is_alphanumeric() || "-/~.".contains(first);
            if is_opaque { after_chunk(after_first) } else { after_first }
        }
    }

    fn word(&mut self, text: &'a str) -> &'a str {
        let mut rest =
            text.trim_start_matches(|c: char| c.is_alphanumeric() || "_-./@%".contains(c));
        if rest.starts_with('(') {
            let after = after_group(rest);
            // `Loss(train):` is a name. `Linear(in_features=4)` and `Namespace(lr=1)` are settings.
            if rest[..rest.len() - after.len()].contains(['=', ','])
                || !after.starts_with(['=', ':'])
            {
                self.end_phrase();
                return after;
            }
            rest = after;
        }
        let word = &text[..text.len() - rest.len()];
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if self.is_at_start()
            && is_among(RANKS, stem)
            && let Ok(rank) = word[stem.len()..].parse()
        {
            self.line.rank = rank;
        } else {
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
            // As in `train.py:45`, which a logger puts first.
            let is_place = sign == ':' && trimmed.len() == text.len() && found.integer.is_some();
            !self.words.is_empty() && (!is_place || self.counter().is_some())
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
        if !self.count(found, is_plain_step || (sign == ':' && found.total.is_some())) {
            // `best reward=3!` announces a value of the reward itself.
            if rest.starts_with('!') {
                self.words.retain(|word| !is_among("new best", word));
            }
            self.named(found);
        }
        self.words.clear();
        self.is_tentative = false;
        rest
    }

    /// A number with no `=` or `:` before it.
    fn bare(&mut self, found: Value, written: &'a str) {
        let is_prose = self.words.iter().any(|word| is_among(PROSE, word));
        let last = self.line.counts.last().copied().filter(|_| self.line.values.is_empty());
        if self.counter().is_some_and(|(_, is_plural)| !is_plural) && self.count(found, true) {
            self.is_tentative = false;
        } else if let (Some(count), Some(_), []) = (found.integer, found.total, &self.words[..])
            && (self.is_at_start() || last.is_some_and(|last| last.counter == Counter::Epoch))
        {
            self.line.starts_with_count = true;
            self.line.counts.push(Count::new(Counter::Step, count, found.total));
        } else if is_prose && self.words.len() < MAX_WORDS {
            return self.words.push(written);
        } else if self.line.starts_with_count
            && (1..=3).contains(&self.words.len())
            && (found.integer.is_none() || is_result(&self.words.join(" ")))
        {
            let before = self.line.values.len();
            self.named(found);
            self.is_tentative = self.line.values.len() > before;
        } else if !self.count(found, false) {
            return self.end_phrase();
        }
        self.words.clear();
    }

    fn counter(&self) -> Option<(Counter, bool)> {
        let (last, before) = self.words.split_last()?;
        let whole = || counter(&self.words[self.words.len().saturating_sub(2)..].concat());
        // `loss per step` is none, and neither is `reward over 100 episodes`.
        let is_rate =
            before.last().is_some_and(|word| is_among("per", word) || value(word).is_some());
        whole().or_else(|| counter(last)).filter(|_| !is_rate)
    }

    /// Takes the words for a counter or a rank, if they name one.
    fn count(&mut self, found: Value, is_unlike_setting: bool) -> bool {
        if self.is_at_start()
            && self.words.last().is_some_and(|word| is_among(RANKS, word))
            && let Some(rank) = found.integer
        {
            self.line.rank = rank;
            return true;
        }
        let Some((counter, is_plural)) = self.counter() else { return false };
        self.is_of_other_step |= self.words.iter().any(|word| is_among(OTHER_STEP, word));
        if let Some(count) = found.integer {
            self.line.starts_with_count |= self.is_at_start() && is_unlike_setting;
            // Each split may count its own steps, but the total is the same for all.
            if counter != Counter::Total {
                self.note_split();
            }
            self.line.counts.push(Count { counter, is_plural, value: count, total: found.total });
        } else if counter == Counter::Epoch {
            self.line.add("epoch", found);
        }
        true
    }

    fn named(&mut self, found: Value) {
        let is_lead_in = |word: &&&str| is_among(LEAD_INS, word);
        let lead_ins = self
            .words
            .iter()
            .take_while(is_lead_in)
            .count()
            .min(self.words.len().saturating_sub(1));
        let name = self.words[lead_ins..].join(" ");
        match &self.line.split {
            _ if name.is_empty() => {}
            Some(split) if !is_held_out(&name) && !is_bookkeeping(&name) => {
                let name = format!("{split} {name}");
                self.line.add(&name, found);
            }
            _ => self.line.add(&name, found),
        }
    }

    /// Words that name no number may still say what the next ones are about, as `Test set:` does.
    fn end_phrase(&mut self) {
        if self.is_tentative && !self.words.iter().all(|word| is_among(LEAD_INS, word)) {
            self.line.values.pop();
        }
        self.note_split();
        self.is_tentative = false;
        self.words.clear();
    }

    fn note_split(&mut self) {
        if let Some(word) =
            self.words.iter().find(|word| is_held_out(word) && !word.contains(['.', '/']))
        {
            self.line.split = Some((*word).to_owned());
        } else if self.words.iter().any(|word| is_among("train training", word)) {
            self.line.split = None;
        }
    }

    fn is_at_start(&self) -> bool {
        self.line.counts.is_empty() && self.line.values.is_empty()
    }
}

/// The key of a Python dict, and what follows it.
fn quoted_name(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|c| "'\"".contains(*c))?;
    let end = text[1..].bytes().take(MAX_NAME_BYTES).position(|byte| char::from(byte) == quote)?;
    let rest = &text[end + 2..];
    rest.trim_start().starts_with(':').then(|| (&text[1..=end], rest))
}

fn after_chunk(text: &str) -> &str {
    text.trim_start_matches(|c: char| !c.is_whitespace() && !",;|)]}".contains(c))
}
