//! Histories against the plain list of values that they stand for.

mod cached;

use std::path::Path;

use proptest::{prelude::*, test_runner::RngSeed};
use tempfile::NamedTempFile;
use towerctl_run::{Episode, Status, jsonl::Appender};

use super::*;
use crate::{ClearRates, Latest, live_lines};

fn file_of(lines: impl IntoIterator<Item = String>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let text: String = lines.into_iter().map(|line| line + "\n").collect();
    std::fs::write(&file, text).unwrap();
    file
}

/// Without the cache.
fn read_afresh(path: &Path) -> History {
    let mut history = History::new(path.to_owned());
    history.read_more(u64::MAX).unwrap();
    history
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
    let history = read_afresh(file.path());
    assert!(history.live("loss").len() <= BUCKETS);

    let trace = history.trace("loss", &view(0.0, 50_000.0));

    assert_eq!(trace.nearest(12_100.0).unwrap().summary.max, 99.0);
    assert!(trace.nearest(12_100.0).unwrap().smoothed < 1.1);
    assert_eq!((trace.segments().count(), history.non_finite("loss")), (2, 1));
}

#[test]
fn a_zoom_reads_single_values_again() {
    let file = file_of((0..20_000).map(|step| loss(step, step as f64)));
    let history = read_afresh(file.path());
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
        let time = chrono::Utc::now();
        let end = end.to_owned();
        let (step, worker, seed, reward, steps) = Default::default();
        let episode = Episode { time, step, worker, seed, start_floor, floor, reward, steps, end };
        appender.append(&episode).unwrap();
    }
    let mut rates = ClearRates::new(file.path().to_owned());

    assert!(rates.refresh().unwrap());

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
        let mut lines = Vec::new();
        let mut live = Vec::new();
        let mut written = 0;
        for (updates, back, announced) in launches {
            let kept = (live.len() as f64 * (1.0 - back)) as usize;
            let announced = announced || kept + 1 >= live.len();
            live.truncate(kept);
            lines.extend(announced.then(|| resumed(kept as u64)));
            for _ in 0..=updates {
                written += 1;
                live.push(written as f64);
                lines.push(loss(live.len() as u64, written as f64));
                lines.push(format!(r#"{{"step":{},"other":0}}"#, written / 7));
            }
        }
        let file = file_of(lines);
        let mut history = History::new(file.path().to_owned());
        while history.bytes_read() < file.path().metadata().unwrap().len() {
            history.read_more(10_000).unwrap();
        }

        let mut next = 1;
        for bucket in history.live("loss") {
            prop_assert_eq!((bucket.first.step, bucket.last.step), (next, next + bucket.points() - 1));
            let extremes = (live[next as usize - 1], live[bucket.last.step as usize - 1]);
            prop_assert_eq!((bucket.summary.min, bucket.summary.max), extremes);
            next += bucket.points();
        }
        prop_assert_eq!(next - 1, live.len() as u64);
        let buckets = history.curves.items[0].branches().flatten();
        prop_assert_eq!(buckets.map(Bucket::points).sum::<u64>(), written);

        let middle = (live.len() / 2) as f64;
        let window = Interval { low: middle, high: middle + 50.0 };
        let finer = history.refined(Axis::Updates, window, || true)?.unwrap_or(history);
        for bucket in finer.live("loss").iter().filter(|it| window.contains(it.last.step as f64)) {
            prop_assert_eq!((bucket.points(), bucket.summary.last), (1, live[bucket.last.step as usize - 1]));
        }
    }

    /// Two curves from three sources. Steps mostly rise, and now and then fall back with or
    /// without notice.
    #[test]
    fn the_chart_the_export_and_the_status_agree(
        moves in prop::collection::vec((-3..6_i64, 0..2_usize, 0..40_u8), 1..300),
    ) {
        let mut steps = [0_u64; 2];
        let file = file_of(moves.into_iter().zip(0..).map(|((by, curve, sort), value)| {
            steps[curve] = steps[curve].saturating_add_signed(by);
            let step = steps[curve];
            let via = ["text", "table", "events"][usize::from(sort % 3).min(value / 50)];
            match sort {
                0 => resumed(step),
                1 => r#"{"step":0,"restarted":true}"#.to_owned(),
                _ => format!(r#"{{"step":{step},"via":"{via}","c{curve}":{value}}}"#),
            }
        }));
        let history = read_afresh(file.path());
        let mut status = Status::default();
        Latest::of_file(file.path())?.describe(&mut status, None);

        for name in ["c0", "c1"] {
            let drawn = history.live(name).iter().map(|bucket| (bucket.last.step, bucket.summary.last));
            let mut exported = Vec::new();
            live_lines(file.path(), |line| {
                exported.extend(line.get(name).map(|value| (line.step, value)));
                io::Result::Ok(())
            })?;
            prop_assert_eq!(&exported, &drawn.collect::<Vec<_>>());
            let latest = status.metrics.get(name).map(|value| value.0);
            prop_assert_eq!(latest, exported.last().map(|point| point.1));
        }
    }
}
