//! The evaluations that stand for jobs in a comparison.

use std::fmt;

use serde::Serialize;
use towerctl_run::{JobName, checkpoint::Evaluation, mean_and_margin};
use towerctl_supervisor::CheckpointView;

/// An `eval` job's own result, or else the latest of the job's latest checkpoint that has any.
pub fn evaluation_of<'a>(
    job: &JobName,
    checkpoints: &'a [CheckpointView],
) -> Option<&'a Evaluation> {
    let own = checkpoints.iter().filter(|view| view.reference.job == *job);
    // A pair's result stands on both of its checkpoints, and names the other.
    let mut all = checkpoints.iter().flat_map(|view| &view.evaluations);
    own.flat_map(|view| &view.evaluations).next_back().or_else(|| all.find(|it| it.job == *job))
}

/// The evaluations of the jobs that share a setting.
#[derive(Serialize)]
pub struct Pooled {
    metric: String,
    mean: f64,
    /// Half the width of the 95% interval: over the episodes of one job, or else over the jobs.
    margin: Option<f64>,
    jobs: usize,
    episodes: usize,
    conditions: Vec<String>,
}

impl Pooled {
    /// Those that measure something else than the first are left out.
    pub fn of<'a>(evaluations: impl Iterator<Item = &'a Evaluation>) -> Option<Self> {
        let mut evaluations = Vec::from_iter(evaluations);
        let first = *evaluations.first()?;
        evaluations.retain(|it| it.metric == first.metric && it.conditions == first.conditions);
        let (mean, margin) = match evaluations[..] {
            [only] => (only.mean, only.margin),
            _ => mean_and_margin(&Vec::from_iter(evaluations.iter().map(|it| it.mean))),
        };
        Some(Self {
            metric: first.metric.clone(),
            mean,
            margin,
            jobs: evaluations.len(),
            episodes: evaluations.iter().map(|it| it.episodes).sum(),
            conditions: first.conditions.clone(),
        })
    }
}

impl fmt::Display for Pooled {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.metric, with_interval(self.mean, self.margin))?;
        match self.jobs {
            1 => write!(formatter, " over {} episodes", self.episodes)?,
            jobs => write!(formatter, " over {jobs} jobs")?,
        }
        self.conditions.iter().try_for_each(|condition| write!(formatter, " {condition}"))
    }
}

/// In brackets, since `±` is the standard error in this table.
pub fn with_interval(mean: f64, margin: Option<f64>) -> String {
    let interval = margin.map(|margin| format!(" [{:.2}, {:.2}]", mean - margin, mean + margin));
    format!("{mean:.2}{}", interval.unwrap_or_default())
}
