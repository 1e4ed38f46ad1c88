//! A few points of one metric, sampled so that a month's file costs no more than a day's.

use std::{ops::ControlFlow, path::Path};

use towerctl_run::{MetricLine, jsonl::Follower};

use crate::reader::abandons_from;

const SAMPLES: u64 = 8;
/// A sample is the mean of this many values, or of those that [`SAMPLE_BYTES`] hold.
const SAMPLE_VALUES: usize = 32;
const SAMPLE_BYTES: u64 = 128 * 1024;

/// `length` is that of the file. A roll-back is noticed only where one sample ends at a lower step
/// than the one before, so a short abandoned branch can still show.
pub fn trend(path: &Path, length: u64, metric: &str) -> Vec<f64> {
    let mut samples: Vec<(u64, f64)> = Vec::new();
    for index in 0..SAMPLES {
        let [start, end] = [index, index + 1].map(|edge| length * edge / SAMPLES);
        let mut last = MetricLine::default();
        let mut values = Vec::new();
        // The first line is read from its middle, and so fails to parse.
        let read = Follower::from_offset(path.to_owned(), start).read_lines_to(|text, offset| {
            if let Ok(line) = MetricLine::parse(text)
                && let Some(value) = line.get(metric)
            {
                last.step = line.step;
                values.push(value);
            }
            let more = values.len() < SAMPLE_VALUES && offset < end.min(start + SAMPLE_BYTES);
            if more { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if read.is_ok() && !values.is_empty() {
            if let Some(from) = samples.last().and_then(|&(step, _)| abandons_from(&last, step)) {
                samples.retain(|&(step, _)| step < from);
            }
            samples.push((last.step, values.iter().sum::<f64>() / values.len() as f64));
        }
    }
    samples.into_iter().map(|(_, mean)| mean).collect()
}
