//! Showing jobs while a command waits: bars on a terminal, plain lines in a pipe.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use towerctl_run::JobName;
use towerctl_supervisor::{Client, Error, JobState, JobView, Overview};

use crate::{output, status};

const POLL: Duration = Duration::from_millis(100);
/// How often a pipe hears of a job whose state has not changed.
const LINE_EVERY: Duration = Duration::from_secs(15);
/// Requests in a row that may go unanswered. Each starts a supervisor if there is none.
const MAX_MISSES: u32 = 10;
const BAR_LENGTH: u64 = 1000;

/// Shows the jobs that `awaited` names until it returns `None`, and returns the last overview.
pub fn follow(
    client: &mut Client,
    awaited: impl Fn(&Overview) -> Option<Vec<JobName>>,
) -> Result<Overview> {
    let mut overview = Overview::default();
    let mut display = ProgressDisplay::new();
    let mut misses = 0;
    loop {
        match client.refresh(&mut overview) {
            Err(Error::Unreachable(_)) if misses < MAX_MISSES => misses += 1,
            refreshed => {
                refreshed?;
                misses = 0;
                let Some(names) = awaited(&overview) else { return Ok(overview) };
                display.show(&overview, &names)?;
            }
        }
        std::thread::sleep(POLL);
    }
}

/// As in `low: running, step 12, 24%, 3m left, floor 2.1`.
pub fn summary(job: &JobView) -> String {
    let mut parts = vec![job.state.to_string(), format!("step {}", job.step)];
    if !job.state.is_finished() {
        parts.extend(status::progress(job));
    }
    parts.extend(status::headline(job));
    parts.extend(job.reason.clone());
    format!("{}: {}", job.name, parts.join(", "))
}

struct ProgressDisplay {
    bars: Option<MultiProgress>,
    rows: BTreeMap<JobName, JobRow>,
}

enum JobRow {
    Bar(ProgressBar),
    Line { at: Instant, state: JobState, step: u64 },
}

impl ProgressDisplay {
    fn new() -> Self {
        let target = ProgressDrawTarget::stdout();
        let can_draw = io::stdout().is_terminal() && !target.is_hidden();
        let bars = can_draw.then(|| MultiProgress::with_draw_target(target));
        Self { bars, rows: BTreeMap::new() }
    }

    fn show(&mut self, overview: &Overview, names: &[JobName]) -> Result<()> {
        let ended: Vec<_> = self.rows.extract_if(.., |name, _| !names.contains(name)).collect();
        let ended: Vec<_> = ended.into_iter().filter_map(|(name, _)| overview.job(&name)).collect();
        for job in ended {
            match &self.bars {
                Some(bars) => bars.suspend(|| say!("{}", summary(job)))?,
                None => say!("{}", summary(job))?,
            }
        }
        names.iter().filter_map(|name| overview.job(name)).try_for_each(|job| self.update(job))
    }

    fn update(&mut self, job: &JobView) -> Result<()> {
        let row = match (self.rows.get(&job.name), &self.bars) {
            (Some(JobRow::Bar(bar)), _) => {
                bar.set_position((job.status.progress.unwrap_or(0.0) * BAR_LENGTH as f64) as u64);
                bar.set_message(output::printable(&summary(job)));
                return Ok(());
            }
            (Some(JobRow::Line { at, state, step }), _)
                if *state == job.state && (*step == job.step || at.elapsed() < LINE_EVERY) =>
            {
                return Ok(());
            }
            (_, Some(bars)) => {
                let style = ProgressStyle::with_template("[{bar:20}] {wide_msg}")?;
                let bar = ProgressBar::new(BAR_LENGTH).with_style(style.progress_chars("=> "));
                JobRow::Bar(bars.add(bar))
            }
            (_, None) => {
                say!("{}", summary(job))?;
                JobRow::Line { at: Instant::now(), state: job.state, step: job.step }
            }
        };
        self.rows.insert(job.name.clone(), row);
        Ok(())
    }
}
