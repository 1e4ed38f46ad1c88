//! Reading metrics from the lines that other programs print, as in `step 12: loss=0.3`.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use towerctl_run::MetricLine;

/// One update of the published fine-tuning scripts: 8 workers play 512 steps each.
const FRAMES_PER_UPDATE: f64 = 4096.0;
const MAX_NAME_BYTES: usize = 64;
/// Names past this many are passed over, so that no output can exhaust a reader's memory.
pub const MAX_NAMES: usize = 256;

type Values = Vec<(Cow<'static, str>, f64)>;

/// Puts the lines of one log on one axis that never runs back, however often its program restarted.
#[derive(Debug, Default)]
pub struct LogParser {
    /// The step of the last line, once there has been one.
    step: Option<u64>,
    /// The last step that the program printed itself.
    printed: Option<u64>,
    /// The same for each sort of line in this launch, by its first name.
    counters: BTreeMap<String, u64>,
    /// Steps that earlier launches reached.
    earlier: Option<u64>,
    restarts: u64,
    names: BTreeSet<String>,
}

impl LogParser {
    /// For a program that is started again: its lines go on after `step`.
    pub fn after(step: u64) -> Self {
        Self { step: Some(step), earlier: Some(step), ..Self::default() }
    }

    /// The lines that follow may be another program's, with other names.
    pub fn begin_file(&mut self) {
        self.counters.clear();
    }

    /// How often the printed step has fallen back.
    pub fn restarts(&self) -> u64 {
        self.restarts
    }

    /// The line's `name=value` numbers, without a time. `None` if it has none.
    ///
    /// `step N:` or `step=N` places a line. Others join the last step printed, and in a log
    /// that prints none they are counted.
    pub fn parse(&mut self, line: &[u8]) -> Option<MetricLine<'static>> {
        memchr::memchr(b'=', line)?;
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(line)).to_string();
        let is_gap = |c: char| c.is_whitespace() || ",;()[]{}|\u{feff}".contains(c);
        let words: Vec<_> = text.split(is_gap).filter(|word| !word.is_empty()).collect();
        let mut values: Values = words.iter().filter_map(|word| self.pair(word)).collect();
        if values.is_empty() {
            return None;
        }
        let is_episode = explain_episode(&mut values);
        let step = match printed_step(&words) {
            Some(printed) => self.place(printed, &values[0].0),
            None if is_episode || self.printed.is_some() => self.step.unwrap_or(0),
            None => *self.step.insert(self.step.map_or(0, |step| step.saturating_add(1))),
        };
        let has = |name| values.iter().any(|(found, _)| found == name);
        if ["clipped", "entropy", "explained"].into_iter().all(has) && !has("frames") {
            values.push(("frames".into(), (step as f64 + 1.0) * FRAMES_PER_UPDATE));
        }
        Some(MetricLine { step, values, ..MetricLine::default() })
    }

    fn pair(&mut self, word: &str) -> Option<(Cow<'static, str>, f64)> {
        let (name, value) = word.split_once('=')?;
        let value = value.parse().ok()?;
        let is_name = name.starts_with(char::is_alphabetic)
            && name.len() <= MAX_NAME_BYTES
            && name.chars().all(|c| c.is_alphanumeric() || "_-./@".contains(c));
        let name = match name {
            "step" => return None,
            // A metric line has keys of its own by these names.
            "time" | "resumed" => format!("logged_{name}"),
            _ => is_name.then(|| name.to_owned())?,
        };
        if self.names.len() < MAX_NAMES && !self.names.contains(&name) {
            self.names.insert(name.clone());
        }
        self.names.contains(&name).then(|| (name.into(), value))
    }

    fn place(&mut self, printed: u64, name: &str) -> u64 {
        let is_behind = self.printed.is_some_and(|last| printed < last);
        let before = self.counters.get(name).copied();
        let has_restarted = self.counters.is_empty() || before.is_some_and(|last| printed < last);
        if is_behind && has_restarted {
            self.counters.clear();
        }
        self.counters.insert(name.to_owned(), printed);
        if is_behind && !has_restarted {
            // A slower counter of its own, such as validation's.
            return self.step.unwrap_or(0);
        }
        let step = match (self.printed.replace(printed), self.step) {
            (Some(last), Some(step)) if printed >= last => step.saturating_add(printed - last),
            (Some(_), Some(step)) => {
                self.restarts += 1;
                step.saturating_add(1)
            }
            _ => printed.max(self.earlier.map_or(0, |step| step.saturating_add(1))),
        };
        *self.step.insert(step)
    }
}

