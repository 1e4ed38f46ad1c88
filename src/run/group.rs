//! Sweeps: groups of jobs that differ in a few settings.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{JobName, settings::Assignment};

const MAX_JOBS: usize = 1000;

/// A job's place in its group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: JobName,
    /// This job's value of each swept key.
    pub values: Vec<Assignment>,
    /// How many of the group's jobs may run at once. `None` leaves that to the launcher.
    pub parallel: Option<usize>,
}

impl Group {
    /// The swept values but the seed. Jobs that share these are repeats of one experiment.
    pub fn setting(&self) -> impl Iterator<Item = &Assignment> {
        self.values.iter().filter(|value| value.key.rsplit('.').next() != Some("seed"))
    }

    pub fn repeats(&self, other: &Self) -> bool {
        self.name == other.name && self.setting().eq(other.setting())
    }

    /// As in `method=TS rate=0.1`, or the group's name if only the seed is swept.
    pub fn label(&self) -> String {
        let words = self.setting().map(|Assignment { key, value }| format!("{key}={value}"));
        words.reduce(|left, right| format!("{left} {right}")).unwrap_or(self.name.to_string())
    }

    /// Gathers the `jobs` that repeat each other, in order of first appearance.
    pub fn by_setting<'a, Job>(
        jobs: impl IntoIterator<Item = (&'a Self, Job)>,
    ) -> Vec<(&'a Self, Vec<Job>)> {
        let mut settings: Vec<(&Self, Vec<Job>)> = Vec::new();
        for (group, job) in jobs {
            match settings.iter_mut().find(|(known, _)| known.repeats(group)) {
                Some((_, repeats)) => repeats.push(job),
                None => settings.push((group, vec![job])),
            }
        }
        settings
    }
}

/// As in `study: seed=2 method=TS`.
impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:", self.name)?;
        self.values
            .iter()
            .try_for_each(|Assignment { key, value }| write!(formatter, " {key}={value}"))
    }
}

/// `key=a,b,c`, where `1..4` stands for `1,2,3,4`.
#[derive(Clone, Debug)]
pub struct Sweep {
    key: String,
    values: Vec<String>,
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Assignment { key, value } = text.parse().map_err(|_| "write it as key=a,b,c")?;
        let mut values = Vec::new();
        for item in value.split(',').map(str::trim) {
            let ends = item.split_once("..").map(|(low, high)| (low.parse::<u64>(), high.parse()));
            match ends {
                Some((Ok(low), Ok(high))) if low <= high => {
                    values.extend((low..=high).take(MAX_JOBS + 1).map(|number| number.to_string()));
                }
                _ if item.is_empty() => return Err("one of its values is empty".to_owned()),
                _ => values.push(item.to_owned()),
            }
            if values.len() > MAX_JOBS {
                return Err(too_many());
            }
        }
        match (1..values.len()).find(|&index| values[..index].contains(&values[index])) {
            Some(index) => Err(format!("it has {} twice", values[index])),
            None => Ok(Self { key, values }),
        }
    }
}

impl Sweep {
    /// Every combination of values. The first sweep changes slowest.
    pub fn product(sweeps: &[Self]) -> Result<Vec<Vec<Assignment>>, String> {
        let mut combinations: Vec<Vec<Assignment>> = vec![Vec::new()];
        for Self { key, values } in sweeps {
            if combinations[0].iter().any(|earlier| earlier.key == *key) {
                return Err(format!("{key} is swept twice"));
            } else if combinations.len() * values.len() > MAX_JOBS {
                return Err(too_many());
            }
            let extend = |earlier: &Vec<Assignment>| {
                let with = |value| [&earlier[..], &[Assignment::new(key, value)]].concat();
                values.iter().map(with).collect::<Vec<_>>()
            };
            combinations = combinations.iter().flat_map(extend).collect();
        }
        Ok(combinations)
    }
}

fn too_many() -> String {
    format!("a sweep makes at most {MAX_JOBS} jobs")
}
