//! The curves in a command's output, as it is printed.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use towerctl_curves::sources::{MetricWriter, Printed};
use towerctl_kinds::CurveSettings;
use towerctl_run::{
    EventKind, RunDir,
    files::{self, Durability},
};

use super::Gauges;

/// Points may take this much beside twice the output. Past it they are thinned.
const FREE_BYTES: u64 = 1 << 20;
/// Thinned curves get a point this often, and the reader's state is saved.
const CATCH_UP: Duration = Duration::from_secs(1);

pub struct PrintedCurves {
    run: RunDir,
    gauges: Arc<Gauges>,
    printed: Printed,
    writer: MetricWriter,
    caught_up: Instant,
    is_behind: bool,
    has_thinned: bool,
}

impl PrintedCurves {
    pub fn new(run: &RunDir, settings: &CurveSettings, gauges: Arc<Gauges>) -> Self {
        let has_points = run.metrics_path().metadata().is_ok_and(|file| file.len() > 0);
        let mut printed = files::read_json(&state_path(run)).ok().flatten().unwrap_or_else(|| {
            let mut printed = Printed::default();
            printed.is_unmarked = has_points;
            printed
        });
        let mut writer = MetricWriter::new(run.metrics_path());
        printed.pattern = settings.pattern.as_ref().and_then(|pattern| pattern.parse().ok());
        printed.restart(&mut writer);
        if has_points {
            writer.restart();
        }
        let mut curves = Self {
            run: run.clone(),
            gauges,
            printed,
            writer,
            caught_up: Instant::now(),
            is_behind: false,
            has_thinned: false,
        };
        curves.catch_up();
        curves
    }

    pub fn carried_steps(&self) -> u64 {
        self.printed.carried_steps()
    }

    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    pub fn read(&mut self, bytes: &[u8]) {
        let output = self.gauges.output_bytes.fetch_add(bytes.len() as u64, Relaxed);
        self.printed.is_thinning = self.writer.bytes() > FREE_BYTES + 2 * output;
        if !self.printed.is_thinning {
            self.printed.catch_up(&mut self.writer);
        } else if !std::mem::replace(&mut self.has_thinned, true) {
            let text = "its lines are so many and so short that only some of them become points";
            self.gauges.record(&self.run, EventKind::Warning, text);
        }
        self.printed.time = Some(chrono::Utc::now().timestamp_millis() as f64 / 1000.0);
        self.printed.read(bytes, &mut self.writer);
        self.is_behind = true;
        if self.caught_up.elapsed() >= CATCH_UP {
            self.catch_up();
        }
    }

    pub fn catch_up(&mut self) {
        self.printed.catch_up(&mut self.writer);
        self.is_behind = !self.writer.flush();
        self.caught_up = Instant::now();
        files::write_json(&state_path(&self.run), &self.printed, Durability::Cached).ok();
    }

    pub fn finish(mut self) {
        self.printed.finish(&mut self.writer);
        self.catch_up();
        self.writer.finish().ok();
        if let Some(text) = self.printed.passed_over() {
            self.gauges.record(&self.run, EventKind::Note, &text);
        }
    }
}

fn state_path(run: &RunDir) -> PathBuf {
    run.path().join("printed.json")
}
