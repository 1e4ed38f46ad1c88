//! `towerctl plot`: the console's curves as a PNG or SVG file.

mod curves;
mod figure;
mod portrait;

use std::{io::Cursor, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use image::{ImageFormat, RgbImage};
use plotters::prelude::{BitMapBackend, SVGBackend};
use strum::VariantNames;
use towerctl_curves::{Axis, Curves, Scale, Smoothing};
use towerctl_run::{
    Group, Home, JobName,
    files::{self, Durability},
};
use towerctl_supervisor::Client;

use self::figure::{Figure, Series};
use crate::{options, output::distinct};

/// More charts than this would not be readable, and would take much memory to draw.
const MAX_CHARTS: usize = 24;

#[derive(Args)]
pub struct Arguments {
    /// The jobs to overlay. A group has a line for each setting, which is the mean over its seeds
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<JobName>,
    /// The .png or .svg file to write
    #[arg(long, short, value_name = "FILE", value_parser = image_path)]
    output: PathBuf,
    /// A metric to draw. Repeat it for more [default: those that the jobs feature]
    #[arg(long, short, alias = "name")]
    metric: Vec<String>,
    /// What to draw against. Jobs that count no frames are drawn against updates
    #[arg(long, short = 'x', default_value_t)]
    #[arg(value_parser = PossibleValuesParser::new(Axis::VARIANTS).try_map(|name| name.parse::<Axis>()))]
    axis: Axis,
    /// Draw against this metric instead, which for a game's players gives a phase portrait
    #[arg(long, value_name = "METRIC", conflicts_with = "axis")]
    against: Option<String>,
    /// How much to smooth the line
    #[arg(long, default_value_t)]
    #[arg(value_parser = PossibleValuesParser::new(Smoothing::VARIANTS).try_map(|name| name.parse::<Smoothing>()))]
    smoothing: Smoothing,
    /// Use a logarithmic scale
    #[arg(long)]
    log: bool,
    /// Leave out the min/max band, and fit the scale to the line
    #[arg(long)]
    no_band: bool,
}

fn image_path(text: &str) -> Result<PathBuf, &'static str> {
    let known = [".png", ".svg"].iter().any(|ending| text.to_lowercase().ends_with(ending));
    known.then(|| text.into()).ok_or("the name must end in .png or .svg")
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut lines = Vec::new();
        for name in &self.jobs {
            lines.extend(lines_of(&home, name)?);
        }
        let count = lines.len();
        let most = figure::COLOURS.len();
        ensure!(
            count <= most,
            "that is {count} lines, and a picture holds {most}: name single jobs"
        );
        let mut series = Vec::new();
        let mut featured = Vec::new();
        for (label, names) in lines {
            let mut jobs = Vec::new();
            for name in names {
                let run = options::existing_run(&home, &name)?;
                let curves = Curves::load(&run);
                jobs.push(curves.with_context(|| format!("cannot read the curves of {name}"))?);
                featured.extend(run.read_status()?.unwrap_or_default().featured);
            }
            series.push(Series { label, jobs });
        }
        let jobs: Vec<_> = series.iter().flat_map(|series| &series.jobs).collect();
        let usable = jobs.iter().all(|job| job.history.usable(self.axis) == self.axis);
        let figure = Figure {
            metrics: self.metrics(&jobs, &featured)?,
            series,
            against: self.against.clone(),
            axis: if usable { self.axis } else { Axis::Updates },
            scale: if self.log { Scale::Logarithmic } else { Scale::Linear },
            smoothing: self.smoothing,
            band: !self.no_band,
        };
        let (width, height) = figure.size();
        let mut file = Cursor::new(Vec::new());
        if self.output.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg")) {
            let mut text = String::new();
            figure.draw(SVGBackend::with_string(&mut text, (width, height)))?;
            *file.get_mut() = text.into_bytes();
        } else {
            let mut picture = RgbImage::new(width, height);
            figure.draw(BitMapBackend::with_buffer(&mut picture, (width, height)))?;
            picture.write_to(&mut file, ImageFormat::Png)?;
        }
        files::replace(&self.output, file.get_ref(), Durability::Synced)?;
        say!("wrote {} to {}", figure.metrics.join(", "), self.output.display())
    }

    fn metrics(&self, jobs: &[&Curves], featured: &[String]) -> Result<Vec<String>> {
        let known = distinct(jobs.iter().flat_map(|job| job.history.metrics()));
        ensure!(!known.is_empty(), "there is nothing to draw: no metric has been reported yet");
        options::check_metrics(self.metric.iter().chain(&self.against), &known)?;
        ensure!(self.metric.len() <= MAX_CHARTS, "one picture holds at most {MAX_CHARTS} metrics");
        let featured = featured.iter().filter(|name| known.contains(name));
        let choices = [distinct(self.metric.iter()), distinct(featured), known];
        let chosen = choices.into_iter().find(|names| !names.is_empty()).unwrap_or_default();
        Ok(chosen.into_iter().take(MAX_CHARTS).collect())
    }
}

/// The label and the jobs of each line. Only a group needs the supervisor.
fn lines_of(home: &Home, name: &JobName) -> Result<Vec<(String, Vec<JobName>)>> {
    if home.run(name).path().is_dir() {
        return Ok(vec![(name.to_string(), vec![name.clone()])]);
    }
    let jobs = Client::new(home.clone()).jobs_called(name)?;
    let members = jobs.iter().filter_map(|job| Some((job.group.as_ref()?, job.name.clone())));
    Ok(Group::by_setting(members).into_iter().map(|(group, jobs)| (group.label(), jobs)).collect())
}
