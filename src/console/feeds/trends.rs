//! The sparklines of the job table.

use std::{collections::BTreeMap, time::Duration};

use towerctl_curves::trend;
use towerctl_run::{Home, JobName};

use super::{Channels, Feed, Message, POLL};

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
    type Query = Vec<(JobName, String)>;

    fn poll(&mut self, query: &Self::Query, channels: &Channels<Self::Query>) -> Duration {
        for (job, metric) in query.iter().take_while(|_| !channels.is_superseded()) {
            let path = self.home.run(job).metrics_path();
            let length = path.metadata().map_or(0, |file| file.len());
            let is_fresh = |(name, then): &(String, u64)| {
                name == metric && length.abs_diff(*then) <= then / 50
            };
            if !self.sampled.get(job).is_some_and(is_fresh) {
                self.sampled.insert(job.clone(), (metric.clone(), length));
                channels.send(Message::Trend(job.clone(), trend(&path, length, metric)));
            }
        }
        4 * POLL
    }
}
