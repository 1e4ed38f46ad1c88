//! Filters such as `floor>=10 time`: every comparison and every word must hold.

use std::cmp::Ordering;

use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    typed: String,
    /// In lower case.
    words: Vec<String>,
    comparisons: Vec<Comparison>,
}

#[derive(Clone, Debug, PartialEq)]
struct Comparison {
    field: String,
    accepted: &'static [Ordering],
    operand: String,
}

/// Longer signs first, so that `>=` is not taken for `>`.
const OPERATORS: [(&str, &[Ordering]); 7] = [
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("==", &[Ordering::Equal]),
    (">", &[Ordering::Greater]),
    ("<", &[Ordering::Less]),
    ("=", &[Ordering::Equal]),
];

/// The fields that hold words. All others hold numbers.
const TEXT_FIELDS: [&str; 2] = ["end", "kind"];

impl Filter {
    /// Lines that hold `text` as it is, whatever its case.
    pub fn phrase(text: &str) -> Self {
        Self { typed: text.to_owned(), words: vec![text.to_lowercase()], comparisons: Vec::new() }
    }

    /// With no `fields`, as for raw output, `loss=3` is just a word.
    pub fn parse(typed: &str, fields: &[&str]) -> Result<Self, String> {
        let mut filter = Self { typed: typed.trim().to_owned(), ..Self::default() };
        let is_sign = |character: char| !fields.is_empty() && "<>=!".contains(character);
        let mut terms: Vec<String> = Vec::new();
        for word in typed.split_whitespace().map(str::to_lowercase) {
            match terms.last_mut() {
                Some(last) if last.ends_with(is_sign) || word.starts_with(is_sign) => {
                    *last += &word;
                }
                _ => terms.push(word),
            }
        }
        for term in terms {
            match Comparison::parse(&term).filter(|_| !fields.is_empty()) {
                Some(comparison) => filter.comparisons.push(comparison.checked(fields)?),
                None => filter.words.push(term),
            }
        }
        Ok(filter)
    }

    /// Lines that both accept.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        Self {
            typed: format!("{} {}", self.typed, other.typed),
            words: [&self.words[..], &other.words].concat(),
            comparisons: [&self.comparisons[..], &other.comparisons].concat(),
        }
    }

    pub fn typed(&self) -> &str {
        &self.typed
    }

    pub fn is_empty(&self) -> bool {
        self.typed.is_empty()
    }

    pub fn accepts_text(&self, text: &str) -> bool {
        self.words.is_empty() || {
            let text = text.to_lowercase();
            self.words.iter().all(|word| text.contains(word))
        }
    }

    pub fn accepts_fields(&self, json: &[u8]) -> bool {
        self.comparisons.is_empty()
            || serde_json::from_slice::<Value>(json).is_ok_and(|record| {
                self.comparisons.iter().all(|comparison| comparison.holds(&record))
            })
    }
}

impl Comparison {
    fn parse(term: &str) -> Option<Self> {
        OPERATORS.iter().find_map(|&(sign, accepted)| {
            let (field, operand) = term.split_once(sign)?;
            Some(Self { field: field.to_owned(), accepted, operand: operand.to_owned() })
        })
    }

    fn checked(self, fields: &[&str]) -> Result<Self, String> {
        let field = self.field.as_str();
        if !fields.contains(&field) {
            Err(format!("There is no field {field:?}. Use {}.", fields.join(", ")))
        } else if !TEXT_FIELDS.contains(&field) && self.operand.parse::<f64>().is_err() {
            Err(format!("Compare {field} with a number, as in {field}>=10."))
        } else {
            Ok(self)
        }
    }

    /// A text field equals any start of itself, so `end=time` finds `time out`.
    fn holds(&self, record: &Value) -> bool {
        let ordering = match &record[&self.field] {
            Value::String(text) if text.starts_with(&self.operand) => Some(Ordering::Equal),
            Value::String(text) => Some(text.cmp(&self.operand)),
            number => (number.as_f64().zip(self.operand.parse().ok()))
                .and_then(|(value, operand)| value.partial_cmp(&operand)),
        };
        ordering.is_some_and(|ordering| self.accepted.contains(&ordering))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const FIELDS: &[&str] = &["floor", "end"];

    #[test]
    fn every_comparison_must_hold() {
        let accepts = |typed| {
            Filter::parse(typed, FIELDS)
                .unwrap()
                .accepts_fields(br#"{"floor":10,"end":"time out"}"#)
        };
        for typed in ["floor>=10", "floor >= 10", "floor<11 end=time", "floor!=9", "end!=cut"] {
            assert!(accepts(typed), "{typed}");
        }
        for typed in ["floor>10", "floor=10 end=fell", "end!=time"] {
            assert!(!accepts(typed), "{typed}");
        }
    }

    #[test]
    fn a_mistake_says_what_would_work() {
        assert!(Filter::parse("flor>1", FIELDS).unwrap_err().contains("floor, end"));
        assert!(Filter::parse("floor>high", FIELDS).unwrap_err().contains("a number"));
    }

    #[test]
    fn raw_output_is_matched_by_words_alone() {
        let filter = Filter::parse("LOSS=3 epoch", &[]).unwrap();
        assert!(filter.accepts_text("Epoch 1 loss=3.2"));
        assert!(!filter.accepts_text("loss=3.2"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_is_a_filter_or_has_a_reason(
            typed in r"(floor|end|[<>=! ]|\PC){0,8}",
            record: Vec<u8>,
        ) {
            match Filter::parse(&typed, FIELDS) {
                Ok(filter) => prop_assert!(filter.accepts_fields(&record) || !filter.is_empty()),
                Err(reason) => prop_assert!(!reason.is_empty()),
            }
        }
    }
}
