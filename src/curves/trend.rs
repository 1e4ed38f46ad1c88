//! A few points of one metric, sampled so that a month's file costs no more than a day's.

use std::{ops::ControlFlow, path::Path};

use towerctl_run::{MetricLine, jsonl::Follower};

use crate::track::{Effect, Track};

const SAMPLES: u64 = 8;
/// A sample is the mean of this many values, or of those that [`SAMPLE_BYTES`] hold.
const SAMPLE_VALUES: usize = 32;
const SAMPLE_BYTES: u64 = 128 * 1024;

/// `length` is that of the file. Only the sampled lines are read, so an abandoned branch still shows
/// if its roll-back lies between two samples and the later one has passed its steps.
pub fn trend(path: &Path, length: u64, metric: &str) -> Vec<f64> {
    // The steps and values of each sample.
    let mut samples: Vec<Vec<(u64, f64)>> = vec![Vec::new(); SAMPLES as usize];
    let mut track = Track::default();
    for index in 0..SAMPLES {
        let [start, end] = [index, index + 1].map(|edge| length * edge / SAMPLES);
        // The first line is read from its middle, and so fails to parse.
        let visit = |text: &[u8], offset| {
            if let Ok(line) = MetricLine::parse(text) {
                let value = line.get(metric);
                let effect = value.map(|_| track.take(line.source, line.step));
                let abandoned = match effect {
                    Some(Effect::RollsBack) => Some(line.step),
                    Some(Effect::Replaces) => Some(0),
                    _ => line.marker.and_then(|marker| track.mark(marker, line.step)),
                };
                if let Some(from) = abandoned {
                    samples.iter_mut().for_each(|sample| sample.retain(|&(step, _)| step < from));
                }
                let value = value.filter(|_| effect != Some(Effect::Ignored));
                samples[index as usize].extend(value.map(|value| (line.step, value)));
            }
            let is_full = samples[index as usize].len() >= SAMPLE_VALUES;
            let more = !is_full && offset < end.min(start + SAMPLE_BYTES);
            if more { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        Follower::from_offset(path.to_owned(), start).read_lines_to(visit).ok();
    }
    samples.retain(|sample| !sample.is_empty());
    let mean = |sample: &Vec<(u64, f64)>| {
        sample.iter().map(|(_, value)| value).sum::<f64>() / sample.len() as f64
    };
    samples.iter().map(mean).collect()
}
