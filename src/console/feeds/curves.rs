//! Loading and following the curves of the jobs on the screen.

use std::{io, sync::Arc, time::Duration};

use towerctl_curves::{Axis, Curves, Interval};
use towerctl_run::{Home, JobName, RunDir};

use super::{Channels, Feed, Message};

/// A new point rescales its chart, and so sends most of the screen down the link again.
const REFRESH: Duration = Duration::from_secs(3);
/// Jobs kept after they leave the screen, so that going back to one is instant.
const SPARE_JOBS: usize = 3;
/// A shorter metrics file is read again in a moment, so its job is not kept.
const SPARE_FILE_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CurvesQuery {
    pub jobs: Vec<JobName>,
    pub zoom: Option<(Axis, Interval)>,
}

struct FollowedJob {
    run: RunDir,
    whole: Curves,
    /// A finer copy, which is followed in place of `whole` while the zoom lasts.
    zoomed: Option<Curves>,
    zoom: Option<(Axis, Interval)>,
    sent: bool,
}

impl FollowedJob {
    fn advance(&mut self, query: &CurvesQuery, channels: &Channels<CurvesQuery>) -> io::Result<()> {
        if self.zoom != query.zoom {
            self.sent &= self.zoomed.take().is_none();
            self.zoom = None;
        }
        self.sent &= !self.zoomed.as_mut().unwrap_or(&mut self.whole).advance(&self.run)?;
        if let Some((axis, window)) = query.zoom
            && self.zoom.is_none()
            && self.whole.loading.is_none()
        {
            let finer = self.whole.history.refined(axis, window, || !channels.is_superseded())?;
            self.zoomed = finer.map(|history| Curves { history, ..self.whole.clone() });
            self.sent &= self.zoomed.is_none();
            self.zoom = query.zoom.filter(|_| !channels.is_superseded());
        }
        Ok(())
    }
}

pub struct CurvesFeed {
    home: Home,
    /// The most recently wanted last.
    followed: Vec<FollowedJob>,
    last_wanted: Vec<JobName>,
}

impl CurvesFeed {
    pub fn new(home: Home) -> Self {
        Self { home, followed: Vec::new(), last_wanted: Vec::new() }
    }

    fn take(&mut self, job: &JobName) -> FollowedJob {
        match self.followed.iter().position(|followed| followed.run.job() == job) {
            Some(index) => self.followed.remove(index),
            None => {
                let run = self.home.run(job);
                FollowedJob { whole: Curves::new(&run), run, zoomed: None, zoom: None, sent: false }
            }
        }
    }
}

impl Feed for CurvesFeed {
    type Query = CurvesQuery;

    fn poll(&mut self, query: &CurvesQuery, channels: &Channels<CurvesQuery>) -> Duration {
        // A job that is deleted may come back under the same name with other curves.
        self.followed.retain(|followed| followed.run.path().exists());
        self.followed.retain(|followed| {
            query.jobs.contains(followed.run.job())
                || followed.whole.history.bytes_read() >= SPARE_FILE_BYTES
        });
        let mut delay = REFRESH;
        for job in &query.jobs {
            let mut followed = self.take(job);
            let problem = followed.advance(query, channels).err().map(|error| error.to_string());
            let curves = followed.zoomed.as_ref().unwrap_or(&followed.whole);
            if !followed.sent || !self.last_wanted.contains(job) || problem.is_some() {
                channels.send(Message::Curves(
                    job.clone(),
                    Arc::new(Curves { problem: problem.clone(), ..curves.clone() }),
                ));
            }
            if curves.loading.is_some() && problem.is_none() {
                delay = Duration::ZERO;
            }
            followed.sent = problem.is_none();
            self.followed.push(followed);
        }
        self.followed.drain(..self.followed.len().saturating_sub(query.jobs.len() + SPARE_JOBS));
        self.last_wanted.clone_from(&query.jobs);
        delay
    }
}
