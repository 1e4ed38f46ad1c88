//! `towerctl plot`: the console's curves as a PNG or SVG file.

mod chart;
mod clear_rates;
mod curves;
mod figure;
mod portrait;
mod seeds;
mod series;
mod text;

use std::{io::Cursor, path::PathBuf};

use anyhow::{Result, ensure};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use image::{ImageFormat, RgbImage};
use plotters::prelude::{BitMapBackend, SVGBackend};
use strum::VariantNames;
use towerctl_curves::{Axis, Scale, Smoothing};
use towerctl_run::{
    Home, JobName,
    files::{self, Durability},
};

use self::{
    chart::{Chart, Subject},
    figure::{Figure, Size},
    series::{Job, Series},
};
use crate::{
    options,
    output::{distinct, joined},
};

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
    /// Draw the clear rate of each floor: alone, or after the metrics that are named
    #[arg(long)]
    clear_rates: bool,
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
    /// Leave out the bands, and fit the scale to the lines
    #[arg(long)]
    no_band: bool,
    /// Of the whole picture, in pixels [default: 800x480 for each chart]
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    size: Option<Size>,
    /// A heading above the charts
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// The bottom axis's label. Give it once, or once for each chart
    #[arg(long, value_name = "TEXT")]
    x_label: Vec<String>,
    /// The side axis's label, in place of the chart's caption. Give it once, or once for each chart
    #[arg(long, value_name = "TEXT")]
    y_label: Vec<String>,
    /// A line's name in the legend. Give it once for each line
    #[arg(long, value_name = "TEXT")]
    legend: Vec<String>,
    /// Leave out the legend
    #[arg(long, conflicts_with = "legend")]
    no_legend: bool,
}

fn image_path(text: &str) -> Result<PathBuf, &'static str> {
    let known = [".png", ".svg"].iter().any(|ending| text.to_lowercase().ends_with(ending));
    known.then(|| text.into()).ok_or("the name must end in .png or .svg")
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut series = Series::load_all(&home, &self.jobs)?;
        self.name_lines(&mut series)?;
        let jobs: Vec<_> = series.iter().flat_map(|series| &series.jobs).collect();
        let usable = jobs.iter().all(|job| job.curves.history.usable(self.axis) == self.axis);
        let figure = Figure {
            charts: self.charts(&jobs)?,
            series,
            title: self.title.clone().unwrap_or_default(),
            has_legend: !self.no_legend,
            axis: if usable { self.axis } else { Axis::Updates },
            scale: if self.log { Scale::Logarithmic } else { Scale::Linear },
            smoothing: self.smoothing,
            band: !self.no_band,
        };
        files::replace(&self.output, &self.render(&figure)?, Durability::Synced)?;
        let names = joined(figure.charts.iter().map(|chart| chart.subject.name()), ", ");
        say!("wrote {names} to {}", self.output.display())
    }

    fn name_lines(&self, series: &mut [Series]) -> Result<()> {
        ensure!(
            self.legend.is_empty() || self.legend.len() == series.len(),
            "give --legend once for each line, in this order: {}",
            joined(series.iter().map(|series| &series.label), ", ")
        );
        for (series, label) in series.iter_mut().zip(&self.legend) {
            series.label.clone_from(label);
        }
        Ok(())
    }

    fn charts(&self, jobs: &[&Job]) -> Result<Vec<Chart>> {
        let subject = |up| match self.against.clone() {
            Some(across) => Subject::Portrait { across, up },
            None => Subject::Metric(up),
        };
        let mut subjects: Vec<_> = self.metrics(jobs)?.into_iter().map(subject).collect();
        if self.clear_rates {
            ensure!(
                jobs.iter().any(|job| !job.floors.is_empty()),
                "there are no clear rates to draw: no episode on the tower has been played"
            );
            subjects.push(Subject::ClearRates);
        }
        for (option, labels) in [("--x-label", &self.x_label), ("--y-label", &self.y_label)] {
            ensure!(
                labels.len() <= 1 || labels.len() == subjects.len(),
                "give {option} once, or once for each chart, in this order: {}",
                joined(subjects.iter().map(Subject::name), ", ")
            );
        }
        let chart = |(index, subject)| {
            let pick = |labels: &[String]| labels.get(index).or(labels.first()).cloned();
            Chart { subject, x_label: pick(&self.x_label), y_label: pick(&self.y_label) }
        };
        Ok(subjects.into_iter().enumerate().map(chart).collect())
    }

    fn metrics(&self, jobs: &[&Job]) -> Result<Vec<String>> {
        if self.clear_rates && self.metric.is_empty() {
            return Ok(Vec::new());
        }
        let known = distinct(jobs.iter().flat_map(|job| job.curves.history.metrics()));
        ensure!(!known.is_empty(), "there is nothing to draw: no metric has been reported yet");
        options::check_metrics(self.metric.iter().chain(&self.against), &known)?;
        ensure!(self.metric.len() <= MAX_CHARTS, "one picture holds at most {MAX_CHARTS} metrics");
        let featured = jobs.iter().flat_map(|job| &job.featured).filter(|it| known.contains(it));
        let choices = [distinct(self.metric.iter()), distinct(featured), known];
        let chosen = choices.into_iter().find(|names| !names.is_empty()).unwrap_or_default();
        Ok(chosen.into_iter().take(MAX_CHARTS).collect())
    }

    /// The bytes of the file.
    fn render(&self, figure: &Figure) -> Result<Vec<u8>> {
        let layout = figure.layout(self.size)?;
        let Size { width, height } = layout.size;
        if self.output.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg")) {
            let mut text = String::new();
            figure.draw(&layout, SVGBackend::with_string(&mut text, (width, height)))?;
            return Ok(text.into_bytes());
        }
        let mut picture = RgbImage::new(width, height);
        figure.draw(&layout, BitMapBackend::with_buffer(&mut picture, (width, height)))?;
        let mut png = Cursor::new(Vec::new());
        picture.write_to(&mut png, ImageFormat::Png)?;
        Ok(png.into_inner())
    }
}
