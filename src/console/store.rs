//! What the console knows about the home, and which job the user is looking at.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::{DateTime, FixedOffset, Utc};
use ratatui::text::Span;
use towerctl_curves::Curves;
use towerctl_kinds::Kind;
use towerctl_run::{Home, JobName};
use towerctl_supervisor::{CheckpointView, JobState, JobView, Overview};

use crate::{
    feeds::{Presets, RecentEvents},
    format,
    log::Filter,
    theme,
};

/// A running job writes its status every second, so after this long it counts as silent.
const SILENT_SECONDS: i64 = 15;

pub struct Store {
    pub home: Home,
    pub now: DateTime<FixedOffset>,
    pub overview: Arc<Overview>,
    /// Since when, and why, the supervisor is out of reach.
    pub lost: Option<(DateTime<Utc>, String)>,
    /// By job, newest first.
    pub checkpoints: Vec<CheckpointView>,
    /// `None` until config.toml has been read.
    pub presets: Option<Result<Arc<Presets>, String>>,
    pub curves: BTreeMap<JobName, Arc<Curves>>,
    pub trends: BTreeMap<JobName, Vec<f64>>,
    pub recent: Option<RecentEvents>,
    /// Follows the user from screen to screen.
    pub selected: Option<JobName>,
    /// The selected job, while the cursor is on the row of its open group instead.
    pub stands_for_group: Option<JobName>,
    pub open_groups: BTreeSet<JobName>,
    /// The curves of the first few are drawn beside the selected job's.
    pub marked: Vec<JobName>,
    /// Whether a job of a group is drawn without the rest of it.
    pub ungrouped: bool,
    pub job_filter: Filter,
    pub show_archived: bool,
}

impl Store {
    pub fn new(home: Home) -> Self {
        Self {
            home,
            now: DateTime::default(),
            overview: Arc::default(),
            lost: None,
            checkpoints: Vec::new(),
            presets: None,
            curves: BTreeMap::new(),
            trends: BTreeMap::new(),
            recent: None,
            selected: None,
            stands_for_group: None,
            open_groups: BTreeSet::new(),
            marked: Vec::new(),
            ungrouped: false,
            job_filter: Filter::default(),
            show_archived: false,
        }
    }

    pub fn has_connected(&self) -> bool {
        self.overview.revision.is_some()
    }

    /// The presets, or what is wrong with config.toml.
    pub fn presets(&self) -> Result<&Arc<Presets>, String> {
        self.presets.as_ref().ok_or("Reading config.toml…")?.as_ref().map_err(Clone::clone)
    }

    pub fn job(&self) -> Option<&JobView> {
        self.overview.job(self.selected.as_ref()?)
    }

    /// The jobs that the Jobs screen lists, oldest first.
    pub fn listed(&self) -> Vec<&JobView> {
        let matches = |job: &JobView| {
            self.job_filter.is_empty()
                || self.job_filter.accepts_text(&format!("{} {} {}", job.name, job.kind, job.state))
        };
        let jobs = self.overview.jobs.iter();
        jobs.filter(|job| (self.show_archived || !job.archived) && matches(job)).collect()
    }

    /// Selects the listed job at the index that `choose` gives for the present one and the count.
    pub fn select(&mut self, choose: impl FnOnce(usize, usize) -> usize) {
        let listed = self.listed();
        let index = listed.iter().position(|job| Some(&job.name) == self.selected.as_ref());
        if !listed.is_empty() {
            let chosen = listed.get(choose(index.unwrap_or(0), listed.len()));
            self.selected = chosen.map(|job| job.name.clone());
        }
    }

    /// Moves the selection to the newest live job, or else the newest, if its job is not listed.
    pub fn keep_selection_listed(&mut self) {
        let listed = self.listed();
        if !listed.iter().any(|job| Some(&job.name) == self.selected.as_ref()) {
            let newest = listed.into_iter().max_by_key(|job| job.state.is_live());
            self.selected = newest.map(|job| job.name.clone());
        }
    }

    pub fn age(&self, time: DateTime<Utc>) -> String {
        format::age(self.now.to_utc() - time)
    }

    /// The time of day, with the date unless that is today.
    pub fn clock(&self, time: DateTime<Utc>) -> String {
        let local = time.with_timezone(self.now.offset());
        let today = local.date_naive() == self.now.date_naive();
        local.format(if today { "%H:%M:%S" } else { "%b %d %H:%M" }).to_string()
    }

    /// Whether a job that should be writing its status has stopped doing so.
    pub fn is_silent(&self, job: &JobView) -> bool {
        let heard = job.status.heartbeat.max(job.since);
        let known_until = self.lost.as_ref().map_or(self.now.to_utc(), |(since, _)| *since);
        job.state.is_live()
            && job.kind != Kind::Exec
            && (known_until - heard).num_seconds() > SILENT_SECONDS
    }

    /// A job's state as a word, with how long it has lasted where that matters.
    pub fn state(&self, job: &JobView) -> Span<'static> {
        let lasting = format!("{} {}", job.state, self.age(job.since));
        match job.state {
            _ if job.archived => Span::styled("archived", theme::DIM),
            _ if self.is_silent(job) => {
                let heard = job.status.heartbeat.max(job.since);
                Span::styled(format!("silent {}", self.age(heard)), theme::BAD)
            }
            JobState::Running => Span::styled(job.state.to_string(), theme::GOOD),
            JobState::Done | JobState::Stopped => Span::raw(job.state.to_string()),
            JobState::Failed => Span::styled(lasting, theme::BAD),
            JobState::Queued | JobState::Pausing | JobState::Paused | JobState::Parked => {
                Span::styled(lasting, theme::WARNING)
            }
        }
    }
}

/// The metric that best tells whether a job is learning.
pub fn headline(job: &JobView) -> Option<(&str, f64)> {
    let metrics = &job.status.metrics;
    let mut names = job.status.featured.iter().chain(metrics.keys());
    names.find_map(|name| Some((name.as_str(), metrics.get(name)?.0)))
}

pub fn headline_text(job: &JobView) -> Option<String> {
    headline(job).map(|(name, value)| format!("{name} {}", format::number(value)))
}

pub fn metric(job: &JobView, name: &str) -> Option<f64> {
    job.status.metrics.get(name).map(|number| number.0)
}

pub fn plays_episodes(job: &JobView) -> bool {
    let reports = |name| metric(job, name).is_some();
    !job.status.workers.is_empty() || reports("reward") || reports("episodes")
}
