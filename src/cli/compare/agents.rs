//! The evaluations that stand for jobs in a comparison.

use std::fmt;

use serde::Serialize;
use towerctl_run::{CheckpointRef, JobName, checkpoint::Evaluation, mean_and_margin};
use towerctl_supervisor::CheckpointView;

type Scored<'a> = (&'a CheckpointRef, &'a Evaluation);

/// An `eval` job's own result, or else the latest of the job's latest checkpoint that has any.
pub fn evaluation_of<'a>(job: &JobName, checkpoints: &'a [CheckpointView]) -> Option<Scored<'a>> {
    let all = || {
        checkpoints.iter().flat_map(|view| view.evaluations.iter().map(|it| (&view.reference, it)))
    };
    // A pair's result stands on both of its checkpoints, and names the other.
    all()
        .rfind(|(checkpoint, _)| checkpoint.job == *job)
        .or_else(|| all().find(|(_, it)| it.job == *job))
}

/// The evaluations of the jobs that share a setting.
#[derive(Serialize)]
pub struct Pooled {
    metric: String,
    mean: f64,
    /// Half the width of the 95% interval: over the episodes of one job, or else over the jobs.
    margin: Option<f64>,
    checkpoints: Vec<CheckpointRef>,
    episodes: usize,
    conditions: Vec<String>,
}

impl Pooled {
    /// Those that measure something else than the first are left out.
    pub fn of<'a>(scored: impl Iterator<Item = Scored<'a>>) -> Option<Self> {
        let mut scored = Vec::from_iter(scored);
        let (_, first) = *scored.first()?;
        scored.retain(|(_, it)| it.metric == first.metric && it.conditions == first.conditions);
        let (checkpoints, evaluations): (Vec<_>, Vec<_>) = scored.into_iter().unzip();
        let (mean, margin) = match evaluations[..] {
            [only] => (only.mean, only.margin),
            _ => mean_and_margin(&Vec::from_iter(evaluations.iter().map(|it| it.mean))),
        };
        Some(Self {
            metric: first.metric.clone(),
            mean,
            margin,
            checkpoints: checkpoints.into_iter().cloned().collect(),
            episodes: evaluations.iter().map(|it| it.episodes).sum(),
            conditions: first.conditions.clone(),
        })
    }
}

impl fmt::Display for Pooled {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.metric, with_interval(self.mean, self.margin))?;
        match &self.checkpoints[..] {
            [only] => {
                write!(
                    formatter,
                    " over {} episodes of {}:{}",
                    self.episodes, only.job, only.step
                )?;
            }
            several => write!(formatter, " over {} jobs", several.len())?,
        }
        self.conditions.iter().try_for_each(|condition| write!(formatter, " {condition}"))
    }
}

/// In brackets, since `±` is the standard error in this table.
pub fn with_interval(mean: f64, margin: Option<f64>) -> String {
    let interval = margin.map(|margin| format!(" [{:.2}, {:.2}]", mean - margin, mean + margin));
    format!("{mean:.2}{}", interval.unwrap_or_default())
}
