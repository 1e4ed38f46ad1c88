//! Histories against the plain list of values that they stand for.

use std::fmt::Write;

use proptest::{prelude::*, test_runner::RngSeed};
use tempfile::NamedTempFile;
use towerctl_run::{Episode, jsonl::Appender};

use super::*;

fn file_of(lines: impl IntoIterator<Item = String>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let text = lines.into_iter().fold(String::new(), |mut text, line| {
        writeln!(text, "{line}").unwrap();
        text
    });
    std::fs::write(&file, text).unwrap();
    file
}

fn loss(step: u64, value: f64) -> String {
    format!(r#"{{"step":{step},"loss":{value}}}"#)
}

fn resumed(step: u64) -> String {
    format!(r#"{{"step":{step},"resumed":true}}"#)
}

fn view(low: f64, high: f64) -> View {
    let window = Interval { low, high };
    View { axis: Axis::Updates, window, columns: 100, smoothing: Smoothing::Heavy }
}

#[test]
fn one_spike_and_one_nan_stay_visible_among_many_points() {
    let value = |step| match step {
        12_345 => 99.0,
        30_000 => f64::NAN,
        _ => 1.0,
    };
    let file = file_of((0..50_000).map(|step| loss(step, value(step))));
    let history = History::load(file.path()).unwrap();
    assert!(history.live.len() <= SLICES);

    let trace = history.trace("loss", &view(0.0, 50_000.0));

    assert_eq!(trace.nearest(12_100.0).unwrap().summary.max, 99.0);
    assert!(trace.nearest(12_100.0).unwrap().smoothed < 1.1);
    assert_eq!((trace.stretches().count(), history.non_finite("loss")), (2, 1));
}

#[test]
fn a_zoom_reads_single_values_again() {
    let file = file_of((0..20_000).map(|step| loss(step, step as f64)));
    let history = History::load(file.path()).unwrap();
    let view = view(7000.0, 7050.0);
    assert!(history.trace("loss", &view).points.len() < 10);

    let finer = history.refined(view.axis, view.window, || true).unwrap().unwrap();

    let summary = finer.trace("loss", &view).nearest(7013.0).unwrap().summary;
    assert_eq!((summary.min, summary.max), (7013.0, 7013.0));
}

#[test]
fn clear_rates_count_each_floor_reached_and_no_unfinished_try() {
    let file = NamedTempFile::new().unwrap();
    let mut appender = Appender::open(file.path()).unwrap();
    for (start_floor, floor, end) in [(0, 2, "time out"), (1, 1, "time out"), (0, 1, Episode::CUT)]
    {
        let (time, end) = (chrono::Utc::now(), end.to_owned());
        let (step, worker, seed, reward, steps) = Default::default();
        let episode = Episode { time, step, worker, seed, start_floor, floor, reward, steps, end };
        appender.append(&episode).unwrap();
    }
    let mut rates = ClearRates::new(file.path().to_owned());

    assert!(rates.catch_up().unwrap());

    let playing = towerctl_run::WorkerStatus { start_floor: 1, floor: 2, ..Default::default() };
    let records = rates.records(&[playing]);
    let counts: Vec<_> = records.iter().map(|floor| (floor.cleared, floor.tried)).collect();
    assert_eq!(counts, [(2, 2), (2, 3), (0, 1)]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each launch runs some updates, then goes back by a share of all that there are.
    #[test]
    fn roll_backs_cut_exactly(
        launches in prop::collection::vec((0..4000_u64, 0.0..1.0_f64, any::<bool>()), 1..6),
    ) {
        let (mut lines, mut live, mut written) = (Vec::new(), Vec::new(), 0);
        for (updates, back, announced) in launches {
            let kept = (live.len() as f64 * (1.0 - back)) as usize;
            let announced = announced || kept + 1 >= live.len();
            live.truncate(kept);
            lines.extend(announced.then(|| resumed(kept as u64)));
            for _ in 0..=updates {
                written += 1;
                live.push(written as f64);
                lines.push(loss(live.len() as u64, written as f64));
            }
        }
        let file = file_of(lines);
        let mut history = History::new(file.path().to_owned());
        while history.bytes_read() < file.path().metadata().unwrap().len() {
            history.read_more(10_000).unwrap();
        }

        let mut next = 1;
        for slice in &history.live {
            prop_assert_eq!((slice.first.step, slice.last.step), (next, next + slice.lines - 1));
            let extremes = (live[next as usize - 1], live[slice.last.step as usize - 1]);
            prop_assert_eq!((slice.summary(0).min, slice.summary(0).max), extremes);
            next += slice.lines;
        }
        prop_assert_eq!(next - 1, live.len() as u64);
        let lines: u64 = history.strands().flatten().map(|slice| slice.lines).sum();
        prop_assert_eq!(lines, written);
    }
}
