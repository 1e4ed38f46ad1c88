//! `metrics.jsonl`: one object for each update, as in `{"step":3,"time":1.7e9,"loss":0.2}`.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, Visitor},
    ser::SerializeMap,
};
use serde_json::Value;
use strum::{EnumString, IntoStaticStr};

use crate::python_json;

/// A float that survives JSON, where NaN and the infinities are `"NaN"`, `"inf"` and `"-inf"`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number(pub f64);

/// Where a line's values were read, the least trusted first. It is stored as `via`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    /// What the program printed.
    Text,
    /// A CSV or JSON file.
    Table,
    /// A TensorBoard event file.
    Events,
    /// The job wrote the line itself.
    #[default]
    Own,
}

/// What a line without values can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Marker {
    /// The job went back to its checkpoint at the line's step.
    Resumed,
    /// The program started again, from a step that only its next points will tell.
    Restarted,
}

/// Names borrow from the line, since a month's curve is millions of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetricLine<'a> {
    pub step: u64,
    /// Seconds since 1970.
    pub time: Option<f64>,
    pub source: Source,
    pub marker: Option<Marker>,
    pub values: Vec<(Cow<'a, str>, f64)>,
}

impl<'a> MetricLine<'a> {
    /// The keys that no metric can have.
    pub const RESERVED: [&'static str; 5] = ["step", "time", "via", "resumed", "restarted"];

    pub fn now(step: u64, values: Vec<(Cow<'a, str>, f64)>) -> Self {
        let time = chrono::Utc::now().timestamp_millis() as f64 / 1000.0;
        Self { step, time: Some(time), values, ..Self::default() }
    }

    pub fn resumed_at(step: u64) -> Self {
        Self { marker: Some(Marker::Resumed), ..Self::now(step, Vec::new()) }
    }

    /// Needs an object with a step. A field that holds no number is left out.
    pub fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        Self::parse_plain(line).map_or_else(|| Self::parse_any(line), Ok)
    }

    /// The usual line, of plain names and numbers, at several times the speed of a JSON parser.
    fn parse_plain(line: &'a [u8]) -> Option<Self> {
        let unescaped = memchr::memchr(b'\\', line).is_none().then_some(line)?;
        let mut rest = str::from_utf8(unescaped).ok()?.trim_ascii().strip_prefix('{')?;
        let mut step = None;
        let mut parsed = Self { values: Vec::with_capacity(16), ..Self::default() };
        while !rest.is_empty() {
            let field = rest.trim_ascii_start().strip_prefix('"')?;
            let (name, after) = field.split_at(memchr::memchr(b'"', field.as_bytes())?);
            let after = after.strip_prefix("\":")?;
            let end = memchr::memchr2(b',', b'}', after.as_bytes())?;
            let text = after[..end].trim_ascii();
            match name {
                "step" => step = Some(text.parse().ok()?),
                "time" => parsed.time = Some(text.parse().ok()?),
                "via" => parsed.source = text.strip_prefix('"')?.strip_suffix('"')?.parse().ok()?,
                _ => parsed.values.push((name.into(), text.parse().ok()?)),
            }
            rest = &after[end + 1..];
            // A line that a crash cut short may end in a comma.
            if rest.is_empty() != after[end..].starts_with('}') {
                return None;
            }
        }
        Some(Self { step: step?, ..parsed })
    }

    fn parse_any(line: &[u8]) -> serde_json::Result<Self> {
        let object = python_json::parse(line)?;
        let step = object.get("step").and_then(|step| {
            step.as_u64().or_else(|| python_json::number(step).and_then(whole_number))
        });
        let step = step.ok_or_else(|| de::Error::custom("it has no whole step"))?;
        let mut values: Vec<(Cow<str>, f64)> = Vec::new();
        python_json::flatten(&object, &mut |name, value| {
            if let Some(number) = python_json::number(value)
                && !matches!(name, "step" | "time")
            {
                values.push((name.to_owned().into(), number));
            }
        });
        let is_set = |marker: &Marker| object[<&str>::from(marker)] == Value::Bool(true);
        let marker = [Marker::Resumed, Marker::Restarted].into_iter().find(is_set);
        Ok(Self {
            step,
            time: object["time"].as_f64(),
            source: object["via"].as_str().and_then(|via| via.parse().ok()).unwrap_or_default(),
            marker: marker.filter(|_| values.is_empty()),
            values,
        })
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.values.iter().find(|(found, _)| found == name).map(|&(_, value)| value)
    }
}

/// `value` as a step or a count, if it is one.
pub fn whole_number(value: f64) -> Option<u64> {
    (value >= 0.0 && value.fract() == 0.0).then_some(value as u64)
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() {
            serializer.serialize_f64(self.0)
        } else {
            serializer.collect_str(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberVisitor;

        impl Visitor<'_> for NumberVisitor {
            type Value = f64;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a number")
            }

            fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
                Ok(value)
            }

            fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
                Ok(value as f64)
            }

            fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
                Ok(value as f64)
            }

            fn visit_unit<E>(self) -> Result<f64, E> {
                Ok(f64::NAN)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(NumberVisitor).map(Self)
    }
}

impl Serialize for MetricLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("step", &self.step)?;
        if let Some(time) = self.time {
            map.serialize_entry("time", &time)?;
        }
        if self.source != Source::Own {
            map.serialize_entry("via", <&str>::from(self.source))?;
        }
        if let Some(marker) = self.marker {
            map.serialize_entry(<&str>::from(marker), &true)?;
        }
        for (name, value) in &self.values {
            map.serialize_entry(name, &Number(*value))?;
        }
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_quick_parser_agrees_with_json_whatever_is_spliced_in(
            at in 0..38usize,
            bytes in prop_oneof![any::<Vec<u8>>(), "[0-9e.,:\"{} -]{0,3}".prop_map(Vec::from)],
        ) {
            let mut line = br#"{"step":3,"time":1.5,"loss":-2,"n":70}"#.to_vec();
            line.splice(at..at, bytes);
            if let (quick, Ok(full)) = (MetricLine::parse(&line), MetricLine::parse_any(&line)) {
                prop_assert_eq!(quick.ok(), Some::<MetricLine>(full));
            }
        }
    }

    #[test]
    fn plain_lines_read_as_json_does_wherever_they_are_cut() {
        let line =
            br#"{"step":3, "time":1.5e9,"via":"text","f1/a,b}":-0.1234567890123456789,"n": 7}"#;
        assert!(MetricLine::parse_plain(line).is_some());
        for end in 0..=line.len() {
            let cut = &line[..end];
            assert_eq!(MetricLine::parse_plain(cut), MetricLine::parse_any(cut).ok(), "{end}");
        }
    }

    #[test]
    fn an_odd_field_costs_only_itself() {
        let line = br#"{"step": 2.0, "\u03bb": NaN, "note": "NaN, or \"Infinity", "best": true,
            "time": "noon", "reward": null, "val": {"acc": 0.25}, "counts": [1], "kl": -Infinity}"#;
        let line = MetricLine::parse(line).unwrap();
        let shown = line.values.iter().map(|(name, value)| format!("{name} {value}"));
        assert_eq!(Vec::from_iter(shown), ["λ NaN", "val/acc 0.25", "kl -inf"]);
        assert_eq!((line.step, line.time), (2, None));
    }

    #[test]
    fn a_diverged_loss_is_still_there_when_read_back() {
        let values = vec![("loss".into(), f64::NAN), ("kl".into(), f64::NEG_INFINITY)];
        let text = serde_json::to_vec(&MetricLine::now(u64::MAX, values)).unwrap();
        let line = MetricLine::parse(&text).unwrap();
        assert_eq!(line.step, u64::MAX);
        assert!(line.get("loss").unwrap().is_nan());
        assert_eq!(line.get("kl"), Some(f64::NEG_INFINITY));
    }
}
