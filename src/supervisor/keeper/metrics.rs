//! Following a command's `metrics.jsonl`: its step, its latest values, and what is wrong in it.

use std::{collections::BTreeSet, ops::ControlFlow};

use towerctl_curves::Latest;
use towerctl_run::{Marker, MetricLine, RunDir, TensorBoard, jsonl::Follower};

/// A diverged network can turn a curve for each of its layers into NaN.
const MAX_DIVERGED: usize = 20;

pub struct Metrics {
    pub latest: Latest,
    follower: Follower,
    mirror: Option<TensorBoard>,
    diverged: BTreeSet<String>,
    has_warned: bool,
    has_resumed: bool,
}

/// What the new lines have shown, as sentences.
#[derive(Default)]
pub struct Findings {
    pub diverged: Vec<String>,
    pub warning: Option<String>,
}

impl Metrics {
    /// Before the command starts, so that all its lines are new.
    pub fn new(run: &RunDir, mirror: Option<TensorBoard>) -> Self {
        let path = run.metrics_path();
        let known = path.metadata().map_or(0, |metadata| metadata.len());
        Self {
            latest: Latest::of_file(&path).unwrap_or_default(),
            follower: Follower::from_offset(path, known),
            mirror,
            diverged: BTreeSet::new(),
            has_warned: false,
            has_resumed: false,
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.follower.offset()
    }

    pub fn read(&mut self) -> Findings {
        let mut findings = Findings::default();
        let mut follower = self.follower.clone();
        let visit = |bytes: &[u8]| {
            match MetricLine::parse(bytes) {
                Ok(line) => self.take(line, &mut findings),
                Err(_) if bytes.trim_ascii().is_empty() || self.has_warned => {}
                Err(error) => {
                    self.has_warned = true;
                    findings.warning = Some(format!(
                        "a line of metrics.jsonl is passed over ({error}): each must be an object \
                         with a whole step"
                    ));
                }
            }
            ControlFlow::Continue(())
        };
        follower.read_lines(visit).ok();
        self.follower = follower;
        findings
    }

    /// Drops the values that a `resumed` line has abandoned and that were not given again.
    pub fn settle(&mut self, run: &RunDir) {
        if self.has_resumed
            && let Ok(latest) = Latest::of_file(&run.metrics_path())
        {
            self.latest = latest;
        }
    }

    fn take(&mut self, mut line: MetricLine, findings: &mut Findings) {
        self.latest.take(&mut line);
        self.has_resumed |= line.marker == Some(Marker::Resumed);
        if let Some(mirror) = self.mirror.as_mut().filter(|_| !line.values.is_empty()) {
            mirror.append(&line).ok();
        }
        for (name, value) in line.values.iter().filter(|(_, value)| !value.is_finite()) {
            if self.diverged.len() < MAX_DIVERGED && self.diverged.insert(name.to_string()) {
                findings.diverged.push(format!("{name} is {value} at step {}", line.step));
            }
        }
    }
}
