//! `towerctl metrics`.

use std::{borrow::Cow, io, path::Path};

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use towerctl_curves::{all_lines, live_lines};
use towerctl_run::{Home, JobName, MetricLine, Number};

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
struct Record<'a> {
    step: u64,
    time: Option<f64>,
    name: Cow<'a, str>,
    value: Number,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let file = options::existing_run(&home, &self.job)?.metrics_path();
        if self.json {
            let mut separator = "";
            say!("[")?;
            self.each_point(&file, |point| {
                let before = std::mem::replace(&mut separator, ",");
                say!("{before}{}", serde_json::to_string(&point)?)
            })?;
            return say!("]");
        }
        let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(io::stdout().lock());
        csv.write_record(["step", "time", "name", "value"])?;
        self.each_point(&file, |mut point| {
            point.name = crate::output::escape_formula(&point.name).into();
            Ok(csv.serialize(point)?)
        })?;
        Ok(csv.flush()?)
    }

    fn each_point(&self, file: &Path, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let mut unseen = self.name.clone();
        let visit_line = |line: MetricLine| {
            for (name, value) in line.values {
                if self.name.is_empty() || self.name.iter().any(|wanted| *wanted == name) {
                    unseen.retain(|wanted| *wanted != name);
                    visit(Record { step: line.step, time: line.time, name, value: Number(value) })?;
                }
            }
            Ok(())
        };
        let read =
            if self.abandoned { all_lines(file, visit_line) } else { live_lines(file, visit_line) };
        let advice = |name| {
            format!("{name:?} has no points; `towerctl status {}` lists the metrics", self.job)
        };
        read.inspect(|()| crate::output::warn(&Vec::from_iter(unseen.iter().map(advice))))
    }
}
