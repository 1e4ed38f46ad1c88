//! The sparklines of the job table, sampled so that a month's file costs no more than a day's.

use std::{collections::BTreeMap, ops::ControlFlow, path::Path, time::Duration};

use towerctl_run::{Home, JobName, MetricLine, jsonl::Follower};

use super::{Feed, Link, Message, POLL};

const SAMPLES: u64 = 8;
/// A sample is the mean of this many values, or of those that [`SAMPLE_BYTES`] hold.
const SAMPLE_VALUES: u32 = 32;
const SAMPLE_BYTES: u64 = 128 * 1024;

pub struct TrendFeed {
    home: Home,
    /// The metric and the file's length at each job's last sampling.
    sampled: BTreeMap<JobName, (String, u64)>,
}

impl TrendFeed {
    pub fn new(home: Home) -> Self {
        Self { home, sampled: BTreeMap::new() }
    }
}

impl Feed for TrendFeed {
    type Wish = Vec<(JobName, String)>;

    fn turn(&mut self, wish: &Self::Wish, link: &Link<Self::Wish>) -> Duration {
        for (job, metric) in wish.iter().take_while(|_| !link.is_superseded()) {
            let path = self.home.run(job).metrics_path();
            let length = path.metadata().map_or(0, |file| file.len());
            let is_fresh = |(name, then): &(String, u64)| {
                name == metric && length.abs_diff(*then) <= then / 50
            };
            if !self.sampled.get(job).is_some_and(is_fresh) {
                self.sampled.insert(job.clone(), (metric.clone(), length));
                link.send(Message::Trend(job.clone(), trend(&path, length, metric)));
            }
        }
        4 * POLL
    }
}

pub fn trend(path: &Path, length: u64, metric: &str) -> Vec<f64> {
    let mut samples: Vec<(u64, f64)> = Vec::new();
    for index in 0..SAMPLES {
        let [start, end] = [index, index + 1].map(|edge| length * edge / SAMPLES);
        let (mut step, mut sum, mut count) = (0, 0.0, 0);
        // The first line is read from its middle, and so fails to parse.
        let read = Follower::from_offset(path.to_owned(), start).read_lines_to(|text, offset| {
            if let Ok(line) = MetricLine::parse(text)
                && let Some(value) = line.get(metric)
            {
                (step, sum, count) = (line.step, sum + value, count + 1);
            }
            let more = count < SAMPLE_VALUES && offset < end.min(start + SAMPLE_BYTES);
            if more { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if read.is_ok() && count > 0 {
            // Samples past this step were rolled back.
            samples.retain(|&(earlier, _)| earlier < step);
            samples.push((step, sum / f64::from(count)));
        }
    }
    samples.into_iter().map(|(_, mean)| mean).collect()
}
