//! What happened to every job since the user last looked.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use towerctl_run::{
    Event, EventKind, Home, JobName,
    files::{self, Durability},
};
use towerctl_supervisor::Overview;

use crate::{
    format::{counted, joined},
    log::{Content, Direction, Filter, Scan, Selection, Source},
};

/// The newest are kept. The Logs screen has the rest.
const MAX_EVENTS: usize = 2000;
const VISIT_FILE: &str = "console.json";

#[derive(Serialize, Deserialize)]
struct LastVisit {
    last_look: DateTime<Utc>,
}

pub fn last_visit(home: &Home) -> Option<DateTime<Utc>> {
    files::read_json(&home.path().join(VISIT_FILE)).ok()?.map(|visit: LastVisit| visit.last_look)
}

/// If this fails, the next summary only reaches further back.
pub fn record_visit(home: &Home) {
    let visit = LastVisit { last_look: Utc::now() };
    files::write_json(&home.path().join(VISIT_FILE), &visit, Durability::Cached).ok();
}

#[derive(Clone, Debug)]
pub struct RecentEvents {
    pub since: DateTime<Utc>,
    pub until: DateTime<Utc>,
    /// Newest first, without routine checkpoints and all but each job's latest best.
    pub events: Vec<(JobName, Event)>,
}

impl RecentEvents {
    pub fn gather(home: &Home, overview: &Overview, since: DateTime<Utc>) -> Self {
        let mut events = Vec::new();
        for job in overview.jobs.iter().map(|job| &job.name) {
            let path = home.run(job).events_path();
            let mut scan = Scan::new(u64::MAX, Direction::Older);
            let limit = events.len() + MAX_EVENTS;
            let mut has_best = false;
            let mut visit = |content| {
                let Content::Event(event) = content else { return true };
                let beaten =
                    event.kind == EventKind::Best && std::mem::replace(&mut has_best, true);
                let recent = event.time > since;
                if recent && !beaten && event.kind != EventKind::Checkpoint {
                    events.push((job.clone(), event));
                }
                recent && events.len() < limit
            };
            let selection = Selection { path, source: Source::Events, filter: Filter::default() };
            while scan.advance(&selection, |entry| visit(entry.content)).is_ok_and(|over| !over) {}
            events.sort_by_key(|(_, event)| std::cmp::Reverse(event.time));
            events.truncate(MAX_EVENTS);
        }
        Self { since, until: Utc::now(), events }
    }

    /// The most serious first, as in `1 alert, tail failed, new best on low`.
    pub fn summary(&self) -> String {
        let jobs_with = |kind| {
            let events = self.events.iter().filter(move |(_, event)| event.kind == kind);
            events.map(|(job, _)| job).collect::<Vec<_>>()
        };
        let count = |kind, noun| {
            Some(jobs_with(kind).len()).filter(|&count| count > 0).map(|count| counted(count, noun))
        };
        let names = |kind| {
            let mut jobs = jobs_with(kind);
            jobs.sort();
            jobs.dedup();
            match jobs.len() {
                0 => None,
                1..=2 => Some(joined(jobs, " and ")),
                many => Some(counted(many, "job")),
            }
        };
        let parts = [
            names(EventKind::Failed).map(|jobs| format!("{jobs} failed")),
            count(EventKind::Alert, "alert"),
            names(EventKind::Crashed).map(|jobs| format!("{jobs} crashed")),
            names(EventKind::Parked).map(|jobs| format!("{jobs} parked")),
            count(EventKind::WorkerRestarted, "worker restart"),
            count(EventKind::Warning, "warning"),
            names(EventKind::Done).map(|jobs| format!("{jobs} done")),
            names(EventKind::Best).map(|jobs| format!("new best on {jobs}")),
        ];
        joined(parts.into_iter().flatten(), ", ")
    }
}
