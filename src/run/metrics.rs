//! `metrics.jsonl`: one flat object for each update, as in `{"step":3,"time":1.7e9,"loss":0.2}`.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, Visitor},
    ser::SerializeMap,
};

/// A float that survives JSON, where NaN and the infinities are `"NaN"`, `"inf"` and `"-inf"`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number(pub f64);

/// Names borrow from the line, since a month's curve is millions of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetricLine<'a> {
    pub step: u64,
    /// Seconds since 1970. A line that a user's program appends may leave it out.
    pub time: Option<f64>,
    /// The job went back to its checkpoint at `step`: earlier lines past that step are abandoned.
    pub resumed: bool,
    pub values: Vec<(Cow<'a, str>, f64)>,
}

impl<'a> MetricLine<'a> {
    pub fn now(step: u64, values: Vec<(Cow<'a, str>, f64)>) -> Self {
        let time = chrono::Utc::now().timestamp_millis() as f64 / 1000.0;
        Self { step, time: Some(time), resumed: false, values }
    }

    pub fn resumed_at(step: u64) -> Self {
        Self { resumed: true, ..Self::now(step, Vec::new()) }
    }

    pub fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        Self::parse_plain(line).map_or_else(|| serde_json::from_slice(line), Ok)
    }

    /// The usual line, of plain names and numbers, at several times the speed of a JSON parser.
    /// It also takes the bare `NaN` and `Infinity` that Python writes.
    fn parse_plain(line: &'a [u8]) -> Option<Self> {
        let unescaped = memchr::memchr(b'\\', line).is_none().then_some(line)?;
        let mut rest = str::from_utf8(unescaped).ok()?.trim_ascii().strip_prefix('{')?;
        let mut step = None;
        let mut time = None;
        let mut values = Vec::with_capacity(16);
        while !rest.is_empty() {
            let field = rest.trim_ascii_start().strip_prefix('"')?;
            let (name, after) = field.split_at(memchr::memchr(b'"', field.as_bytes())?);
            let after = after.strip_prefix("\":")?;
            let end = memchr::memchr2(b',', b'}', after.as_bytes())?;
            let number = after[..end].trim_ascii();
            match name {
                "step" => step = Some(number.parse().ok()?),
                "time" => time = Some(number.parse().ok()?),
                _ => values.push((name.into(), number.parse().ok()?)),
            }
            rest = &after[end + 1..];
            // A line that a crash cut short may end in a comma.
            if rest.is_empty() != after[end..].starts_with('}') {
                return None;
            }
        }
        Some(Self { step: step?, time, resumed: false, values })
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.values.iter().find(|(found, _)| found == name).map(|&(_, value)| value)
    }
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
        if self.resumed {
            map.serialize_entry("resumed", &true)?;
        }
        for (name, value) in &self.values {
            map.serialize_entry(name, &Number(*value))?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for MetricLine<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        struct LineVisitor;

        impl<'de> Visitor<'de> for LineVisitor {
            type Value = MetricLine<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an object of numbers with a step")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut line = MetricLine { values: Vec::with_capacity(16), ..Default::default() };
                let mut step = None;
                while let Some(Name(name)) = map.next_key()? {
                    match &*name {
                        "step" => step = Some(map.next_value()?),
                        "time" => line.time = map.next_value()?,
                        "resumed" => line.resumed = map.next_value()?,
                        _ => line.values.push((name, map.next_value::<Number>()?.0)),
                    }
                }
                line.step = step.ok_or_else(|| de::Error::missing_field("step"))?;
                Ok(line)
            }
        }

        deserializer.deserialize_map(LineVisitor)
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
            if let (quick, Ok(full)) = (MetricLine::parse(&line), serde_json::from_slice(&line)) {
                prop_assert_eq!(quick.ok(), Some::<MetricLine>(full));
            }
        }
    }

    #[test]
    fn plain_lines_read_as_json_does_wherever_they_are_cut() {
        let line = br#"{"step":3, "time":1.5e9,"f1/a,b}":-0.1234567890123456789,"n": 7}"#;
        assert!(MetricLine::parse_plain(line).is_some());
        for end in 0..=line.len() {
            let cut = &line[..end];
            assert_eq!(MetricLine::parse_plain(cut), serde_json::from_slice(cut).ok(), "{end}");
        }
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
