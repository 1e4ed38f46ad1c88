//! Where each printed line lies, from its own counters or those of the lines before it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::line::{Field, Line};
use crate::{
    sources::counting::{Count, Laps},
    vocabulary::{Counter, is_among},
};

/// One update of obs-tower2's fine-tuning: 8 workers play 512 steps each.
const FRAMES_PER_UPDATE: f64 = 4096.0;
/// Sorts of line, such as each rank's, that are counted apart.
const MAX_SORTS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// By a counter on the line itself.
    Given(Counter, u64),
    /// The last step that an earlier line gave.
    Following(u64),
    /// The program has given no step.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    /// By the rank and the split of the lines.
    laps: BTreeMap<String, Laps>,
    has_fractional_epochs: bool,
    /// obs-tower2 counts from 0 at each launch: what earlier ones reached, and its last count.
    joined: Option<(u64, u64)>,
    #[serde(skip)]
    last: Option<(Counter, u64)>,
    #[serde(skip)]
    epoch: Option<u64>,
}

impl Steps {
    pub fn restart(&mut self) {
        self.laps.values_mut().for_each(Laps::restart);
        self.last = None;
        self.epoch = None;
    }

    /// Also gives obs-tower2's lines their meaning.
    pub fn place(&mut self, line: &mut Line, is_bar: bool) -> Place {
        self.has_fractional_epochs |= line.has_fractional_epoch;
        if self.has_fractional_epochs {
            line.counts.retain(|count| count.counter != Counter::Epoch);
        }
        // After an episode's number, a step may be its length.
        if let [first, ..] = line.counts[..]
            && first.counter == Counter::Episode
        {
            line.counts.retain(|count| count.counter != Counter::Step);
        }
        let Some((count, epoch)) = Count::finest(&line.counts) else {
            let last = self.last.map(|(_, step)| step);
            let step = match explain_episode(line) {
                true => {
                    last.or(Some(self.joined.map_or(0, |(base, count)| base.saturating_add(count))))
                }
                false => last,
            };
            return step.map_or(Place::Unknown, Place::Following);
        };
        if line.starts_with_count {
            let epoch = line.counts.iter().find(|count| count.counter == Counter::Epoch);
            self.epoch = epoch.map(|epoch| epoch.value).or(self.epoch);
        }
        let epoch = epoch.or(self.epoch);
        let step = match count.counter {
            Counter::Step if is_of_obs_tower2(line) => self.join(line, count.value),
            Counter::Step if is_bar => self.laps(line, "bar").place_bar(epoch, count),
            Counter::Step if epoch.is_some() => self.laps(line, "").place(epoch, count),
            _ => count.value,
        };
        // An epoch's summary or a test's own counter would take later lines back.
        let is_finest = self.last.is_none_or(|(last, _)| {
            count.counter >= last && (line.split.is_none() || count.counter == Counter::Epoch)
        });
        if !is_bar && is_finest && (line.starts_with_count || line.has_result()) {
            self.last = Some((count.counter, step));
        }
        Place::Given(count.counter, step)
    }

    fn laps(&mut self, line: &Line, sort: &str) -> &mut Laps {
        if self.laps.len() >= MAX_SORTS {
            self.laps.clear();
        }
        let split = line.split.as_deref().unwrap_or_default();
        let total = line.counts.last().and_then(|count| count.total).filter(|_| !sort.is_empty());
        let key = format!("{} {split} {sort} {}", line.rank, total.unwrap_or(0));
        self.laps.entry(key).or_default()
    }

    fn join(&mut self, line: &mut Line, count: u64) -> u64 {
        let base = match self.joined {
            Some((base, last)) if count == 0 => base.saturating_add(last).saturating_add(1),
            Some((base, _)) => base,
            None => 0,
        };
        self.joined = Some((base, count));
        let step = base.saturating_add(count);
        if line.has("clipped") {
            line.fields.push(Field::new("frames", (step as f64 + 1.0) * FRAMES_PER_UPDATE));
        }
        step
    }
}

fn is_of_obs_tower2(line: &Line) -> bool {
    let has = |name| line.has(name);
    let is_known = |name| is_among("test train mixmatch clipped entropy explained kl loss", name);
    (has("test") || ["clipped", "entropy", "explained"].into_iter().all(has))
        && line.fields.iter().all(|field| is_known(&field.name))
        && line.counts.len() == 1
}

/// obs-tower2 prints `floor=7` or `start=10 floor=3` for an episode. In the second form `floor`
/// counts the floors gained. Returns whether the line is one of these.
fn explain_episode(line: &mut Line) -> bool {
    match &line.fields[..] {
        [floor] if floor.name == "floor" => {}
        [start, gained] if start.name == "start" && gained.name == "floor" => {
            let floor = start.value + gained.value;
            let meant = [("start", start.value), ("gained", gained.value), ("floor", floor)];
            line.fields = meant.map(|(name, value)| Field::new(name, value)).into();
        }
        _ => return false,
    }
    line.starts_with_count = true;
    true
}
