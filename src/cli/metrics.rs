//! `towerctl metrics`.

use std::{borrow::Cow, io, ops::ControlFlow};

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use towerctl_run::{Home, JobName, MetricLine, Number, jsonl::Follower};

use crate::options;

#[derive(Args)]
pub struct Arguments {
    job: JobName,
    /// Only this metric
    #[arg(long, value_name = "METRIC")]
    name: Vec<String>,
    /// Include the points that were abandoned when the job went back to a checkpoint
    #[arg(long)]
    abandoned: bool,
    /// Print an array of points as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Point<'a> {
    step: u64,
    time: Option<f64>,
    name: Cow<'a, str>,
    value: Number,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let file = Follower::new(options::existing_run(&home, &self.job)?.metrics_path());
        if self.json {
            let mut separator = "";
            say!("[")?;
            self.each_point(file, |point| {
                let before = std::mem::replace(&mut separator, ",");
                say!("{before}{}", serde_json::to_string(&point)?)
            })?;
            return say!("]");
        }
        let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(io::stdout().lock());
        csv.write_record(["step", "time", "name", "value"])?;
        self.each_point(file, |mut point| {
            point.name = crate::output::inert(&point.name).into();
            Ok(csv.serialize(point)?)
        })?;
        Ok(csv.flush()?)
    }

    fn each_point(&self, file: Follower, mut visit: impl FnMut(Point) -> Result<()>) -> Result<()> {
        let ceilings = if self.abandoned { Vec::new() } else { ceilings(file.clone())? };
        let mut resumes = 0;
        each_line(file, |MetricLine { step, time, resumed, values }| {
            resumes += usize::from(resumed);
            if ceilings.get(resumes).is_some_and(|&ceiling| step > ceiling) {
                return Ok(());
            }
            (values.into_iter())
                .filter(|(name, _)| self.name.is_empty() || self.name.iter().any(|one| one == name))
                .try_for_each(|(name, value)| {
                    visit(Point { step, time, name, value: Number(value) })
                })
        })
    }
}

/// For the stretch before each resume, the last step that no later resume has abandoned.
fn ceilings(file: Follower) -> Result<Vec<u64>> {
    let mut steps = Vec::new();
    each_line(file, |line| {
        steps.extend(line.resumed.then_some(line.step));
        Ok(())
    })?;
    for index in (1..steps.len()).rev() {
        steps[index - 1] = steps[index - 1].min(steps[index]);
    }
    Ok(steps)
}

fn each_line(mut file: Follower, mut visit: impl FnMut(MetricLine) -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    file.read_lines(|line| {
        outcome = MetricLine::parse(line).map_or(Ok(()), &mut visit);
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}