fn printed_step(words: &[&str]) -> Option<u64> {
    let spelt_out = words.array_windows().enumerate().find_map(|(index, [word, number])| {
        // Further into a line, only the colon tells it from prose.
        let number = number.strip_suffix(':').or((index == 0).then_some(number))?;
        word.eq_ignore_ascii_case("step").then(|| number.parse().ok())?
    });
    spelt_out.or_else(|| words.iter().find_map(|word| word.strip_prefix("step=")?.parse().ok()))
}

/// The published scripts print `floor=7` or `start=10 floor=3` for an episode. In the second
/// form `floor` counts the floors gained. Returns whether the line is one of these.
fn explain_episode(values: &mut Values) -> bool {
    match &values[..] {
        [(floor, _)] => floor == "floor",
        [(first, start), (second, gained)] if first == "start" && second == "floor" => {
            let meant = [("start", *start), ("gained", *gained), ("floor", start + gained)];
            *values = meant.map(|(name, value)| (name.into(), value)).into();
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse_all(mut parser: LogParser, log: &str) -> Vec<MetricLine<'static>> {
        log.split('\n').filter_map(|line| parser.parse(line.as_bytes())).collect()
    }

    fn steps(parser: LogParser, log: &str) -> Vec<u64> {
        parse_all(parser, log).iter().map(|line| line.step).collect()
    }

    #[test]
    fn the_published_lines_keep_their_meaning() {
        let log = "floor=7\nstep 1: clipped=0.1 entropy=1.2 explained=0.8 kl=nan\nstart=10 floor=3";
        let lines = parse_all(LogParser::default(), log);
        assert_eq!((lines[0].step, lines[0].get("floor")), (0, Some(7.0)));
        assert_eq!((lines[1].step, lines[1].get("frames")), (1, Some(8192.0)));
        assert!(lines[1].get("kl").unwrap().is_nan());
        assert_eq!((lines[2].get("gained"), lines[2].get("floor")), (Some(3.0), Some(13.0)));
        assert_eq!(lines[2].step, 1);
    }

    #[test]
    fn restarts_join_one_axis() {
        let log = "step 0: test=3\nstep 1: test=2\nstep 0: test=2\nstep=5 test=1";
        assert_eq!(steps(LogParser::default(), log), [0, 1, 2, 7]);
        assert_eq!(steps(LogParser::after(9), log), [10, 11, 12, 17]);
        assert_eq!(steps(LogParser::after(9), "step 10: test=1"), [10]);
    }

    #[test]
    fn a_second_counter_is_no_restart() {
        let log = "step=0 acc=1\nstep 100: loss=1\nstep=1 acc=1\nstep 200: loss=1\nstep=0 acc=1";
        assert_eq!(steps(LogParser::default(), log), [0, 100, 100, 200, 201]);
    }

    #[test]
    fn a_step_may_follow_a_loggers_prefix() {
        let log = "[12:00:01] step 4: loss=1\nINFO Step 6: loss=1\nat step 9 of 9 loss=1";
        assert_eq!(steps(LogParser::default(), log), [4, 6, 6]);
    }

    #[test]
    fn a_log_without_steps_counts_its_lines() {
        assert_eq!(steps(LogParser::default(), "loss=3\nhello\nloss=2\nloss=1"), [0, 1, 2]);
    }

    #[test]
    fn marks_colours_and_brackets_change_nothing() {
        let clean = parse_all(LogParser::default(), "step 3: loss=1e-4 top/1=1");
        let saved = "\u{feff}step 3: [\x1b[32mloss=0.0001\x1b[0m, top/1=1.0] --rate=3 took=2s\r";
        assert_eq!(parse_all(LogParser::default(), saved), clean);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_give_lines_that_read_back(
            lines in vec(
                prop_oneof![
                    vec(any::<u8>(), 0..80),
                    "(step [0-9]{1,20}: )?((step|time|resumed|floor|\\PC{1,3})=[0-9e.-]{1,4} ){1,3}"
                        .prop_map(String::into_bytes),
                ],
                0..12,
            )
        ) {
            let mut parser = LogParser::default();
            for line in lines.iter().filter_map(|line| parser.parse(line)) {
                let text = serde_json::to_vec(&line).unwrap();
                let read = MetricLine::parse(&text).unwrap();
                prop_assert_eq!((read.step, read.values.len()), (line.step, line.values.len()));
            }
        }
    }
}
