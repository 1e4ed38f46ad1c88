//! Loading and following the curves of the jobs on the screen.

use std::{io, sync::Arc, time::Duration};

use towerctl_run::{Home, JobName, RunDir};

use super::{Feed, Link, Message};
use crate::history::{Axis, ClearRates, History, Interval, Marks};

/// Read between two pictures of a curve that is still loading.
const TURN_BYTES: u64 = 16 << 20;
/// A new point rescales its chart, and so sends most of the screen down the link again.
const REFRESH: Duration = Duration::from_secs(3);
/// Jobs kept after they leave the screen, so that going back to one is instant.
const SPARE_JOBS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CourseWish {
    pub jobs: Vec<JobName>,
    pub zoom: Option<(Axis, Interval)>,
}

/// All that a job's charts show.
#[derive(Clone, Debug)]
pub struct Course {
    pub history: History,
    pub marks: Marks,
    pub floors: ClearRates,
    /// The share of the metrics file that is read, until all is.
    pub loading: Option<f64>,
    pub problem: Option<String>,
}

impl Course {
    pub fn new(run: &RunDir) -> Self {
        Self {
            history: History::new(run.metrics_path()),
            marks: Marks::new(run.events_path()),
            floors: ClearRates::new(run.episodes_path()),
            loading: Some(0.0),
            problem: None,
        }
    }

    /// Reads some more, and tells whether anything changed.
    pub fn advance(&mut self, run: &RunDir) -> io::Result<bool> {
        let length = run.metrics_path().metadata().map_or(0, |file| file.len());
        if length < self.history.bytes_read() {
            *self = Self::new(run);
        }
        let before = (self.history.bytes_read(), self.loading);
        if length > before.0 {
            self.history.read_more(TURN_BYTES)?;
        }
        let read = self.history.bytes_read();
        self.loading = (read - before.0 >= TURN_BYTES).then(|| read as f64 / length as f64);
        Ok(self.marks.catch_up()? | self.floors.catch_up()? | (before != (read, self.loading)))
    }
}

struct Followed {
    run: RunDir,
    whole: Course,
    /// A finer copy, which is followed in place of `whole` while the zoom lasts.
    zoomed: Option<Course>,
    zoom: Option<(Axis, Interval)>,
    sent: bool,
}

impl Followed {
    fn advance(&mut self, wish: &CourseWish, link: &Link<CourseWish>) -> io::Result<()> {
        if self.zoom != wish.zoom {
            self.sent &= self.zoomed.take().is_none();
            self.zoom = None;
        }
        self.sent &= !self.zoomed.as_mut().unwrap_or(&mut self.whole).advance(&self.run)?;
        if let Some((axis, window)) = wish.zoom
            && self.zoom.is_none()
            && self.whole.loading.is_none()
        {
            let finer = self.whole.history.refined(axis, window, || !link.is_superseded())?;
            self.zoomed = finer.map(|history| Course { history, ..self.whole.clone() });
            self.sent &= self.zoomed.is_none();
            self.zoom = wish.zoom.filter(|_| !link.is_superseded());
        }
        Ok(())
    }
}

pub struct CourseFeed {
    home: Home,
    /// The most recently wanted last.
    followed: Vec<Followed>,
    last_wanted: Vec<JobName>,
}

impl CourseFeed {
    pub fn new(home: Home) -> Self {
        Self { home, followed: Vec::new(), last_wanted: Vec::new() }
    }

    fn take(&mut self, job: &JobName) -> Followed {
        match self.followed.iter().position(|followed| followed.run.job() == job) {
            Some(index) => self.followed.remove(index),
            None => {
                let run = self.home.run(job);
                Followed { whole: Course::new(&run), run, zoomed: None, zoom: None, sent: false }
            }
        }
    }
}

impl Feed for CourseFeed {
    type Wish = CourseWish;

    fn turn(&mut self, wish: &CourseWish, link: &Link<CourseWish>) -> Duration {
        // A job that is deleted may come back under the same name with other curves.
        self.followed.retain(|followed| followed.run.path().exists());
        let mut rest = REFRESH;
        for job in &wish.jobs {
            let mut followed = self.take(job);
            let problem = followed.advance(wish, link).err().map(|error| error.to_string());
            let course = followed.zoomed.as_ref().unwrap_or(&followed.whole);
            if !followed.sent || !self.last_wanted.contains(job) || problem.is_some() {
                link.send(Message::Course(
                    job.clone(),
                    Arc::new(Course { problem: problem.clone(), ..course.clone() }),
                ));
            }
            if course.loading.is_some() && problem.is_none() {
                rest = Duration::ZERO;
            }
            followed.sent = problem.is_none();
            self.followed.push(followed);
        }
        self.followed.drain(..self.followed.len().saturating_sub(wish.jobs.len() + SPARE_JOBS));
        self.last_wanted.clone_from(&wish.jobs);
        rest
    }
}
