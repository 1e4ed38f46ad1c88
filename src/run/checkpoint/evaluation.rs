//! A checkpoint's score on episodes that its training never saw.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::JobName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// The job that played the episodes.
    pub job: JobName,
    pub metric: String,
    pub mean: f64,
    /// Half the width of the mean's 95% interval. One episode has none.
    pub margin: Option<f64>,
    pub episodes: usize,
    /// What sets it apart from the usual evaluation of one agent, as in `with tail:40`.
    pub conditions: Vec<String>,
}

impl Evaluation {
    /// As in `21.80 ± 0.52`.
    pub fn score(&self) -> String {
        let margin = self.margin.map(|margin| format!(" ± {margin:.2}")).unwrap_or_default();
        format!("{:.2}{margin}", self.mean)
    }

    /// The score, and whatever it takes to read it rightly in a table.
    pub fn brief(&self) -> String {
        [&[self.score()], &self.conditions[..]].concat().join(" ")
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job, metric, episodes, .. } = self;
        let interval = if self.margin.is_some() { " (95% interval)" } else { "" };
        let plural = if *episodes == 1 { "" } else { "s" };
        write!(formatter, "{metric} {}{interval} over {episodes} episode{plural}", self.score())?;
        self.conditions.iter().try_for_each(|condition| write!(formatter, " {condition}"))?;
        write!(formatter, ", by {job}")
    }
}
