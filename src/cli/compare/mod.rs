//! `towerctl compare`.

mod agents;
mod paired;

use std::{collections::BTreeMap, io};

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use towerctl_run::{Group, Home, JobName, Number, mean_and_error};
use towerctl_supervisor::{CheckpointView, Client, JobState, JobView};

use self::{
    agents::{Pooled, evaluation_of},
    paired::Pairing,
};
use crate::output::{self, escape_formula, figure, joined};

/// How many of a job's featured metrics are compared, unless the user names others.
const USUAL_METRICS: usize = 2;

#[derive(Args)]
pub struct Arguments {
    /// The groups of `--sweep`, or single jobs
    #[arg(required_unless_present = "paired", value_name = "GROUP")]
    names: Vec<JobName>,
    /// Compare two agents on the seeds that both were evaluated on. Each is an eval job, a
    /// checkpoint or a training job
    #[arg(long, num_args = 2, value_name = "AGENT", conflicts_with_all = ["names", "metric"])]
    paired: Vec<String>,
    /// A metric whose last value is compared. Repeat it for more [default: the first two featured]
    #[arg(long, short)]
    metric: Vec<String>,
    /// Print CSV: a line for each setting and metric, or with --paired for each seed
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The jobs that differ only in their seed.
#[derive(Serialize)]
struct SettingRow {
    group: JobName,
    setting: BTreeMap<String, String>,
    jobs: usize,
    /// Only these count, since the others' last values are from the middle of their runs.
    done: usize,
    metrics: BTreeMap<String, Estimate>,
    evaluation: Option<Pooled>,
}

#[derive(Serialize)]
struct Estimate {
    count: usize,
    mean: Number,
    standard_error: Option<Number>,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut client = Client::new(home);
        if let [first, second] = &self.paired[..] {
            let pairing = Pairing::of(&mut client, [first, second])?;
            return match self {
                Self { json: true, .. } => output::json(&pairing),
                Self { csv: true, .. } => pairing.print_csv(),
                _ => pairing.print(),
            };
        }
        let mut jobs = Vec::<JobView>::new();
        for name in &self.names {
            let mut called = client.jobs_called(name)?;
            called.retain(|job| jobs.iter().all(|known| known.name != job.name));
            jobs.extend(called);
        }
        let metrics = self.metrics(&jobs)?;
        let alone =
            |job: &JobView| Group { name: job.name.clone(), values: Vec::new(), parallel: None };
        let groups: Vec<_> =
            jobs.iter().map(|job| job.group.clone().unwrap_or(alone(job))).collect();
        let keys = output::distinct(groups.iter().flat_map(Group::setting).map(|value| &value.key));
        let rows = Group::by_setting(groups.iter().zip(&jobs)).into_iter();
        let checkpoints = client.checkpoints(None)?;
        let row = |(group, repeats): (_, Vec<_>)| {
            SettingRow::new(group, &repeats, &metrics, &checkpoints)
        };
        let rows: Vec<_> = rows.map(row).collect();
        match self {
            Self { json: true, .. } => output::json(&rows),
            Self { csv: true, .. } => print_csv(&rows, &keys, &metrics),
            _ => print_table(&rows, &keys, &metrics),
        }
    }

    fn metrics(&self, jobs: &[JobView]) -> Result<Vec<String>> {
        let known = output::distinct(jobs.iter().flat_map(|job| job.status.metrics.keys()));
        ensure!(!known.is_empty(), "there is nothing to compare: no metric has been reported yet");
        crate::options::check_metrics(self.metric.iter(), &known)?;
        let featured =
            jobs.iter().flat_map(|job| &job.status.featured).filter(|name| known.contains(name));
        let usual = output::distinct(featured.chain(&known)).into_iter().take(USUAL_METRICS);
        Ok(if self.metric.is_empty() {
            usual.collect()
        } else {
            output::distinct(self.metric.iter())
        })
    }
}

impl SettingRow {
    fn new(
        group: &Group,
        repeats: &[&JobView],
        metrics: &[String],
        checkpoints: &[CheckpointView],
    ) -> Self {
        let done = || repeats.iter().filter(|job| job.state == JobState::Done);
        let estimate = |name: &String| {
            let values: Vec<_> =
                done().filter_map(|job| Some(job.status.metrics.get(name)?.0)).collect();
            let count = values.len();
            let (mean, error) = mean_and_error(&values);
            let estimate =
                Estimate { count, mean: Number(mean), standard_error: error.map(Number) };
            (count > 0).then(|| (name.clone(), estimate))
        };
        Self {
            group: group.name.clone(),
            setting: group
                .setting()
                .map(|swept| (swept.key.clone(), swept.value.clone()))
                .collect(),
            jobs: repeats.len(),
            done: done().count(),
            metrics: metrics.iter().filter_map(estimate).collect(),
            evaluation: Pooled::of(
                repeats.iter().filter_map(|job| evaluation_of(&job.name, checkpoints)),
            ),
        }
    }

    /// The group, and its value of each of `keys`.
    fn cells(&self, keys: &[String]) -> Vec<String> {
        let values = keys.iter().map(|key| self.setting.get(key).cloned().unwrap_or_default());
        [self.group.to_string()].into_iter().chain(values).collect()
    }
}

fn print_table(rows: &[SettingRow], keys: &[String], metrics: &[String]) -> Result<()> {
    let shown = |Estimate { mean, standard_error, .. }: &Estimate| {
        joined([mean].into_iter().chain(standard_error).map(|number| figure(number.0)), " ± ")
    };
    let is_evaluated = rows.iter().any(|row| row.evaluation.is_some());
    let line = |row: &SettingRow| {
        let figures = metrics.iter().map(|name| output::or_dash(row.metrics.get(name).map(shown)));
        let figures = figures.chain(is_evaluated.then(|| output::or_dash(row.evaluation.as_ref())));
        [row.cells(keys), vec![format!("{}/{}", row.done, row.jobs)], figures.collect()].concat()
    };
    let mut headings = [&["GROUP".to_owned()], keys, &["DONE".to_owned()], metrics].concat();
    headings.extend(is_evaluated.then(|| "EVALUATION [95% INTERVAL]".to_owned()));
    output::table([headings].into_iter().chain(rows.iter().map(line)))
}

fn print_csv(rows: &[SettingRow], keys: &[String], metrics: &[String]) -> Result<()> {
    let mut csv = csv::Writer::from_writer(io::stdout().lock());
    let figures = ["metric", "count", "mean", "standard_error"];
    csv.write_record(["group"].into_iter().chain(keys.iter().map(String::as_str)).chain(figures))?;
    for (row, name) in rows.iter().flat_map(|row| metrics.iter().map(move |name| (row, name))) {
        let Some(Estimate { count, mean, standard_error }) = row.metrics.get(name) else {
            continue;
        };
        let error = joined(standard_error.map(|error| error.0), "");
        let figures = [name.clone(), count.to_string(), mean.0.to_string(), error];
        csv.write_record(row.cells(keys).iter().chain(&figures).map(|cell| escape_formula(cell)))?;
    }
    Ok(csv.flush()?)
}
